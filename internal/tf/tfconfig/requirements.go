package tfconfig

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

const (
	// MaxDepth is how deep modules may nest.
	MaxDepth = 64
	// MaxCalls bounds a tree in which each level calls the next many times.
	MaxCalls = 100_000
)

// Search says how to read a root module's tree.
type Search struct {
	Dialect Dialect
	// DataDir is TF_DATA_DIR: absolute, or relative to the root. The default is .terraform.
	DataDir string
	// TestDirectory is the client's -test-directory. The default is tests.
	TestDirectory string
	// SkipTests leaves out test files, as most commands but init do.
	SkipTests bool
	// AfterInit says that the client has just installed this tree's modules. Its
	// manifest is then believed, even where a source or version is computed.
	AfterInit bool
	// Memo may be nil.
	Memo *Memo
}

// Needs is what a root module and every module below it require. State can
// require more providers, and is not read.
type Needs struct {
	Providers map[tfaddr.Provider]lockfile.Constraints
	// Bounds are the modules' constraints, each where it is written, in no order.
	Bounds []Bound
	// Root is the root module itself.
	Root *Module
	// Dirs are the folders of all modules that were read, sorted, with links resolved.
	Dirs []string
	// RemoteCalls are the calls that are not to a local folder. Those inside a
	// module that is not installed are unknown.
	RemoteCalls []RemoteCall
	// Uninstalled are the keys of the calls, local ones too, that the manifest
	// does not answer. With any, the client demands an init.
	Uninstalled []string
	// Doubts say why Providers may be wrong or incomplete. With none, they are
	// exactly the client's, for a configuration that the client accepts.
	Doubts []Doubt
}

// RemoteCall is a call to a module that must be fetched.
type RemoteCall struct {
	Call
	// Key is the dotted path of calls, as in modules.json.
	Key string
	// Installed is the record that answers the call, or nil.
	Installed *datadir.ModuleRecord
	// Dir is the installed module's folder, with links resolved.
	Dir string
}

// LacksRemoteModule reports whether init will fetch a module.
func (n Needs) LacksRemoteModule() bool {
	return slices.ContainsFunc(n.RemoteCalls, func(call RemoteCall) bool { return call.Installed == nil })
}

// Requirements reads the whole tree: local modules from their folders, and
// others from where the client installed them. It fails if root cannot be read,
// or if the tree is past the limits.
func Requirements(root string, search Search) (Needs, error) {
	dir, err := resolve(root)
	if err != nil {
		return Needs{}, err
	}
	w := &walker{Search: search, root: dir, modules: map[string]*Module{}}
	w.Providers = map[tfaddr.Provider]lockfile.Constraints{}
	if w.Root, err = w.load(dir); err != nil {
		return Needs{}, err
	}
	dataDir := w.fromRoot(cmp.Or(search.DataDir, datadir.DefaultName))
	if w.manifest, err = datadir.Dir(dataDir).ReadManifest(); err != nil {
		w.doubt(Position{File: dataDir}, "%v", err)
	}
	if err := w.followAll(w.Root, nil, true); err != nil {
		return Needs{}, err
	}
	if !search.SkipTests {
		if err := w.followTests(); err != nil {
			return Needs{}, err
		}
	}
	w.Dirs = slices.Sorted(maps.Keys(w.modules))
	return w.Needs, nil
}

// resolve gives the folder from which the client's ".." starts.
func resolve(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

type walker struct {
	Search
	Needs
	root     string
	manifest map[string]datadir.ModuleRecord
	modules  map[string]*Module
	calls    int
}

func (w *walker) doubt(where Position, format string, args ...any) {
	w.Doubts = append(w.Doubts, Doubt{where, fmt.Sprintf(format, args...)})
}

func (w *walker) fromRoot(path string) string {
	return userpath.From(w.root, filepath.FromSlash(path))
}

// load reads a folder and adds its needs, once however often it is called.
func (w *walker) load(dir string) (*Module, error) {
	if module := w.modules[dir]; module != nil {
		return module, nil
	}
	module, err := w.Memo.Load(dir, w.Dialect)
	if err != nil {
		return nil, err
	}
	w.modules[dir] = module
	w.Doubts = append(w.Doubts, module.Doubts...)
	w.Bounds = append(w.Bounds, module.Bounds...)
	for provider, constraints := range module.Providers {
		w.Providers[provider] = slices.Concat(w.Providers[provider], constraints)
	}
	if dir != w.root && len(module.imports) > 0 {
		w.doubt(module.imports[0], "only a root module may import")
	}
	return module, nil
}

// followAll walks a module's calls. When the client replaces a module it forgets
// those below, so their records count only if the caller was kept.
func (w *walker) followAll(module *Module, path []string, kept bool) error {
	for _, call := range module.Calls {
		if err := w.follow(module.Dir, call, slices.Concat(path, []string{call.Name}), kept); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) follow(from string, call Call, path []string, callerKept bool) error {
	if len(path) > MaxDepth {
		return remedy.Add(fmt.Errorf("%s: modules are nested more than %d deep", call.Position, MaxDepth), "look for one that calls itself")
	}
	w.calls++
	if w.calls > MaxCalls {
		return remedy.Add(fmt.Errorf("%s has more than %d module calls", w.root, MaxCalls), "split it into several units")
	}
	dir, kept := w.locate(from, call, strings.Join(path, "."), callerKept)
	if dir == "" {
		return nil
	}
	module, err := w.load(dir)
	if err != nil {
		w.doubt(call.Position, "module %q cannot be read: %v", call.Name, err)
		return nil
	}
	return w.followAll(module, path, kept)
}

// locate returns the folder that the client reads for a call, or "" and a
// doubt, and whether the manifest already answers the call.
func (w *walker) locate(from string, call Call, key string, callerKept bool) (dir string, kept bool) {
	record, recorded := w.manifest[key]
	if recorded && (w.AfterInit || callerKept && satisfies(record, call, w.Dialect)) {
		dir, _ = filepath.EvalSymlinks(w.fromRoot(record.Dir))
	}
	kept = dir != ""
	if !kept {
		w.Uninstalled = append(w.Uninstalled, key)
	}
	if !call.Local() {
		remote := RemoteCall{Call: call, Key: key}
		if kept {
			remote.Installed, remote.Dir = &record, dir
		}
		w.RemoteCalls = append(w.RemoteCalls, remote)
	}
	switch {
	case kept:
	case call.Computed:
		w.doubt(call.Position, "the source or version of module %q is computed", call.Name)
	case !call.Local():
		w.doubt(call.Position, "module %q is not installed", call.Name)
	case call.Version != "":
		w.doubt(call.Position, "module %q is local, and so can have no version", call.Name)
	default:
		var err error
		if dir, err = filepath.EvalSymlinks(call.LocalDir(from)); err != nil {
			w.doubt(call.Position, "module %q cannot be read: %v", call.Name, err)
		}
	}
	return dir, kept
}

func (w *walker) followTests() error {
	names, err := w.Dialect.testFiles(w.root, cmp.Or(w.TestDirectory, "tests"))
	if err != nil {
		w.doubt(Position{File: w.root}, "test files cannot be listed: %v", err)
	}
	for _, name := range names {
		path := filepath.Join(w.root, name)
		test := w.Memo.read(path, w.Dialect, decodeTest)
		w.Doubts = append(w.Doubts, test.doubtsAt(path)...)
		// Of two blocks with one name and alias, the client keeps the last.
		blocks := map[providerKey]providerBlock{}
		for _, block := range test.providers {
			blocks[block.providerKey] = block
		}
		for _, block := range blocks {
			w.Doubts = append(w.Doubts, require(w.Providers, w.Root.providerNamed(block.name), block.constraints, Position{path, block.line})...)
		}
		prefix := testPath(name)
		seen := map[string]bool{}
		for _, run := range test.calls {
			if seen[run.name] {
				w.doubt(Position{path, run.line}, "two modules are run as %q", run.name)
			}
			seen[run.name] = true
			if err := w.follow(w.root, run.at(path), slices.Concat(prefix, []string{run.name}), true); err != nil {
				return err
			}
		}
	}
	return nil
}
