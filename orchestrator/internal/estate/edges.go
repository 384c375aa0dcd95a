package estate

import (
	"cmp"
	"slices"
	"strings"
)

// Edge says that a unit runs after another.
type Edge struct {
	To *Unit
	// Source is the file and line that it comes from.
	Source string
	// Inferred is set for a terraform_remote_state, and not for an after.
	Inferred bool

	// workspaces are those of To that are read. An empty one is not known.
	workspaces []string
}

func (u *Unit) findEdge(to *Unit) (at int, known bool) {
	return slices.BinarySearchFunc(u.After, to.Name, func(edge Edge, name string) int { return strings.Compare(edge.To.Name, name) })
}

// addEdge keeps the first edge to each unit, with the workspaces of all.
func (u *Unit) addEdge(edge Edge, workspace string) {
	at, known := u.findEdge(edge.To)
	if !known {
		u.After = slices.Insert(u.After, at, edge)
	}
	u.After[at].workspaces = append(u.After[at].workspaces, workspace)
}

// Needs returns those of a dependency's targets that t depends on: the
// workspace that it reads, or else the one of its own name, or else all of them.
func (t *Target) Needs(dependency *Unit) []*Target {
	read := []string{""}
	if at, known := t.Unit.findEdge(dependency); known {
		read = t.Unit.After[at].workspaces
	}
	var needed []*Target
	for _, workspace := range read {
		at := slices.IndexFunc(dependency.Targets, func(other *Target) bool { return other.Workspace == cmp.Or(workspace, t.Workspace) })
		if at < 0 {
			return dependency.Targets
		}
		needed = append(needed, dependency.Targets[at])
	}
	return needed
}

// reach returns the targets that targets depend on, directly or not, or with
// backwards those that depend on them.
func (e *Estate) reach(targets []*Target, backwards bool) map[*Target]bool {
	next := map[*Target][]*Target{}
	for _, unit := range e.Units {
		for _, target := range unit.Targets {
			for _, edge := range unit.After {
				for _, needed := range target.Needs(edge.To) {
					if backwards {
						next[needed] = append(next[needed], target)
					} else {
						next[target] = append(next[target], needed)
					}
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
