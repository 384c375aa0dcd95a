package terragrunt

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// Options say how Terragrunt is run.
type Options struct {
	Env client.Env
	// Scratch is a private folder, which the caller removes.
	Scratch   string
	Processes *process.Group
	// Offline keeps it from downloading a unit's source or a stack's units.
	Offline bool
}

// Estate is an estate that has Terragrunt's units among its own.
type Estate struct {
	*estate.Estate
	program *program
}

// Open asks Terragrunt for its units in an estate's scope. If it is not installed,
// each folder with one of its files is taken for a unit that cannot be read.
func Open(ctx context.Context, e *estate.Estate, options Options) (*Estate, error) {
	p, err := find(options)
	if err != nil {
		return nil, err
	}
	after := map[string][]string{}
	if p.path == "" {
		for _, name := range e.Terragrunt {
			after[filepath.Join(e.Root, name)] = nil
		}
	} else if after, err = p.units(ctx, filepath.Join(e.Root, e.Scope)); err != nil {
		return nil, err
	}
	return &Estate{e.WithTerragrunt(after), p}, nil
}

// Read has Terragrunt evaluate those of the targets that are its own. It returns the
// others too, less the folders that only look like units because one of its units runs them.
func (e *Estate) Read(ctx context.Context, targets []*estate.Target) (own []*Unit, plain []*estate.Target) {
	isOwn := func(t *estate.Target) bool { return t.Unit.Terragrunt }
	plain = slices.DeleteFunc(slices.Clone(targets), isOwn)
	var all []*Unit
	var group sync.WaitGroup
	for _, target := range e.Targets() {
		// A unit that was not chosen may still run one of the plain folders.
		if chosen := slices.Contains(targets, target); isOwn(target) && (chosen || len(plain) > 0) {
			unit := &Unit{Name: target.Unit.Name, Dir: target.Unit.Dir, program: e.program}
			group.Go(func() { unit.Err = unit.read(ctx) })
			if all = append(all, unit); chosen {
				own = append(own, unit)
			}
		}
	}
	group.Wait()
	sources := map[string]bool{}
	for _, unit := range all {
		if dir, err := filepath.EvalSymlinks(unit.sourceDir()); errors.Join(unit.Err, err) == nil {
			sources[dir] = true
		}
	}
	return own, slices.DeleteFunc(plain, func(t *estate.Target) bool { return sources[t.Unit.Dir] })
}
