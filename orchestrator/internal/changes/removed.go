package changes

import (
	"context"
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

// compareTargets returns the var files and backend files of the earlier targets that are gone.
// Of those targets, it reports as removed the ones in chosen.
func (c *Changes) compareTargets(ctx context.Context, earlier *estate.Estate, tree *earlierTree, chosen []*estate.Target) (formerFiles []string) {
	present, kept, units := map[identity]*estate.Target{}, map[stateaddr.Address]bool{}, map[string]bool{}
	for _, unit := range c.estate.Units {
		units[unit.Dir] = true
		for _, target := range unit.Targets {
			present[identity{unit.Dir, target.Environment, target.Workspace}], kept[target.State] = target, target.State.Known()
			c.take(target) // unless it turns out to have an earlier self
		}
	}
	successors := map[*estate.Target]*estate.Target{}
	var gone []*estate.Target
	for _, unit := range earlier.Units {
		dir := tree.original(unit.Dir)
		for _, former := range unit.Targets {
			target := present[identity{dir, former.Environment, former.Workspace}]
			if successors[former] = target; target != nil && c.estate.DescribedAlike(target, earlier, former) {
				delete(c.Taken, target)
			}
			// A unit that has just been given environments is still there, and so is one that is only excluded.
			if target == nil && (!units[dir] || former.Variant() != "") && !c.estate.Hides(dir) {
				gone = append(gone, former)
			}
		}
	}
	for reader := range earlier.Dependents(gone) {
		if target := successors[reader]; target != nil {
			c.take(target)
		}
	}
	for _, former := range gone {
		for _, input := range slices.Concat(former.VarFiles, former.BackendConfig) {
			if input.File {
				formerFiles = append(formerFiles, tree.original(input.Value))
			}
		}
	}
	// A unit that was renamed and keeps its state must not be destroyed.
	gone = slices.DeleteFunc(gone, func(former *estate.Target) bool { return kept[former.State] || !slices.Contains(chosen, former) })
	if len(gone) > 0 {
		start := c.backToCommit(ctx) + " && " + runIn(tree.original(earlier.Root))
		for _, former := range gone {
			c.Removed = append(c.Removed, Removed{former.Name, start + " " + usertext.ShellLine("--filter", former.Name, "--", "destroy")})
		}
	}
	return formerFiles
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
