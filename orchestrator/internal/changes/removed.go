package changes

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/tf/stateaddr"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// Removed is a unit, an environment or a workspace that is gone, and whose state no other keeps.
type Removed struct {
	Name string
	// Destroy is a shell's line that destroys it from the earlier commit.
	Destroy string
}

// identity is the same for a target and its earlier self.
type identity struct{ dir, environment, workspace string }

// compareTargets takes the targets that are new, are described otherwise, or depended on one that
// is gone. It returns those that are gone, and the present ones that are new.
func (c *Changes) compareTargets(earlier *estate.Estate, tree *earlierTree) (gone []*estate.Target, added map[*estate.Target]bool) {
	present, units, added := map[identity]*estate.Target{}, map[string]*estate.Unit{}, map[*estate.Target]bool{}
	for _, unit := range c.estate.Units {
		units[unit.Dir] = unit
		for _, target := range unit.Targets {
			present[identity{unit.Dir, target.Environment, target.Workspace}], added[target] = target, true
		}
	}
	successors := map[*estate.Target]*estate.Target{}
	for _, unit := range earlier.Units {
		dir := tree.original(unit.Dir)
		for _, former := range unit.Targets {
			target := present[identity{dir, former.Environment, former.Workspace}]
			switch {
			case target != nil:
				successors[former] = target
				delete(added, target)
				if !c.estate.DescribedAlike(target, earlier, former) {
					c.take(target)
				}
			case !c.estate.Hides(dir) && !isRelisted(former, units[dir]):
				gone = append(gone, former)
			}
		}
	}
	maps.Copy(c.Taken, added)
	for reader := range earlier.Dependents(gone) {
		if target := successors[reader]; target != nil {
			c.take(target)
		}
	}
	return gone, added
}

// isRelisted reports whether an earlier target lives on in its unit, which may be nil, under another
// description: the unit has just been given environments, or its workspaces have become environments.
func isRelisted(former *estate.Target, unit *estate.Unit) bool {
	if unit == nil || former.Variant() == "" {
		return unit != nil
	}
	return slices.ContainsFunc(unit.Targets, func(t *estate.Target) bool {
		return (t.Environment == former.Environment || t.Environment == "" || former.Environment == "") &&
			former.Workspace != "" && former.Workspace == cmp.Or(t.Workspace, "default") &&
			(!former.State.Known() || !t.State.Known() || former.State == t.State)
	})
}

// givenFiles returns the present paths of the var files and backend files of earlier targets.
func givenFiles(targets []*estate.Target, tree *earlierTree) (files []string) {
	for _, former := range targets {
		for _, input := range slices.Concat(former.VarFiles, former.BackendConfig) {
			if input.File {
				files = append(files, tree.original(input.Value))
			}
		}
	}
	return files
}

// withoutKeptStates leaves out the targets whose state a present one keeps: a unit that was renamed must
// not be destroyed. An address whose server is not known shows that only if the present target is new.
func (c *Changes) withoutKeptStates(gone []*estate.Target, added map[*estate.Target]bool) []*estate.Target {
	kept := map[stateaddr.Address]bool{}
	for _, unit := range c.estate.Units {
		for _, target := range unit.Targets {
			if target.State.Certain() || target.State.Known() && added[target] {
				kept[target.State] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(gone), func(former *estate.Target) bool { return kept[former.State] })
}

// reportRemoved takes targets of the earlier estate, and the present path of its root.
func (c *Changes) reportRemoved(ctx context.Context, removed []*estate.Target, root string) {
	if len(removed) == 0 {
		return
	}
	start := c.backToCommit(ctx) + " && " + runIn(root)
	for _, former := range removed {
		c.Removed = append(c.Removed, Removed{former.Name, start + " " + usertext.ShellLine("--filter", former.Name, "--", "destroy")})
	}
}

// backToCommit is the command that brings back the earlier files. It stays in this
// checkout, which may hold a local state or a var file that git does not.
func (c *Changes) backToCommit(ctx context.Context) string {
	if head, _ := c.checkout.output(ctx, "rev-parse", "HEAD"); head == c.commit { // any other answer gives a line that is safe too
		return "git stash"
	}
	return "git switch --detach " + c.commit[:12]
}

// runIn starts a run in an estate's root, from the folder that the user is in.
func runIn(root string) string {
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(userpath.Physical(here), root); err == nil {
			root = filepath.ToSlash(relative)
		}
	}
	if root == "." {
		return "tfcache run"
	}
	return usertext.ShellLine("tfcache", "run", "--dir", root)
}
