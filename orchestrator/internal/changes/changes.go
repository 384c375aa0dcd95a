// Package changes works out what --changed-since chooses: the targets whose inputs
// differ from those at a git commit, and the targets that are no longer there.
package changes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// Options say what to compare.
type Options struct {
	Ref string
	Env client.Env
	// Outputs are the absolute paths of the files and folders that tfcache writes. They are no change.
	Outputs []string
	// Choose narrows the targets of the earlier estate to those that the user asks about.
	Choose func(*estate.Estate) []*estate.Target
}

// Changes are the differences between an estate and its earlier self.
type Changes struct {
	// Taken holds the targets whose inputs have changed or may have, and their dependents.
	Taken map[*estate.Target]bool
	// Untraced says why a target is taken, for each that is taken only because it may have changed.
	Untraced map[*estate.Target]string
	Removed  []Removed
	// Warning says what could not be compared, if anything.
	Warning string

	estate   *estate.Estate
	checkout checkout
	commit   string
	files    []change
}

// Since compares the work tree, untracked files included, with the commit at which it left a ref.
func Since(ctx context.Context, e *estate.Estate, options Options) (*Changes, error) {
	c := &Changes{Taken: map[*estate.Target]bool{}, Untraced: map[*estate.Target]string{}, estate: e}
	var err error
	if c.checkout, err = openCheckout(ctx, e.Root, options.Env); err != nil {
		return nil, err
	}
	var exact bool
	if c.commit, exact, err = c.checkout.forkPoint(ctx, options.Ref); err != nil {
		return nil, err
	}
	if c.files, err = c.checkout.changesSince(ctx, c.commit); err != nil {
		return nil, err
	}
	for _, output := range options.Outputs {
		// A folder that holds the estate, as with "--out-dir .", holds more than outputs.
		if output = userpath.Physical(output); !slices.ContainsFunc(e.Folders, func(f *estate.Folder) bool { return within(f.Dir, output) }) {
			c.files = slices.DeleteFunc(c.files, func(found change) bool {
				return found.path == output || found.mode == modeAbsent && within(found.path, output)
			})
		}
	}
	if len(c.files) == 0 {
		return c, nil
	}

	var formerFiles []string
	if c.mayAlterEstate() {
		if formerFiles, err = c.compareEstates(ctx, options.Choose); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			c.Warning = fmt.Sprintf("every unit is taken, and none is known to be removed, as the estate at %s cannot be read: %v", options.Ref, err)
			for _, unit := range e.Units {
				c.take(unit.Targets...)
			}
		}
	}
	if !exact && len(c.Removed) > 0 {
		c.Warning = fmt.Sprintf("this clone lacks the commit at which HEAD left %s, so a unit that was added there since then looks removed; fetch more history", options.Ref)
	}
	c.takeByInputs(formerFiles)
	return c, nil
}

func (c *Changes) take(targets ...*estate.Target) {
	for _, target := range targets {
		c.Taken[target] = true
	}
}

// takeByInputs takes the targets that read a changed file, and then all dependents.
// formerFiles are the var files and backend files of targets that are removed.
func (c *Changes) takeByInputs(formerFiles []string) {
	inputs := map[*estate.Target]estate.Inputs{}
	for _, unit := range c.estate.Units {
		for _, target := range unit.Targets {
			inputs[target] = c.estate.Inputs(target)
		}
	}
	m := newMatcher(c.checkout.top, c.files, c.estate, inputs)
	untraced := map[*estate.Target]string{}
	for _, unit := range c.estate.Units {
		// One environment's var file is no input of another, though it is in their folder.
		foreign := func(file string) bool {
			return within(file, unit.Dir) && !loadedUnasked(unit, file) && (slices.Contains(formerFiles, file) ||
				slices.ContainsFunc(unit.Targets, func(t *estate.Target) bool { return slices.Contains(inputs[t].Given, file) }))
		}
		for _, target := range unit.Targets {
			switch in := inputs[target]; {
			case m.matches(in, foreign):
				c.take(target)
			case len(in.Untraced) > 0:
				untraced[target] = in.Untraced[0]
			case m.outside(in) != "":
				untraced[target] = "the module " + m.outside(in) + " is outside the git checkout"
			}
		}
	}
	c.takeDependents()
	for target, why := range untraced {
		if !c.Taken[target] {
			c.Taken[target], c.Untraced[target] = true, why
		}
	}
	c.takeDependents()
}

func (c *Changes) takeDependents() {
	maps.Copy(c.Taken, c.estate.Dependents(slices.Collect(maps.Keys(c.Taken))))
}

// loadedUnasked reports whether a file is a var file that the client reads in every environment of a unit.
func loadedUnasked(unit *estate.Unit, file string) bool {
	return filepath.Dir(file) == unit.Dir && tfconfig.IsAutomaticVarFile(filepath.Base(file))
}

// mayAlterEstate reports whether the changes can have added, removed or redescribed a target.
// Most are edits inside units, and spare the reading of the earlier estate.
func (c *Changes) mayAlterEstate() bool {
	describing, units := map[string]bool{}, map[string]bool{}
	for file := range c.estate.DescribedBy {
		describing[userpath.Physical(file)] = true
	}
	for _, unit := range c.estate.Units {
		units[unit.Dir] = true
	}
	hasFile := exists(filepath.Join(c.estate.Root, estate.FileName))
	return slices.ContainsFunc(c.files, func(found change) bool {
		name, dir := filepath.Base(found.path), filepath.Dir(found.path)
		switch {
		case !exists(found.path), found.mode == modeLink, describing[found.path], name == estate.FileName:
			return true
		case found.mode == modeAbsent:
			return hasFile // discover may find a new environment in it
		}
		// An edit can turn a unit into a module.
		return !units[dir] && tfconfig.Dialect{OpenTofu: true}.IsConfigFile(name)
	})
}

// compareEstates takes the targets that are new or are described otherwise, and finds those that are removed.
// It returns the var files and backend files of the targets that are gone.
func (c *Changes) compareEstates(ctx context.Context, choose func(*estate.Estate) []*estate.Target) (formerFiles []string, err error) {
	dir, err := os.MkdirTemp("", "tfcache-earlier-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	tree, err := writeEarlierTree(ctx, dir, c.checkout.top, c.files, c.estate)
	if err != nil {
		return nil, err
	}
	earlier, err := c.estate.LoadCopy(tree.earlier(filepath.Join(c.estate.Root, c.estate.Scope)), tree.original)
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), tree.top, tree.present))
	}
	gone, added := c.compareTargets(earlier, tree)
	chosen := choose(earlier)
	removed := slices.DeleteFunc(c.withoutKeptStates(gone, added), func(former *estate.Target) bool { return !slices.Contains(chosen, former) })
	c.reportRemoved(ctx, removed, tree.original(earlier.Root))
	return givenFiles(gone, tree), nil
}

// Before returns a file's content at the commit. The error is [fs.ErrNotExist] if it was not there.
func (c *Changes) Before(ctx context.Context, path string) (content []byte, err error) {
	path = userpath.Physical(path)
	at := slices.IndexFunc(c.files, func(found change) bool { return found.path == path && found.mode != modeAbsent })
	switch {
	case at >= 0:
		err = c.files[at].in.readObjects(ctx, c.files[at:at+1], func(_ change, earlier io.Reader) (err error) {
			content, err = io.ReadAll(io.LimitReader(earlier, int64(userfile.Configuration)))
			return err
		})
		return content, err
	case slices.ContainsFunc(c.files, func(found change) bool { return found.path == path }):
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	}
	return userfile.ReadRegular(path, userfile.Configuration)
}
