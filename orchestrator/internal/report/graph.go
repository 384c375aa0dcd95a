package report

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// Graph is an estate as it is shown. Its fields are the JSON format.
type Graph struct {
	Root    string       `json:"root"`
	Units   []graphUnit  `json:"units"`
	LeftOut []leftFolder `json:"left_out"`
}

type graphUnit struct {
	Name       string                  `json:"name"`
	Why        string                  `json:"why"`
	Workspaces []string                `json:"workspaces,omitempty"`
	After      []graphEdge             `json:"after"`
	Unresolved []estate.UnresolvedRead `json:"unresolved"`
}

type graphEdge struct {
	Unit     string `json:"unit"`
	Inferred bool   `json:"inferred"`
	Source   string `json:"source"`
}

type leftFolder struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// NewGraph takes the chosen units of an estate.
func NewGraph(e *estate.Estate, chosen []*estate.Unit) Graph {
	g := Graph{Root: e.Root, Units: []graphUnit{}, LeftOut: []leftFolder{}}
	for _, folder := range e.Folders {
		switch {
		case folder.Unit == nil && e.InScope(folder.Name):
			g.LeftOut = append(g.LeftOut, leftFolder{folder.Name, folder.Why})
		case len(chosen) > 0 && folder.Unit == chosen[0]:
			g.Units, chosen = append(g.Units, showUnit(folder)), chosen[1:]
		}
	}
	return g
}

// JSON is for programs.
func (g Graph) JSON() ([]byte, error) { return indented(g) }

func showUnit(folder *estate.Folder) graphUnit {
	unit := graphUnit{Name: folder.Name, Why: folder.Why, After: []graphEdge{}, Unresolved: append([]estate.UnresolvedRead{}, folder.Unit.Unresolved...)}
	for _, target := range folder.Unit.Targets {
		if target.Workspace != "" {
			unit.Workspaces = append(unit.Workspaces, target.Workspace)
		}
	}
	for _, edge := range folder.Unit.After {
		unit.After = append(unit.After, graphEdge{edge.To.Name, edge.Inferred, edge.Source})
	}
	return unit
}

func (e graphEdge) origin() string {
	if e.Inferred {
		return "remote state at " + e.Source
	}
	return e.Source
}

// Text is for a terminal.
func (g Graph) Text() []byte {
	var out bytes.Buffer
	line := func(indent, text string) { out.WriteString(indent + usertext.Printable(text) + "\n") }
	line("", quantity.Count(len(g.Units), "unit")+" in "+g.Root)
	for _, unit := range g.Units {
		line("  ", unit.Name+": "+unit.Why)
		if len(unit.Workspaces) > 0 {
			line("    ", "workspaces "+strings.Join(unit.Workspaces, ", "))
		}
		for _, edge := range unit.After {
			line("    ", "after "+edge.Unit+" ("+edge.origin()+")")
		}
		for _, read := range unit.Unresolved {
			line("    ", fmt.Sprintf("unresolved remote state %q (%s):", read.Name, read.Source))
			line("      ", read.Why)
		}
	}
	if len(g.LeftOut) > 0 {
		line("\n", quantity.Count(len(g.LeftOut), "folder")+" left out")
	}
	for _, folder := range g.LeftOut {
		line("  ", folder.Name+": "+folder.Why)
	}
	if slices.ContainsFunc(g.Units, func(unit graphUnit) bool { return len(unit.Unresolved) > 0 }) {
		line("\n", "An unresolved read gives no order: say what it reads with after in "+estate.FileName+".")
	}
	return out.Bytes()
}

// remarks are what a drawing cannot show, for its comments.
func (g Graph) remarks() (remarks []string) {
	for _, unit := range g.Units {
		remarks = append(remarks, unit.Name+": "+unit.Why)
		for _, read := range unit.Unresolved {
			remarks = append(remarks, fmt.Sprintf("%s: unresolved remote state %s (%s): %s", unit.Name, read.Name, read.Source, read.Why))
		}
	}
	for _, folder := range g.LeftOut {
		remarks = append(remarks, folder.Name+" is left out: "+folder.Why)
	}
	return remarks
}

// DOT draws an arrow from each unit to those that run after it.
func (g Graph) DOT() []byte {
	escapes := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	quote := func(text string) string { return `"` + escapes.Replace(usertext.Printable(text)) + `"` }
	var out bytes.Buffer
	out.WriteString("digraph estate {\n  rankdir=LR;\n  node [shape=box];\n")
	for _, remark := range g.remarks() {
		fmt.Fprintf(&out, "  // %s\n", usertext.Printable(remark))
	}
	for _, unit := range g.Units {
		fmt.Fprintf(&out, "  %s;\n", quote(unit.Name))
		for _, edge := range unit.After {
			style := "solid"
			if edge.Inferred {
				style = "dashed"
			}
			fmt.Fprintf(&out, "  %s -> %s [style=%s, tooltip=%s];\n", quote(edge.Unit), quote(unit.Name), style, quote(edge.origin()))
		}
	}
	out.WriteString("}\n")
	return out.Bytes()
}

// Mermaid draws what [Graph.DOT] does.
func (g Graph) Mermaid() []byte {
	var out bytes.Buffer
	out.WriteString("flowchart LR\n")
	for _, remark := range g.remarks() {
		fmt.Fprintf(&out, "  %%%% %s\n", mermaidText(remark))
	}
	ids := map[string]int{}
	node := func(name string) int {
		if ids[name] == 0 {
			ids[name] = len(ids) + 1
			fmt.Fprintf(&out, "  u%d[\"%s\"]\n", ids[name], mermaidText(name))
		}
		return ids[name]
	}
	for _, unit := range g.Units {
		to := node(unit.Name)
		for _, edge := range unit.After {
			from, arrow := node(edge.Unit), "-->"
			if edge.Inferred {
				arrow = "-.->"
			}
			fmt.Fprintf(&out, "  %%%% %s\n  u%d %s u%d\n", mermaidText(edge.origin()), from, arrow, to)
		}
	}
	return out.Bytes()
}

var mermaidSyntax = regexp.MustCompile(`[^\pL\p{Nd} /._:,()-]`)

func mermaidText(text string) string {
	return mermaidSyntax.ReplaceAllStringFunc(text, func(char string) string { return fmt.Sprintf("#%d;", []rune(char)[0]) })
}
