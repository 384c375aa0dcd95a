package modules

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// fetch is one package on its way from the cache, shared by the whole run. So is
// its failure: fifty units should not each wait for a host that is down.
type fetch struct {
	done    chan struct{}
	archive *cache.ModuleArchive
	err     error
	// needsGit reports whether the package looks at its own repository.
	needsGit func() bool
}

// wanted is a remote call whose fetch has begun.
type wanted struct {
	*fetch
	subdir string // the call's own, below any that a registry names
	// registered is set for a registry's module, whose sub-folder is no pattern.
	registered bool
}

// want starts the fetch for a remote call. The error says why it is the client's.
func (in *Installer) want(unit Unit, call tfconfig.Call) (wanted, error) {
	if module, ok := unit.Dialect.RegistryModule(call.Source); ok {
		versions, err := parseConstraint(call.Version)
		if err == nil {
			err = versions.certain()
		}
		if err == nil {
			module.Package.Host, err = unit.Alias.Resolve(module.Package.Host)
		}
		if err != nil {
			return wanted{}, err
		}
		// Units with different CLI configs may find different modules under one name.
		key := fmt.Sprintln(unit.Registries.Via(in.ctx, module.Package.Host, registry.ModulesService), module.Package, call.Version, unit.Upgrade)
		f := in.start(key, func() (*cache.ModuleArchive, error) { return in.fromRegistry(unit, module.Package, versions) })
		return wanted{fetch: f, subdir: module.Subdir, registered: true}, nil
	}
	if call.Version != "" {
		return wanted{}, errors.New("it has a version, and is not from a registry")
	}
	location, err := unit.Client.Location(call.Source)
	if err != nil {
		return wanted{}, err
	}
	if !location.Fetchable() {
		return wanted{}, errors.New("its source is of a kind that is not cached")
	}
	f := in.start(location.ID().String(), func() (*cache.ModuleArchive, error) {
		return in.Cache.ModuleAt(in.ctx, location, unit.Env, in.Started)
	})
	return wanted{fetch: f, subdir: location.Subdir}, nil
}

func (in *Installer) start(key string, get func() (*cache.ModuleArchive, error)) *fetch {
	in.mu.Lock()
	defer in.mu.Unlock()
	if f := in.fetches[key]; f != nil {
		return f
	}
	f := &fetch{done: make(chan struct{})}
	f.needsGit = sync.OnceValue(func() bool { return f.archive.FromGit() && readsGit(f.archive.Reader()) })
	in.fetches[key] = f
	in.running.Go(func() {
		defer close(f.done)
		f.archive, f.err = get()
		if f.err != nil && in.ctx.Err() == nil && !final(f.err) && !errors.Is(f.err, errors.ErrUnsupported) && !errors.Is(f.err, registry.ErrNotFound) {
			in.Log.Warn("a module could not be cached, and is left to the client", zap.Error(f.err))
		}
	})
	return f
}

// final reports a failure that the client must not be left to get around.
func final(err error) bool {
	return errors.Is(err, cache.ErrNotCached) || errors.Is(err, registry.ErrTooLarge)
}

func (in *Installer) fromRegistry(unit Unit, module tfaddr.ModulePackage, versions constraint) (*cache.ModuleArchive, error) {
	view := unit.Registries
	known, err := view.ModuleVersions(in.ctx, module, unit.Upgrade)
	if err == nil && !unit.Upgrade && versions.newest(known.Listed.Versions()) == nil {
		known, err = view.ModuleVersions(in.ctx, module, true)
	}
	if err != nil {
		return nil, err
	}
	// No lock file holds a module's version, so a cached one that the registry
	// would not lead to is taken only when the registry's cannot be had.
	err = known.Failure
	if version := versions.newest(known.Listed.Versions()); version != nil {
		var archive *cache.ModuleArchive
		archive, err = view.Module(in.ctx, module, version, unit.Env)
		if _, outage := errors.AsType[*registry.OutageError](err); !outage {
			return archive, err
		}
	}
	if version := versions.newest(known.Cached); version != nil {
		if !in.Cache.Offline() {
			in.Log.Warn("the registry gives no version of a module that fits; using a cached one",
				zap.Stringer("module", module), zap.Stringer("version", version), zap.Error(err))
		}
		return view.Module(in.ctx, module, version, unit.Env)
	}
	return nil, fmt.Errorf("no version of module %s fits %q: %w", module, versions.terms, cmp.Or(err, registry.ErrNotFound))
}

// usesGit matches configuration that reads a repository's files, or runs git to
// learn its commit.
var usesGit = regexp.MustCompile(`path\.module[^\n]*\.git\b|\bgit\b[^\n]*\b(describe|rev-parse|symbolic-ref)\b`)

// readsGit reports whether a package seems to need the .git folder that a plain
// clone has and the cache does not keep.
func readsGit(archive io.Reader) bool {
	found := errors.New("found")
	return errors.Is(modulearchive.Walk(archive, func(name string, _ *tar.Header, content io.Reader) error {
		if kind := path.Ext(name); kind != ".tf" && kind != ".tofu" {
			return nil
		}
		text, err := io.ReadAll(io.LimitReader(content, 1<<20))
		if bytes.Contains(text, []byte("git")) && usesGit.Match(text) {
			return found
		}
		return err
	}), found)
}
