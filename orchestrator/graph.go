package orchestrator

import (
	"context"

	"github.com/tfcache/tfcache/orchestrator/internal/client"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
	"github.com/tfcache/tfcache/orchestrator/internal/tfconfig"
)

// Graph prints the units, their order and the reasons for both, as "text",
// "json", "dot" or "mermaid". A cycle is an error, which comes after the graph.
// It needs no cache, and with no client it reads files as OpenTofu does.
func Graph(ctx context.Context, options Options, format string) error {
	o, err := options.withDefaults()
	if err != nil {
		return err
	}
	found, err := client.Find(ctx, o.ClientPath, "")
	if err != nil && o.ClientPath != "" {
		return err
	}
	e, err := o.loadEstate(tfconfig.Dialect{OpenTofu: err != nil || found.OpenTofu}, new(tfconfig.Memo), "")
	if err != nil {
		return err
	}
	var targets []*estate.Target
	if len(e.Targets()) > 0 { // with none, the graph says why
		if targets, err = o.choose(ctx, e); err != nil {
			return err
		}
	}
	units := estate.UnitsOf(targets)
	text, err := report.Graph(e, units, format)
	if err != nil {
		return err
	}
	if _, err := o.Stdout.Write(text); err != nil {
		return err
	}
	_, cycle, err := e.Order(units)
	if cycle != nil {
		return cycle
	}
	return err
}
