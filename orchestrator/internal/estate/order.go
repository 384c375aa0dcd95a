package estate

import (
	"fmt"
	"slices"
	"strings"
)

// Order holds the units that each unit runs after. It has no cycle.
type Order map[*Unit][]*Unit

// Cycle is a loop of dependencies: each unit follows the next, and the last the first.
type Cycle struct {
	Units []*Unit
	Edges []Edge
}

func (c *Cycle) Error() string {
	var names []string
	var steps strings.Builder
	for i, unit := range c.Units {
		verb := "is after"
		if c.Edges[i].Inferred {
			verb = "reads the state of"
		}
		names = append(names, unit.Name)
		fmt.Fprintf(&steps, "\n  %s %s %s (%s)", unit.Name, verb, c.Edges[i].To.Name, c.Edges[i].Source)
	}
	remedy := "Remove an after from " + FileName
	if slices.ContainsFunc(c.Edges, func(edge Edge) bool { return edge.Inferred }) {
		remedy = "Drop an inferred edge with not_after in " + FileName
	}
	return fmt.Sprintf("the units form a cycle: %s -> %s%s\n%s", strings.Join(names, " -> "), names[0], steps.String(), remedy)
}

// Order returns the order for running the chosen units. A cycle of after keys
// is an error. Inferred edges that close a cycle are left out, and if that
// leaves two chosen units unordered, the cycle is returned for the caller to judge.
func (e *Estate) Order(chosen []*Unit) (order Order, inferred *Cycle, err error) {
	declared := func(edge Edge) bool { return !edge.Inferred }
	cycleOf := components(e.Units, declared)
	for _, unit := range e.Units {
		if slices.ContainsFunc(unit.After, func(edge Edge) bool { return declared(edge) && cycleOf[edge.To] == cycleOf[unit] }) {
			return nil, nil, shortestCycle(unit, declared)
		}
	}
	all := func(Edge) bool { return true }
	cycleOf, order = components(e.Units, all), Order{}
	for _, unit := range e.Units {
		for _, edge := range unit.After {
			if declared(edge) || cycleOf[edge.To] != cycleOf[unit] {
				order[unit] = append(order[unit], edge.To)
			}
		}
	}
	order.keepOrderAroundCycles(slices.Concat(chosen, e.Units), e.Units, cycleOf)
	seen := map[int]*Unit{}
	for _, unit := range chosen {
		if first := seen[cycleOf[unit]]; first != nil {
			return order, shortestCycle(first, all), nil
		}
		seen[cycleOf[unit]] = unit
	}
	return order, nil, nil
}

// keepOrderAroundCycles makes up for the edges that were left out of each cycle.
// The first of candidates in a cycle represents it: that unit runs after all that
// the cycle depends on, and before all that depends on the cycle.
func (o Order) keepOrderAroundCycles(candidates, units []*Unit, cycleOf map[*Unit]int) {
	representative := map[int]*Unit{}
	for _, unit := range slices.Backward(candidates) {
		representative[cycleOf[unit]] = unit
	}
	for _, unit := range units {
		for _, edge := range unit.After {
			from, to := representative[cycleOf[unit]], representative[cycleOf[edge.To]]
			if from != to && (from != unit || to != edge.To) && !slices.Contains(o[from], to) {
				o[from] = append(o[from], to)
			}
		}
	}
}

// components numbers the units, giving one number to those that can reach each
// other. It is Tarjan's algorithm.
func components(units []*Unit, follow func(Edge) bool) map[*Unit]int {
	component, arrival := make(map[*Unit]int, len(units)), make(map[*Unit]int, len(units))
	var open []*Unit
	var visit func(*Unit) (earliest int)
	visit = func(unit *Unit) int {
		earliest, depth := len(arrival)+1, len(open)
		arrival[unit], open = earliest, append(open, unit)
		for _, edge := range unit.After {
			switch {
			case !follow(edge) || component[edge.To] != 0:
			case arrival[edge.To] == 0:
				earliest = min(earliest, visit(edge.To))
			default:
				earliest = min(earliest, arrival[edge.To])
			}
		}
		if earliest == arrival[unit] {
			for _, member := range open[depth:] {
				component[member] = earliest
			}
			open = open[:depth]
		}
		return earliest
	}
	for _, unit := range units {
		if arrival[unit] == 0 {
			visit(unit)
		}
	}
	return component
}

// shortestCycle returns the shortest cycle through start, which must lie on one.
func shortestCycle(start *Unit, follow func(Edge) bool) *Cycle {
	type step struct {
		from *Unit
		edge Edge
	}
	reached := map[*Unit]step{}
	for queue := []*Unit{start}; reached[start].from == nil; queue = queue[1:] {
		for _, edge := range queue[0].After {
			if follow(edge) && reached[edge.To].from == nil {
				reached[edge.To], queue = step{queue[0], edge}, append(queue, edge.To)
			}
		}
	}
	cycle := &Cycle{}
	for at := start; at != start || len(cycle.Units) == 0; at = reached[at].from {
		cycle.Units, cycle.Edges = append(cycle.Units, reached[at].from), append(cycle.Edges, reached[at].edge)
	}
	slices.Reverse(cycle.Units)
	slices.Reverse(cycle.Edges)
	return cycle
}

// Reversed is the order for a destroy.
func (o Order) Reversed() Order {
	reversed := Order{}
	for unit, before := range o {
		for _, other := range before {
			reversed[other] = append(reversed[other], unit)
		}
	}
	for _, before := range reversed {
		slices.SortFunc(before, func(a, b *Unit) int { return strings.Compare(a.Name, b.Name) })
	}
	return reversed
}
