package modules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Registry is the cache in front of one source's module registries.
type Registry struct {
	cache  *Cache
	source source.Source
	part   bool
}

// From is cheap: all state is the cache's.
func (c *Cache) From(from source.Source) Registry { return Registry{cache: c, source: from} }

// ForPart is for a caller that wants only an archive's size, or a later range of a
// transfer that has been counted. What it opens is never a hit.
func (r Registry) ForPart() Registry {
	r.part = true
	return r
}

// moduleSource is a [source.Source] that has modules too. Network mirrors do not.
type moduleSource interface {
	ModuleVersions(context.Context, registry.Services, tfaddr.ModulePackage) (registry.ModuleList, error)
	ModuleLocation(context.Context, registry.Services, tfaddr.ModulePackage, *goversion.Version) (registry.Location, error)
}

func ask[T any](ctx context.Context, route source.Route, request func(moduleSource, registry.Services) (T, error)) (none T, _ error) {
	from, ok := route.Source.(moduleSource)
	if !ok {
		return none, fmt.Errorf("%w: a network mirror has no modules", errors.ErrUnsupported)
	}
	return source.Ask(ctx, route, func(services registry.Services) (T, error) { return request(from, services) })
}

func locate(ctx context.Context, route source.Route, module tfaddr.ModulePackage, version *goversion.Version) (registry.Location, error) {
	return ask(ctx, route, func(from moduleSource, services registry.Services) (registry.Location, error) {
		return from.ModuleLocation(ctx, services, module, version)
	})
}

// Open opens one version of a module, fetching it if need be. It is then cached for
// good. user may be nil on a server. The error matches [errors.ErrUnsupported] if
// the module is where only a client can fetch it.
func (r Registry) Open(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version, user *gitclone.User) (*Archive, error) {
	c := r.cache
	return source.Follow(ctx, c.sources, r.source, module.Host, registry.ModulesService, func(route source.Route) (*Archive, error) {
		archive, err := c.open(ctx, request{
			key: layout.ModuleVersion(route.Via, module, version), name: Module{Address: module.String(), Version: version.String(), Via: route.Via}, user: user,
			hasServer: isServer(r.source), part: r.part,
			locate: func(ctx context.Context) (registry.Location, error) { return locate(ctx, route, module, version) },
		})
		if m, ok := c.standInFor(ctx, route.Via, module, version, err); ok {
			if archive, err := c.openArchive(ctx, m, source.Opening{Part: r.part}); err == nil || store.Failure(err) != nil {
				return archive, err
			}
		}
		return archive, err
	})
}

// Locate asks the registry where one version of a module is, and stores nothing.
func (r Registry) Locate(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version) (registry.Location, error) {
	return source.Follow(ctx, r.cache.sources, r.source, module.Host, registry.ModulesService, func(route source.Route) (registry.Location, error) {
		return locate(ctx, route, module, version)
	})
}

func isServer(from source.Source) bool {
	switch from.(type) {
	case *registry.Server, *registry.Fallback:
		return true
	}
	return false
}

// Place is where a client should get one version of a module.
type Place struct {
	// Subdir is the module's folder in the archive that [Registry.Open] opens.
	Subdir string
	// Elsewhere, if set, is the origin's location, which only a client can fetch.
	Elsewhere string
}

// Place does not wait for the module itself, and makes no request if it is cached.
func (r Registry) Place(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version) (Place, error) {
	c := r.cache
	return source.Follow(ctx, c.sources, r.source, module.Host, registry.ModulesService, func(route source.Route) (Place, error) {
		m, err := load(ctx, c.store.Reader, layout.ModuleVersion(route.Via, module, version), anyModule)
		if err == nil {
			return Place{Subdir: m.Subdir}, nil
		}
		// The sub-folder is the same whatever git rules the package was fetched under.
		others, othersErr := loadAll(ctx, c.store.Reader, path.Dir(layout.ModuleVersion(route.Via, module, version)), anyModule)
		if len(others) > 0 {
			return Place{Subdir: others[0].Subdir}, nil
		}
		search := store.FirstFailure(err, othersErr)
		var location registry.Location
		if c.sources.Offline {
			err = source.NotCached("module "+module.String()+" "+version.String(), search)
		} else {
			location, err = locate(ctx, route, module, version)
		}
		if m, ok := c.standInFor(ctx, route.Via, module, version, err); ok {
			return Place{Subdir: m.Subdir}, nil
		}
		if err == nil && !location.Fetchable() {
			return Place{Elsewhere: location.Address()}, nil
		}
		return Place{Subdir: location.Subdir}, source.UnlessStored(err, search)
	})
}

// Versions is what can be installed of a registry's module.
type Versions struct {
	// Listed is the registry's own list, stale if it failed, and empty offline.
	Listed registry.ModuleList
	// Cached are the versions that install with no registry.
	Cached []*goversion.Version
	// Failure is why the registry gave no list just now, or nil.
	Failure error
}

// Versions lists a module's versions. The registry's list is used for five minutes,
// unless refresh is set. If the registry fails, what is stored stands in.
func (r Registry) Versions(ctx context.Context, module tfaddr.ModulePackage, refresh bool) (Versions, error) {
	c := r.cache
	return source.Follow(ctx, c.sources, r.source, module.Host, registry.ModulesService, func(route source.Route) (Versions, error) {
		var listed source.Document[registry.ModuleList]
		cached, search := c.cachedVersions(ctx, route.Via, module)
		if store.DiskFailure(search) != nil {
			return Versions{}, search
		}
		var err error
		if c.sources.Offline {
			err = source.NotCached("module "+module.String(), search)
		} else {
			listed, err = c.sourceList(ctx, route, module, refresh)
		}
		if err == nil {
			return Versions{Listed: listed.Reply, Cached: cached}, nil
		}
		if errors.Is(err, registry.ErrNotFound) {
			listed = source.Document[registry.ModuleList]{}
		} else {
			cached = c.withStandIns(ctx, route.Via, module, cached)
		}
		if !source.MayStandIn(ctx, err) || !listed.Exists() && len(cached) == 0 {
			return Versions{}, source.UnlessStored(err, search)
		}
		if c.sources.Offline {
			c.sources.WarnOfPartialList(module.String(), search)
		} else {
			c.store.Log.WarnOnce(module.Host.String(), "the source gave no version list; using what is cached", zap.Stringer("module", module), zap.Error(err))
		}
		return Versions{listed.Reply, cached, err}, nil
	})
}

// sourceList returns the registry's own list. With an error, it is the stale one, if any.
func (c *Cache) sourceList(ctx context.Context, route source.Route, module tfaddr.ModulePackage, refresh bool) (source.Document[registry.ModuleList], error) {
	key := layout.VersionList(layout.ModuleFolder(route.Via, module))
	known := c.lists.Stored(ctx, c.store.Reader, key)
	if !refresh && c.sources.Fresh(known.Fetched) {
		return known, nil
	}
	return c.lists.Renew(ctx, key, known, known.Exists(), func(ctx context.Context) (registry.ModuleList, error) {
		return ask(ctx, route, func(from moduleSource, services registry.Services) (registry.ModuleList, error) {
			return from.ModuleVersions(registry.WithFreshness(ctx, refresh, versions.Unspecified), services, module)
		})
	})
}

// cachedVersions returns what could be seen, even with an error. If the disk has a
// version, the bucket gets only a glance.
func (c *Cache) cachedVersions(ctx context.Context, via string, module tfaddr.ModulePackage) ([]*goversion.Version, error) {
	from := c.store.Reader
	if c.store.Bucket != nil {
		if near, _ := c.versionsIn(ctx, c.store.Near, via, module); len(near) > 0 {
			from = c.store.Glance
		}
	}
	return c.versionsIn(ctx, from, via, module)
}

func (c *Cache) versionsIn(ctx context.Context, from store.Reader, via string, module tfaddr.ModulePackage) (cached []*goversion.Version, failure error) {
	err := from.List(ctx, layout.ModuleFolder(via, module), func(info storage.Info, remote bool) {
		version := layout.ParseModuleVersion(info.Key, via, module)
		if version == nil || slices.ContainsFunc(cached, func(v *goversion.Version) bool { return v.String() == version.String() }) {
			return
		}
		var err error
		if !remote { // here, a record outlives an archive that was evicted
			m, loadErr := load(ctx, c.store.Near, info.Key, anyModule)
			_, statErr := c.store.Disk.Stat(ctx, m.ArchiveKey())
			err = cmp.Or(loadErr, statErr)
		}
		if err == nil {
			cached = append(cached, version)
		}
		failure = store.FirstFailure(failure, err)
	})
	return cached, store.FirstFailure(failure, err)
}

// standIns lists records of other vias that may be used only when the source gives
// no answer. This matters only where a host block is or was involved.
//
// standIns are for a redirect: the origin's imports, and what earlier releases stored
// as the origin's without saying where it came from. lastResorts were imported from
// another redirect. They count only offline, because the inside of an air gap
// seldom has the host blocks of the outside.
func (c *Cache) standIns(ctx context.Context, via string, module tfaddr.ModulePackage) (standIns, lastResorts []Module) {
	if registry.IsRedirect(via) {
		standIns, _ = loadAll(ctx, c.store.Reader, layout.ModuleFolder(layout.ViaOrigin, module), func(m Module) bool { return m.Via == "" || m.imported() })
	}
	if c.sources.Offline {
		lastResorts, _ = loadAll(ctx, c.store.Reader, layout.RedirectsOf(module), Module.imported)
	}
	return standIns, lastResorts
}

// withStandIns adds the stand-ins' versions to those that are cached.
func (c *Cache) withStandIns(ctx context.Context, via string, module tfaddr.ModulePackage, cached []*goversion.Version) []*goversion.Version {
	standIns, lastResorts := c.standIns(ctx, via, module)
	if len(cached)+len(standIns) == 0 {
		standIns = lastResorts
	}
	for _, m := range standIns {
		cached = append(cached, goversion.Must(goversion.NewVersion(m.Version))) // its key was made from it
	}
	return cached
}

// standInFor returns a record whose archive can be opened, if failure is one that a
// stand-in may make up for.
func (c *Cache) standInFor(ctx context.Context, via string, module tfaddr.ModulePackage, version *goversion.Version, failure error) (Module, bool) {
	if failure == nil || isRefusal(failure) || !source.MayStandIn(ctx, failure) {
		return Module{}, false
	}
	standIns, lastResorts := c.standIns(ctx, via, module)
	for i, m := range append(standIns, lastResorts...) {
		if m.Version == version.String() && c.findArchive(ctx, m) == nil {
			if i >= len(standIns) {
				c.sources.WarnOfLastResort(m.String())
			}
			return m, true
		}
	}
	return Module{}, false
}
