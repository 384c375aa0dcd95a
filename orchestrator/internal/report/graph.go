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

	needsAfter bool
}

type graphUnit struct {
	Name string `json:"name"`
	Why  string `json:"why"`
	// For a unit with environments, graphLinks has those of them all.
	graphLinks
	Environments []graphEnvironment `json:"environments,omitempty"`
}

type graphEnvironment struct {
	Name string `json:"name"`
	graphLinks
}

// graphLinks are the workspaces and the dependencies of some targets.
type graphLinks struct {
	Workspaces []string                `json:"workspaces,omitempty"`
	After      []graphEdge             `json:"after"`
	Unresolved []estate.UnresolvedRead `json:"unresolved"`
}

type graphEdge struct {
	Unit        string `json:"unit"`
	Environment string `json:"environment,omitempty"`
	Inferred    bool   `json:"inferred"`
	Source      string `json:"source"`

	instance string
}

type leftFolder struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// NewGraph takes the chosen targets of an estate. It shows the whole of their instances.
func NewGraph(e *estate.Estate, chosen []*estate.Target) Graph {
	g := Graph{Root: e.Root, Units: []graphUnit{}, LeftOut: []leftFolder{}, needsAfter: slices.ContainsFunc(chosen, (*estate.Target).NeedsAfter)}
	instances := map[*estate.Unit][]*estate.Instance{}
	for _, target := range estate.FirstOfEachInstance(chosen) {
		instances[target.Unit] = append(instances[target.Unit], target.Instance)
	}
	for _, folder := range e.Folders {
		switch {
		case folder.Unit == nil && e.InScope(folder.Name):
			g.LeftOut = append(g.LeftOut, leftFolder{folder.Name, folder.Why})
		case instances[folder.Unit] != nil:
			g.Units = append(g.Units, showUnit(folder, instances[folder.Unit]))
		}
	}
	return g
}

// JSON is for programs.
func (g Graph) JSON() ([]byte, error) { return indented(g) }

func showUnit(folder *estate.Folder, instances []*estate.Instance) graphUnit {
	unit := graphUnit{Name: folder.Name, Why: folder.Why, graphLinks: showLinks(instances...)}
	for _, instance := range instances {
		if name := instance.Targets[0].Environment; name != "" {
			unit.Environments = append(unit.Environments, graphEnvironment{name, showLinks(instance)})
		}
	}
	return unit
}

func showLinks(instances ...*estate.Instance) graphLinks {
	links := graphLinks{After: []graphEdge{}, Unresolved: []estate.UnresolvedRead{}}
	for _, instance := range instances {
		for _, edge := range instance.Edges() {
			links.After = appendNew(links.After, graphEdge{edge.To.Unit.Name, edge.To.Environment, edge.Inferred, edge.Source, edge.To.Instance.Name})
		}
		for _, target := range instance.Targets {
			links.Unresolved = appendNew(links.Unresolved, target.Unresolved...)
			if target.Workspace != "" {
				links.Workspaces = appendNew(links.Workspaces, target.Workspace)
			}
		}
	}
	return links
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// graphNode is a box in a drawing: a unit, or one of its environments.
type graphNode struct {
	name string
	graphLinks
}

func (g Graph) nodes() (nodes []graphNode) {
	for _, unit := range g.Units {
		if len(unit.Environments) == 0 {
			nodes = append(nodes, graphNode{unit.Name, unit.graphLinks})
		}
		for _, environment := range unit.Environments {
			nodes = append(nodes, graphNode{unit.Name + "@" + environment.Name, environment.graphLinks})
		}
	}
	return nodes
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
	describe := func(indent string, links graphLinks) {
		if len(links.Workspaces) > 0 {
			line(indent, "workspaces "+strings.Join(links.Workspaces, ", "))
		}
		for _, edge := range links.After {
			line(indent, "after "+edge.instance+" ("+edge.origin()+")")
		}
		for _, read := range links.Unresolved {
			line(indent, fmt.Sprintf("unresolved remote state %q (%s):", read.Name, read.Source))
			line(indent+"  ", read.Why)
		}
	}
	line("", quantity.Count(len(g.Units), "unit")+" in "+g.Root)
	for _, unit := range g.Units {
		line("  ", unit.Name+": "+unit.Why)
		if len(unit.Environments) == 0 {
			describe("    ", unit.graphLinks)
		}
		for _, environment := range unit.Environments {
			line("    ", "environment "+environment.Name)
			describe("      ", environment.graphLinks)
		}
	}
	if len(g.LeftOut) > 0 {
		line("\n", quantity.Count(len(g.LeftOut), "folder")+" left out")
	}
	for _, folder := range g.LeftOut {
		line("  ", folder.Name+": "+folder.Why)
	}
	if g.needsAfter {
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
	for _, node := range g.nodes() {
		fmt.Fprintf(&out, "  %s;\n", quote(node.name))
		for _, edge := range node.After {
			style := "solid"
			if edge.Inferred {
				style = "dashed"
			}
			fmt.Fprintf(&out, "  %s -> %s [style=%s, tooltip=%s];\n", quote(edge.instance), quote(node.name), style, quote(edge.origin()))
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
	box := func(name string) int {
		if ids[name] == 0 {
			ids[name] = len(ids) + 1
			fmt.Fprintf(&out, "  u%d[\"%s\"]\n", ids[name], mermaidText(name))
		}
		return ids[name]
	}
	for _, node := range g.nodes() {
		to := box(node.name)
		for _, edge := range node.After {
			from, arrow := box(edge.instance), "-->"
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
