package orchestrator

import (
	"context"
	"fmt"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// GraphFormat is the form in which [Graph] prints. The zero value is GraphText.
type GraphFormat string

// The forms.
const (
	GraphText    GraphFormat = "text"
	GraphJSON    GraphFormat = "json"
	GraphDOT     GraphFormat = "dot"
	GraphMermaid GraphFormat = "mermaid"
	// GraphMatrix is a job matrix for GitHub Actions.
	GraphMatrix GraphFormat = "matrix"
)

// Graph prints the units, their order and the reasons for both. A cycle is an
// error, which comes after the graph. It needs no cache, and with no client it
// reads files as OpenTofu does.
func Graph(ctx context.Context, options Options, format GraphFormat) error {
	o, err := options.withDefaults()
	if err != nil {
		return err
	}
	picker := o.newPicker()
	if err := picker.Check(ctx); err != nil && o.ClientPath != "" {
		return err
	}
	e, err := o.loadEstate(ctx, picker, new(tfconfig.Memo), "")
	if err != nil {
		return err
	}
	if err := refuseTerragrunt(e, "plan"); err != nil {
		return err
	}
	var targets []*estate.Target
	if len(e.Targets()) > 0 { // with none, the graph says why
		if targets, err = o.choose(ctx, e); err != nil {
			return err
		}
	}
	text, err := format.draw(e, targets)
	if err != nil {
		return err
	}
	if _, err := o.Stdout.Write(text); err != nil {
		return err
	}
	_, cycle, err := e.Order(targets)
	if cycle != nil {
		return cycle
	}
	return err
}

func (f GraphFormat) draw(e *estate.Estate, chosen []*estate.Target) ([]byte, error) {
	switch graph := report.NewGraph(e, chosen); f {
	case "", GraphText:
		return graph.Text(), nil
	case GraphJSON:
		return graph.JSON()
	case GraphDOT:
		return graph.DOT(), nil
	case GraphMermaid:
		return graph.Mermaid(), nil
	case GraphMatrix:
		return report.Matrix(chosen)
	}
	return nil, remedy.Add(fmt.Errorf("there is no graph format %q", f), "use text, json, dot, mermaid or matrix")
}
