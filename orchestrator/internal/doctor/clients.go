package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

const installRemedy = "install OpenTofu or Terraform, or give its path with --tf-path"

// checkClients looks at each client that a unit would get. Where there is no
// unit, it looks at that of the folder itself.
func (e *examination) checkClients(ctx context.Context) {
	if err := e.picker.Check(ctx); err != nil {
		e.explain(Problem, err, installRemedy)
		return
	}
	type unit struct {
		name, dir, command string
		env                []string
	}
	var all []unit
	found, _ := e.units() // the check of links reports an estate that cannot be read
	for _, target := range estate.FirstOfEachUnit(found.plain) {
		all = append(all, unit{name: target.Unit.Name, dir: target.Unit.Dir, env: target.Env})
	}
	for _, theirs := range found.terragrunt {
		all = append(all, unit{name: theirs.Name, dir: theirs.Dir, command: theirs.Client()})
	}
	if len(all) == 0 {
		all = []unit{{name: ".", dir: e.Dir}}
	}
	var clients []*client.Client
	var units [][]string // of each of those
	said, toInstall := map[string]bool{}, map[NotYetInstalled][]string{}
	for _, u := range all {
		name := usertext.Printable(u.name)
		choice, err := e.picker.ForCommand(ctx, client.Call{Dir: u.dir, Args: []string{"plan"}, Env: slices.Concat(e.Env, u.env)}, u.command)
		if wanted, ok := errors.AsType[NotYetInstalled](err); ok {
			toInstall[wanted] = append(toInstall[wanted], name)
			continue
		}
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
	e.describeInstalls(toInstall)
	if len(clients) > 0 {
		e.client = clients[0]
	}
}
