package estate

import (
	"fmt"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
)

// blockMatches holds the unit blocks that match each folder, in the file's order.
type blockMatches map[*Folder][]*unitBlock

func (e *Estate) matchBlocks(blocks []*unitBlock) (blockMatches, error) {
	found := blockMatches{}
	for _, block := range blocks {
		folders := e.matching(block.pattern)
		if len(folders) == 0 {
			return nil, remedy.Add(fmt.Errorf("%s: unit %q matches no folder with configuration", block.at, block.pattern), fmt.Sprintf("patterns start from %s", e.Root))
		}
		for _, folder := range folders {
			found[folder] = append(found[folder], block)
		}
	}
	return found, nil
}

// classify decides which folders are units.
func (e *Estate) classify(blocks blockMatches) error {
	if err := e.readModules(blocks); err != nil {
		return err
	}
	e.admitTestEnvironments()
	callers, anyRootBlock := map[string]string{}, false
	for _, folder := range e.Folders {
		if folder.skippedBy != "" && len(blocks[folder]) == 0 {
			continue
		}
		for _, called := range e.called(folder.Dir) {
			if callers[called] == "" && called != folder.Dir {
				callers[called] = folder.Name
			}
		}
		for _, called := range e.calledByTests(folder) {
			// A test may run the root module above it, which stays one.
			if callers[called] == "" && !Within(folder.Name, e.name(called)) {
				callers[called] = "a test of " + folder.Name
			}
		}
		anyRootBlock = anyRootBlock || folder.excludedBy == "" && (folder.module.Backend != nil || len(folder.module.ProviderBlocks) > 0)
	}
	decide := func(anyRootBlock bool) {
		for _, folder := range e.Folders {
			isUnit, why := e.decideIfUnit(folder, blocks[folder], callers[folder.Dir], anyRootBlock)
			folder.Why = why
			if isUnit {
				folder.Unit = &Unit{Name: folder.Name, Dir: folder.Dir, module: folder.module}
				if backend := folder.module.Backend; backend != nil {
					folder.Unit.Backend = backend.Type
				}
				e.Units = append(e.Units, folder.Unit)
			}
		}
	}
	decide(anyRootBlock)
	if len(e.Units) == 0 && anyRootBlock {
		decide(false) // the only provider blocks are in modules
	}
	return nil
}

// admitTestEnvironments stops skipping each folder named "test" that is one
// environment among others. It is so if it holds a backend at the same place as a
// folder beside it does, as with envs/test/app and envs/prod/app.
func (e *Estate) admitTestEnvironments() {
	hasBackend := func(folder *Folder) bool { return folder.module != nil && folder.module.Backend != nil }
	admitted := map[string]bool{}
	for _, folder := range e.Folders {
		if folder.testFolder == "" || admitted[folder.testFolder] || !hasBackend(folder) {
			continue
		}
		beside := path.Join(escape(path.Dir(folder.testFolder)), "*", escape(strings.TrimPrefix(folder.Name, folder.testFolder)))
		admitted[folder.testFolder] = slices.ContainsFunc(e.matching(beside), func(other *Folder) bool { return other.skippedBy == "" && hasBackend(other) })
	}
	for _, folder := range e.Folders {
		if admitted[folder.testFolder] && hasBackend(folder) {
			folder.skippedBy = ""
		}
	}
}

// calledByTests returns the folders that the run blocks of a folder's tests name, links resolved.
func (e *Estate) calledByTests(folder *Folder) (dirs []string) {
	if !folder.hasTests {
		return nil
	}
	calls, _ := tfconfig.TestCalls(folder.Dir, tfconfig.Search{Dialect: e.options.Dialect(folder.Dir), Memo: e.options.Memo})
	for _, call := range calls {
		if call.Local() {
			dirs = append(dirs, e.resolve(call.LocalDir(folder.Dir)))
		}
	}
	return dirs
}

// decideIfUnit applies the rule for finding units. anyRootBlock says that some folder of the
// estate has a backend, cloud or provider block.
func (e *Estate) decideIfUnit(folder *Folder, blocks []*unitBlock, caller string, anyRootBlock bool) (isUnit bool, why string) {
	switch {
	case e.namedByChdir(folder.Name):
		return true, "named by -chdir"
	case folder.excludedBy != "":
		return false, "excluded at " + folder.excludedBy
	case len(blocks) > 0:
		return true, "named at " + blocks[0].at
	case folder.skippedBy != "":
		return false, "under " + folder.skippedBy
	case folder.module.Backend != nil && folder.module.Backend.Type == "cloud":
		return true, "has a cloud block"
	case folder.module.Backend != nil:
		return true, "has a backend block"
	case caller != "":
		return false, "a module that " + caller + " calls"
	case slices.Contains(strings.Split(folder.Name, "/"), "modules"):
		return false, "under modules, with no backend"
	case len(folder.module.ProviderBlocks) > 0:
		return true, "has a provider block"
	case folder.locked:
		return true, "has a lock file"
	case !anyRootBlock:
		return true, "has configuration that no other folder calls"
	}
	// A typing mistake can hide a backend block, and must not drop a unit silently.
	if at := slices.IndexFunc(folder.module.Files, func(file string) bool { return len(folder.module.Doubts) > 0 && isBroken(file) }); at >= 0 {
		return true, "may be one: " + filepath.Base(folder.module.Files[at]) + " cannot be read"
	}
	return false, "has no backend, cloud or provider block, and no lock file"
}

// readModules parses the folders that can be units or can call one.
func (e *Estate) readModules(blocks blockMatches) error {
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for _, folder := range e.Folders {
		if folder.skippedBy != "" && folder.testFolder == "" && len(blocks[folder]) == 0 {
			continue
		}
		readers.Go(func() (err error) {
			folder.module, err = e.options.Memo.Load(folder.Dir, e.options.Dialect(folder.Dir))
			return err
		})
	}
	err := readers.Wait()
	for _, folder := range e.Folders {
		if folder.module != nil {
			e.modules[folder.Dir] = folder.module
		}
	}
	return err
}

func isBroken(file string) bool {
	text, err := userfile.ReadRegular(file, userfile.Configuration)
	_, problems := userfile.ParseHCL(text, file)
	return err != nil || problems.HasErrors()
}

// moduleAt returns the configuration in a folder, which may lie outside the
// estate, or nil if it cannot be read: the client will say so.
func (e *Estate) moduleAt(dir string) *tfconfig.Module {
	module, known := e.modules[dir]
	if !known {
		module, _ = e.options.Memo.Load(dir, e.options.Dialect(dir))
		e.modules[dir] = module
	}
	return module
}

// called returns the folders that dir's local module calls name, links resolved.
func (e *Estate) called(dir string) []string {
	dirs, known := e.calls[dir]
	if known {
		return dirs
	}
	if module := e.moduleAt(dir); module != nil {
		for _, call := range module.Calls {
			if call.Local() {
				dirs = append(dirs, e.resolve(call.LocalDir(dir)))
			}
		}
	}
	e.calls[dir] = dirs
	return dirs
}

func (e *Estate) resolve(path string) string {
	if e.modules[path] != nil {
		return path
	}
	if physical, err := filepath.EvalSymlinks(path); err == nil {
		return physical
	}
	return path
}

// moduleDirs returns a unit's folder, then those of its local modules at any depth.
func (e *Estate) moduleDirs(unit *Unit) []string {
	dirs, seen := []string{unit.Dir}, map[string]bool{unit.Dir: true}
	for i := 0; i < len(dirs); i++ {
		for _, dir := range e.called(dirs[i]) {
			if !seen[dir] {
				seen[dir], dirs = true, append(dirs, dir)
			}
		}
	}
	return dirs
}
