package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/internal/uses"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/terragrunt"
)

// usesUnderTerragrunt passes the uses of each of Terragrunt's chosen units to add, and returns the other chosen targets.
func (o Options) usesUnderTerragrunt(ctx context.Context, e *estate.Estate, picker *pick.Picker, add func(string, []uses.Use, error)) ([]*estate.Target, error) {
	if len(e.Terragrunt) == 0 {
		return o.choose(ctx, e)
	}
	scratch, err := os.MkdirTemp("", "tfcache-uses-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	processes := process.NewGroup(o.Parallelism)
	ctx, stop := processes.Listen(ctx)
	defer stop()
	plain, units, err := o.readTerragrunt(ctx, e, scratch, processes)
	found, failures := make([][]uses.Use, len(units)), make([]error, len(units))
	var group sync.WaitGroup
	for i, unit := range units {
		group.Go(func() { found[i], failures[i] = o.usesOfTerragruntUnit(ctx, unit, picker) })
	}
	group.Wait()
	for i, unit := range units {
		add(unit.Name, found[i], failures[i])
	}
	return plain, err
}

// usesOfTerragruntUnit lists what a unit's root module uses, and the module that is its source.
func (o Options) usesOfTerragruntUnit(ctx context.Context, unit *terragrunt.Unit, picker *pick.Picker) (found []uses.Use, err error) {
	// Listing needs no client. One that is there says which registry a short address means.
	choice, _ := picker.ForCommand(ctx, client.Call{Dir: unit.Dir, Args: []string{"providers"}, Env: o.Env}, unit.Client())
	as := cmp.Or(choice.Client, client.NewestOpenTofu())
	var root terragrunt.Assembled
	if err = unit.Err; err == nil {
		root, err = unit.Assemble(ctx, as)
	}
	defer root.Remove()
	switch {
	case err == nil:
		found, err = uses.Of(root.Dir, &tfconfig.Search{Dialect: as.Dialect()}, unit.DataDirs()...)
	case errors.Is(err, terragrunt.ErrOutOfReach):
		o.Log.Warn(usertext.Printable(fmt.Sprintf("%s: going by what it has locked or installed, as %v", unit.Name, err)))
		found, err = uses.Of(unit.Dir, nil, unit.DataDirs()...)
	}
	if source, remote := uses.Module(unit.SourceModule(as)); remote {
		found = append(found, uses.Use{Package: source})
	}
	return found, err
}
