package estate

import (
	"fmt"
	"slices"
	"strings"
)

// Order holds the instances that each instance runs after. It has no cycle.
type Order map[*Instance][]*Instance

// Cycle is a loop of dependencies: each instance follows the next, and the last the first.
type Cycle struct {
	Instances []*Instance
	Edges     []Edge
}

func (c *Cycle) Error() string {
	var names []string
	var steps strings.Builder
	for i, instance := range c.Instances {
		verb := "is after"
		if c.Edges[i].Inferred {
			verb = "reads the state of"
		}
		names = append(names, instance.Name)
		fmt.Fprintf(&steps, "\n  %s %s %s (%s)", instance.Name, verb, c.Edges[i].To.Instance.Name, c.Edges[i].Source)
	}
	remedy := "Remove an after from " + FileName
	if slices.ContainsFunc(c.Edges, func(edge Edge) bool { return edge.Inferred }) {
		remedy = "Drop an inferred edge with not_after in " + FileName
	}
	return fmt.Sprintf("the units form a cycle: %s -> %s%s\n%s", strings.Join(names, " -> "), names[0], steps.String(), remedy)
}

// Instances returns those of every unit, in scope or not, sorted by unit.
func (e *Estate) Instances() (instances []*Instance) {
	for _, unit := range e.Units {
		instances = append(instances, unit.Instances...)
	}
	return instances
}

// graph is an estate's instances, and the edges that leave each.
type graph struct {
	instances []*Instance
	edges     map[*Instance][]Edge
}

// Order returns the order for running the chosen targets. A cycle of after keys
// is an error. Inferred edges that close a cycle are left out, and if that
// leaves two chosen instances unordered, the cycle is returned for the caller to judge.
func (e *Estate) Order(targets []*Target) (order Order, inferred *Cycle, err error) {
	g, chosen := graph{instances: e.Instances(), edges: map[*Instance][]Edge{}}, InstancesOf(targets)
	for _, instance := range g.instances {
		g.edges[instance] = instance.Edges()
	}
	declared := func(edge Edge) bool { return !edge.Inferred }
	cycleOf := g.components(declared)
	for _, instance := range g.instances {
		if slices.ContainsFunc(g.edges[instance], func(edge Edge) bool { return declared(edge) && cycleOf[edge.To.Instance] == cycleOf[instance] }) {
			return nil, nil, g.shortestCycle(instance, declared)
		}
	}
	all := func(Edge) bool { return true }
	cycleOf, order = g.components(all), Order{}
	for _, instance := range g.instances {
		for _, edge := range g.edges[instance] {
			if declared(edge) || cycleOf[edge.To.Instance] != cycleOf[instance] {
				order[instance] = append(order[instance], edge.To.Instance)
			}
		}
	}
	order.keepOrderAroundCycles(slices.Concat(chosen, g.instances), g, cycleOf)
	seen := map[int]*Instance{}
	for _, instance := range chosen {
		if first := seen[cycleOf[instance]]; first != nil {
			return order, g.shortestCycle(first, all), nil
		}
		seen[cycleOf[instance]] = instance
	}
	return order, nil, nil
}

// keepOrderAroundCycles makes up for the edges that were left out of each cycle.
// The first of candidates in a cycle represents it: that instance runs after all that
// the cycle depends on, and before all that depends on the cycle.
func (o Order) keepOrderAroundCycles(candidates []*Instance, g graph, cycleOf map[*Instance]int) {
	representative := map[int]*Instance{}
	for _, instance := range slices.Backward(candidates) {
		representative[cycleOf[instance]] = instance
	}
	for _, instance := range g.instances {
		for _, edge := range g.edges[instance] {
			from, to := representative[cycleOf[instance]], representative[cycleOf[edge.To.Instance]]
			if from != to && (from != instance || to != edge.To.Instance) && !slices.Contains(o[from], to) {
				o[from] = append(o[from], to)
			}
		}
	}
}

// components numbers the instances, giving one number to those that can reach each
// other. It is Tarjan's algorithm.
func (g graph) components(follow func(Edge) bool) map[*Instance]int {
	component, arrival := make(map[*Instance]int, len(g.instances)), make(map[*Instance]int, len(g.instances))
	var open []*Instance
	var visit func(*Instance) (earliest int)
	visit = func(instance *Instance) int {
		earliest, depth := len(arrival)+1, len(open)
		arrival[instance], open = earliest, append(open, instance)
		for _, edge := range g.edges[instance] {
			switch to := edge.To.Instance; {
			case !follow(edge) || component[to] != 0:
			case arrival[to] == 0:
				earliest = min(earliest, visit(to))
			default:
				earliest = min(earliest, arrival[to])
			}
		}
		if earliest == arrival[instance] {
			for _, member := range open[depth:] {
				component[member] = earliest
			}
			open = open[:depth]
		}
		return earliest
	}
	for _, instance := range g.instances {
		if arrival[instance] == 0 {
			visit(instance)
		}
	}
	return component
}

// shortestCycle returns the shortest cycle through start, which must lie on one.
func (g graph) shortestCycle(start *Instance, follow func(Edge) bool) *Cycle {
	type step struct {
		from *Instance
		edge Edge
	}
	reached := map[*Instance]step{}
	for queue := []*Instance{start}; reached[start].from == nil; queue = queue[1:] {
		for _, edge := range g.edges[queue[0]] {
			if to := edge.To.Instance; follow(edge) && reached[to].from == nil {
				reached[to], queue = step{queue[0], edge}, append(queue, to)
			}
		}
	}
	cycle := &Cycle{}
	for at := start; at != start || len(cycle.Instances) == 0; at = reached[at].from {
		cycle.Instances, cycle.Edges = append(cycle.Instances, reached[at].from), append(cycle.Edges, reached[at].edge)
	}
	slices.Reverse(cycle.Instances)
	slices.Reverse(cycle.Edges)
	return cycle
}

// Reversed is the order for a destroy.
func (o Order) Reversed() Order {
	reversed := Order{}
	for instance, before := range o {
		for _, other := range before {
			reversed[other] = append(reversed[other], instance)
		}
	}
	for _, before := range reversed {
		slices.SortFunc(before, func(a, b *Instance) int { return strings.Compare(a.Name, b.Name) })
	}
	return reversed
}
