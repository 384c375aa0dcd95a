package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/terragrunt"
)

const (
	// The largest common providers take over a gigabyte, zipped and unpacked together.
	comfortableSpace = 3e9
	leastSpace       = 200e6

	probePrefix = ".tfcache-doctor-"

	separateCaches = "give each user a cache folder; they can share downloads through a server or a bucket"
)

// nearestFolder is dir, or the nearest thing above it that exists.
func nearestFolder(dir string) string {
	for {
		if _, err := os.Lstat(dir); err == nil || dir == filepath.Dir(dir) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

func (e *examination) checkCache(ctx context.Context) {
	const elsewhere = "give --cache-dir a folder that you can write to"
	existing := nearestFolder(e.CacheDir)
	if !e.checkOwners() {
		return
	}
	probe, err := atomicfile.TempDir(existing, probePrefix)
	if err != nil {
		e.add(Problem, fmt.Sprintf("cannot write to %s: %v", existing, cause(err)), "correct its owner and mode, or "+elsewhere)
		return
	}
	e.checkExecution(probe)
	_ = os.RemoveAll(probe)
	if existing != e.CacheDir {
		e.ok("%s will be made on first use", e.CacheDir)
		return
	}
	opened, err := cache.Open(ctx, cache.Options{Dir: e.CacheDir, Offline: true})
	if err != nil {
		e.explain(Problem, err, elsewhere)
		return
	}
	defer opened.Close()
	packages, err := upkeep.Archives(ctx, opened)
	if err != nil {
		e.add(Problem, err.Error(), `correct the owner and mode of what is in it, then run "tfcache verify --repair"`)
		return
	}
	e.ok("%s holds %s", e.CacheDir, quantity.Count(len(packages), "package"))
	if info, err := os.Stat(e.CacheDir); err == nil && info.Mode().Perm()&0o022 != 0 && runtime.GOOS != "windows" {
		e.add(Warning, "other users can write to it, and so choose what your units run; yet each is locked out of what another adds",
			usertext.ShellLine("chmod", "700", e.CacheDir)+", and "+separateCaches)
	}
}

func (e *examination) checkSpace(context.Context) {
	free, err := freeSpace(nearestFolder(e.CacheDir))
	if err != nil {
		e.add(Warning, fmt.Sprintf("cannot tell how much is free for %s: %v", e.CacheDir, err), "check the folder and its file system")
		return
	}
	e.judgeSpace(free)
}

func (e *examination) judgeSpace(free quantity.Size) {
	const remedy = `free some, for example with "tfcache prune --older-than 30d", or move the cache with --cache-dir`
	switch {
	case free < leastSpace:
		e.add(Problem, fmt.Sprintf("only %s is free for the cache", free), remedy)
	case free < comfortableSpace:
		e.add(Warning, fmt.Sprintf("%s is free for the cache, and one large provider can take half of %s", free, quantity.Size(comfortableSpace)), remedy)
	default:
		e.ok("%s is free for the cache", free)
	}
}

func (e *examination) checkLinks(context.Context) {
	found, err := e.units()
	if err != nil {
		e.explain(Problem, err, `correct that; "tfcache graph" shows how the estate is read`)
		return
	}
	if at := slices.IndexFunc(found.terragrunt, func(unit *terragrunt.Unit) bool { return unit.Err != nil }); at >= 0 {
		unit := found.terragrunt[at]
		e.explain(Warning, fmt.Errorf("%s: %w", usertext.Printable(unit.Name), unit.Err), `run "terragrunt render" there to see why`)
	}
	var broken []string
	units, links := found.dirs(), 0
	for _, place := range found.places(e.Env) {
		for _, data := range place.dataDirs {
			sound, dangling := countLinks(datadir.Dir(data).Providers())
			if links += sound; dangling > 0 {
				broken = slices.Compact(append(broken, usertext.Printable(place.name)))
			}
		}
	}
	if len(broken) > 0 {
		const shown = 5
		names := strings.Join(broken[:min(shown, len(broken))], ", ")
		if len(broken) > shown {
			names += ", …"
		}
		e.add(Problem, fmt.Sprintf("a provider's link leads nowhere in %s: %s", quantity.Count(len(broken), "unit"), names),
			found.repair())
	} else {
		e.ok("%s in %s, none dangling", quantity.Count(links, "provider link"), quantity.Count(len(units), "unit"))
	}
	if len(units) > 0 && e.Link != link.Copy {
		e.checkLinking(units[0])
	}
}

// countLinks looks at HOST/NAMESPACE/TYPE/VERSION/OS_ARCH below a unit's providers folder.
func countLinks(dir string) (sound, dangling int) {
	paths, _ := fs.Glob(os.DirFS(dir), "*/*/*/*/*") // the pattern is valid
	for _, path := range paths {
		path = filepath.Join(dir, path)
		if _, err := os.Readlink(path); err != nil {
			continue
		}
		if _, err := os.Stat(path); err != nil {
			dangling++
		} else {
			sound++
		}
	}
	return sound, dangling
}

func (e *examination) checkLinking(unit string) {
	probe, err := atomicfile.TempDir(unit, probePrefix)
	if err != nil {
		e.add(Warning, fmt.Sprintf("cannot write to the unit %s: %v", unit, cause(err)), "correct its owner and mode, or set TF_DATA_DIR")
		return
	}
	defer os.RemoveAll(probe)
	if err := os.Symlink(e.CacheDir, filepath.Join(probe, "link")); err != nil {
		level, remedy := Warning, "keep the estate on a file system that has symbolic links, or use --link copy"
		if e.Link == link.Symlink {
			level = Problem
		}
		if runtime.GOOS == "windows" {
			remedy = "turn on Developer Mode in Windows' settings, or use --link copy"
		}
		e.add(level, fmt.Sprintf("cannot make a symbolic link in %s: %v", unit, cause(err)), remedy)
	}
}
