package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

const installRemedy = "install OpenTofu or Terraform, or give its path with --tf-path"

func (e *examination) loadEstate(ctx context.Context) (*estate.Estate, error) {
	return estate.Load(e.Dir, estate.Options{Env: e.Env, Dialect: func(dir string) tfconfig.Dialect { return e.picker.Dialect(ctx, dir) }})
}

// checkClients looks at each client that a unit would get. Where there is no
// unit, it looks at that of the folder itself.
func (e *examination) checkClients(ctx context.Context) {
	if err := e.picker.Check(ctx); err != nil {
		e.explain(Problem, err, installRemedy)
		return
	}
	targets := []*estate.Target{{Unit: &estate.Unit{Name: ".", Dir: e.Dir}}}
	// The check of links reports an estate that cannot be read.
	if found, err := e.loadEstate(ctx); err == nil && len(found.Targets()) > 0 {
		targets = estate.FirstOfEachUnit(found.Targets())
	}
	var clients []*client.Client
	var units [][]string // of each of those
	said := map[string]bool{}
	for _, target := range targets {
		name := usertext.Printable(target.Unit.Name)
		choice, err := e.picker.For(ctx, client.Call{Dir: target.Unit.Dir, Args: []string{"plan"}, Env: slices.Concat(e.Env, target.Env)})
		if err != nil {
			if !said[err.Error()] {
				said[err.Error()] = true
				e.explain(Problem, fmt.Errorf("%s: %w", name, err), installRemedy)
			}
			continue
		}
		if choice.Warning != nil && !said[choice.Warning.Error()] {
			said[choice.Warning.Error()] = true
			e.explain(Warning, choice.Warning, installRemedy)
		}
		at := slices.IndexFunc(clients, func(c *client.Client) bool {
			return c.Path == choice.Client.Path && c.String() == choice.Client.String()
		})
		if at < 0 {
			at, clients, units = len(clients), append(clients, choice.Client), append(units, nil)
		}
		units[at] = append(units[at], name)
	}
	for i, found := range clients {
		where := ""
		if len(clients) > 1 {
			where = fmt.Sprintf(", for %s, such as %s", quantity.Count(len(units[i]), "unit"), units[i][0])
		}
		e.describeClient(ctx, found, where)
	}
	if len(clients) > 0 {
		e.client = clients[0]
	}
}
