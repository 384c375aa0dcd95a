package doctor

import (
	"context"
	"os"
	"runtime"
	"slices"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/terragrunt"
)

// units are those in the folder that is examined.
type units struct {
	plain      []*estate.Target
	terragrunt []*terragrunt.Unit
}

func (e *examination) findUnits(ctx context.Context) (found units, _ error) {
	loaded, err := estate.Load(e.Dir, estate.Options{Env: e.Env, Dialect: func(dir string) tfconfig.Dialect { return e.picker.Dialect(ctx, dir) }})
	if err != nil {
		return found, err
	}
	if found.plain = loaded.Targets(); len(loaded.Terragrunt) == 0 {
		return found, nil
	}
	scratch, err := os.MkdirTemp("", probePrefix)
	if err != nil {
		return found, err
	}
	defer os.RemoveAll(scratch)
	// Offline, Terragrunt generates no stack: a check changes nothing.
	both, err := terragrunt.Open(ctx, loaded, terragrunt.Options{Env: e.Env, Scratch: scratch, Processes: process.NewGroup(runtime.GOMAXPROCS(0)), Offline: true})
	if err == nil {
		found.terragrunt, found.plain = both.Read(ctx, both.Targets())
	}
	return found, err
}

// place is where clients have run: a plain unit in one environment, or a unit of Terragrunt's.
type place struct {
	name     string
	dataDirs []string
}

func (u units) places(env client.Env) (places []place) {
	for _, target := range estate.FirstOfEachInstance(u.plain) {
		if _, data, err := (client.Call{Dir: target.Unit.Dir, Env: slices.Concat(env, target.Env)}).Folders(client.Args{}); err == nil {
			places = append(places, place{target.Instance.Name, []string{data}})
		}
	}
	for _, unit := range u.terragrunt {
		places = append(places, place{unit.Name, unit.DataDirs()})
	}
	return places
}

// dirs returns the units' own folders.
func (u units) dirs() (dirs []string) {
	for _, target := range estate.FirstOfEachUnit(u.plain) {
		dirs = append(dirs, target.Unit.Dir)
	}
	for _, unit := range u.terragrunt {
		dirs = append(dirs, unit.Dir)
	}
	return dirs
}

// repair is the remedy for dangling links.
func (u units) repair() string {
	if len(u.terragrunt) > 0 {
		return `run "tfcache exec -- terragrunt run --all -- init"; any command under run or exec repairs them too`
	}
	return `run "tfcache run -- init"; any command under run or exec repairs them too`
}
