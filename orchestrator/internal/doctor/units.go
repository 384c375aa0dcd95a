package doctor

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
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

// place is where clients have run: a plain unit in one environment, or a folder of Terragrunt's.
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
	dataName, searched := filepath.Base(cmp.Or(env.Get("TF_DATA_DIR"), datadir.DefaultName)), map[string]bool{}
	for _, unit := range u.terragrunt {
		// Before 1.0, Terragrunt ran a unit with no source in the unit's own folder.
		own := place{unit.Name, []string{filepath.Join(unit.Dir, dataName)}}
		if downloads := unit.DownloadDir(); filepath.Dir(downloads) == unit.Dir {
			own.dataDirs = append(own.dataDirs, foldersNamed(dataName, downloads)...)
		} else if !searched[downloads] { // units may share it
			searched[downloads] = true
			places = append(places, place{downloads, foldersNamed(dataName, downloads)})
		}
		places = append(places, own)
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

// foldersNamed returns the topmost folders of one name below root. It passes over what it cannot read.
func foldersNamed(name, root string) (found []string) {
	_ = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || entry.Name() != name {
			return nil
		}
		found = append(found, filepath.Join(root, path))
		return fs.SkipDir
	})
	return found
}
