package estate

import (
	"cmp"
	"slices"
	"strings"
)

// Edge says that a target runs after another.
type Edge struct {
	To *Target
	// Source is the file and line that it comes from.
	Source string
	// Inferred is set for a terraform_remote_state, and not for an after.
	Inferred bool
}

// addEdge keeps the first edge to each target. It drops an inferred one that
// not_after forbids, or that stays within an instance, whose workspaces take turns.
func (t *Target) addEdge(edge Edge) {
	if edge.Inferred && (edge.To.Instance == t.Instance || slices.Contains(t.notAfter, edge.To)) {
		return
	}
	at, known := slices.BinarySearchFunc(t.After, edge.To.Name, func(edge Edge, name string) int { return strings.Compare(edge.To.Name, name) })
	if !known {
		t.After = slices.Insert(t.After, at, edge)
	}
}

// counterparts returns those of another unit's targets that stand for t there:
// the ones of its own environment and workspace, as far as the unit has those.
func (t *Target) counterparts(unit *Unit) []*Target {
	targets := unit.Targets
	narrow := func(name string, nameOf func(*Target) string) {
		same := slices.DeleteFunc(slices.Clone(targets), func(other *Target) bool { return nameOf(other) != name })
		if name != "" && len(same) > 0 {
			targets = same
		}
	}
	// One unit may list as workspaces what another lists as environments.
	narrow(cmp.Or(t.Environment, t.Workspace), func(other *Target) string { return cmp.Or(other.Environment, other.Workspace) })
	narrow(t.Workspace, func(other *Target) string { return other.Workspace })
	return targets
}

// Edges returns the first edge from any of its targets to each instance, sorted by that instance's name.
func (i *Instance) Edges() (edges []Edge) {
	for _, target := range i.Targets {
		edges = append(edges, target.After...)
	}
	slices.SortStableFunc(edges, func(a, b Edge) int {
		if a.To.Instance == b.To.Instance && a.Inferred != b.Inferred { // a declared edge outranks an inferred one
			if a.Inferred {
				return 1
			}
			return -1
		}
		return strings.Compare(a.To.Instance.Name, b.To.Instance.Name)
	})
	return slices.CompactFunc(edges, func(a, b Edge) bool { return a.To.Instance == b.To.Instance })
}

// reach returns the targets that targets depend on, directly or not, or with
// backwards those that depend on them.
func (e *Estate) reach(targets []*Target, backwards bool) map[*Target]bool {
	next := map[*Target][]*Target{}
	for _, unit := range e.Units {
		for _, target := range unit.Targets {
			for _, edge := range target.After {
				if backwards {
					next[edge.To] = append(next[edge.To], target)
				} else {
					next[target] = append(next[target], edge.To)
				}
			}
		}
	}
	reached := map[*Target]bool{}
	for queue := slices.Clone(targets); len(queue) > 0; queue = queue[1:] {
		for _, other := range next[queue[0]] {
			if !reached[other] {
				reached[other], queue = true, append(queue, other)
			}
		}
	}
	return reached
}
