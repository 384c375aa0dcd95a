// Package estate works out which folders are units, how tfcache.hcl describes
// them, in what order they run, and which of them a user has chosen. It runs
// no client.
package estate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userpath"
)

// FileName is the file that describes an estate's units.
const FileName = "tfcache.hcl"

// Estate is every folder with configuration below one root. Folders and units
// are named by their path from the root, with slashes; the root itself is ".".
type Estate struct {
	// Root holds tfcache.hcl, or is the folder asked for. Its links are resolved.
	Root string
	// Scope names the folder asked for. Only units within it are run.
	Scope string
	// Folders and Units are sorted by name, and include those outside Scope.
	Folders []*Folder
	Units   []*Unit
	// Terragrunt names the folders within Scope that hold a Terragrunt file.
	Terragrunt []string
	// DescribedBy holds the path of tfcache.hcl, which may not exist, and of each file that it reads.
	DescribedBy map[string]bool

	excludes []string // the patterns of tfcache.hcl
	options  Options
	typed    client.Args // options.Args, without any TF_CLI_ARGS
	tracing  sync.Mutex  // guards the maps below once the estate is loaded
	byName   map[string]*Folder
	modules  map[string]*tfconfig.Module // by folder, links resolved; nil if unreadable
	calls    map[string][]string         // the folders that each of those calls
}

// Folder is a folder with configuration.
type Folder struct {
	Name string
	Dir  string
	// Unit is nil for a folder that is left out.
	Unit *Unit
	// Why says why it is, or is not, a unit.
	Why string

	skippedBy string // the name, like "examples", that hides it from discovery
	// testFolder is the folder named "test" that alone hides it, and that may be an environment's.
	testFolder string
	excludedBy string
	hasTests   bool // it may have test files
	locked     bool
	module     *tfconfig.Module
}

// Unit is a root module.
type Unit struct {
	Name string
	Dir  string
	// Backend is the type of its backend, "cloud", or empty.
	Backend string
	// Instances has one entry for each of its environments, and at least one.
	Instances []*Instance
	// Targets are those of all its instances.
	Targets []*Target
	// Terragrunt is set for one that [Estate.WithTerragrunt] added.
	Terragrunt bool

	module *tfconfig.Module
}

// Module is its configuration.
func (u *Unit) Module() *tfconfig.Module { return u.module }

// UnsavedVariables reports whether the apply of a saved plan may need variables.
func (u *Unit) UnsavedVariables() bool { return u.module.UnsavedVariables }

// ComputesBackend reports whether a setting of its backend is not literal.
func (u *Unit) ComputesBackend() bool {
	return u.module.Backend != nil && len(u.module.Backend.Settings.Computed) > 0
}

// Options say how to read an estate.
type Options struct {
	// Dialect says how the client of a folder reads its files.
	Dialect func(dir string) tfconfig.Dialect
	// Memo may be nil.
	Memo *tfconfig.Memo
	// Workspace gives the workspace that the client would use in a folder. It
	// is unit.workspace where tfcache.hcl lists none. If nil, that is "default".
	Workspace func(dir string, env client.Env) string
	// Env is the user's environment.
	Env client.Env
	// Args are those that the user gives the client. With none, the estate is read as for a plan.
	Args []string
	// Only makes the folder asked for a unit, and looks for none below it that
	// tfcache.hcl does not need.
	Only bool
	// Description, unless it is nil, is read in place of tfcache.hcl.
	Description []byte

	// partialCopy says that folders without configuration may be links, which patterns do not follow.
	partialCopy bool
}

// Load reads the estate that dir is in.
func Load(dir string, options Options) (*Estate, error) {
	dir, err := physicalFolder(dir)
	if err != nil {
		return nil, err
	}
	e := &Estate{
		Root: findRoot(dir), options: options, typed: parseArgs(nil, options.Args),
		byName: map[string]*Folder{}, modules: map[string]*tfconfig.Module{}, calls: map[string][]string{},
	}
	e.Scope, e.DescribedBy = e.name(dir), map[string]bool{e.path(FileName): true}
	described, err := e.readDescription()
	if err != nil {
		return nil, err
	}
	if err := e.walk(described); err != nil {
		return nil, err
	}
	matches, err := e.matchBlocks(described.units)
	if err != nil {
		return nil, err
	}
	if err := e.classify(matches); err != nil {
		return nil, err
	}
	if err := e.describe(described, matches); err != nil {
		return nil, err
	}
	e.inferEdges()
	return e, nil
}

// FindRoot returns the root of the estate that dir is in.
func FindRoot(dir string) (string, error) {
	dir, err := physicalFolder(dir)
	if err != nil {
		return "", err
	}
	return findRoot(dir), nil
}

func physicalFolder(given string) (string, error) {
	dir, err := filepath.Abs(given)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	switch info, statErr := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return "", remedy.Add(fmt.Errorf("there is no folder %s", given), "check --dir")
	case err == nil && (statErr != nil || !info.IsDir()):
		return "", remedy.Add(fmt.Errorf("%s is not a folder", given), "check --dir")
	}
	return dir, err
}

// findRoot returns the nearest folder at or above dir that has a tfcache.hcl.
// The search ends below a shared folder like /tmp, where anybody could leave a
// file that sets the environment of other people's clients.
func findRoot(dir string) string {
	for at := dir; ; at = filepath.Dir(at) {
		if info, err := os.Stat(at); at != dir && (err != nil || info.Mode()&fs.ModeSticky != 0) {
			return dir
		}
		if _, err := os.Lstat(filepath.Join(at, FileName)); err == nil {
			return at
		}
		if at == filepath.Dir(at) {
			return dir
		}
	}
}

// name gives a path from the root, which starts with ".." for one outside it.
func (e *Estate) name(path string) string {
	relative, err := filepath.Rel(e.Root, path)
	if err != nil {
		relative = path
	}
	return filepath.ToSlash(relative)
}

// path is the inverse of name.
func (e *Estate) path(name string) string { return PathFrom(e.Root, filepath.FromSlash(name)) }

// PathFrom returns a clean path. One that is relative starts from dir.
func PathFrom(dir, path string) string { return filepath.Clean(userpath.From(dir, path)) }

// Within reports whether a name is that of a folder, or of something below it.
func Within(name, folder string) bool {
	return folder == "." || name == folder || strings.HasPrefix(name, folder+"/")
}

// InScope reports whether a name is of the folder asked for, or of one below it.
func (e *Estate) InScope(name string) bool {
	return name == e.Scope || !e.options.Only && Within(name, e.Scope)
}

// Targets returns those of the units in scope, sorted by unit.
func (e *Estate) Targets() (targets []*Target) {
	for _, unit := range e.Units {
		if e.InScope(unit.Name) {
			targets = append(targets, unit.Targets...)
		}
	}
	return targets
}

// LeftOut counts the folders in scope that have configuration and are not units.
func (e *Estate) LeftOut() (count int) {
	for _, folder := range e.Folders {
		if folder.Unit == nil && e.InScope(folder.Name) {
			count++
		}
	}
	return count
}
