package cache

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// moduleSource is a [Source] that has modules too. Network mirrors do not.
type moduleSource interface {
	ModuleVersions(context.Context, registry.Services, tfaddr.ModulePackage) (registry.ModuleList, error)
	ModuleLocation(context.Context, registry.Services, tfaddr.ModulePackage, *goversion.Version) (registry.Location, error)
}

func (v *View) moduleRegistry(ctx context.Context, module tfaddr.ModulePackage) (moduleSource, registry.Services, error) {
	source, ok := v.source.(moduleSource)
	if !ok {
		return nil, registry.Services{}, fmt.Errorf("%w: a network mirror has no modules", errors.ErrUnsupported)
	}
	services, err := v.currentServices(ctx, module.Host)
	return source, services, err
}

// ModuleVersions is what can be installed of a registry's module.
type ModuleVersions struct {
	// Listed is the registry's own list, stale if it failed, and empty offline.
	Listed registry.ModuleList
	// Cached are the versions that install with no registry.
	Cached []*goversion.Version
	// Failure is why the registry gave no list just now, or nil.
	Failure error
}

// ModuleVersions lists a module's versions. The registry's list is used for five
// minutes, unless refresh is set. If the registry fails, what is stored stands in.
func (v *View) ModuleVersions(ctx context.Context, module tfaddr.ModulePackage, refresh bool) (ModuleVersions, error) {
	return routed(ctx, v, module.Host, registry.ModulesService, func(v *View) (ModuleVersions, error) {
		return v.moduleVersions(ctx, module, refresh)
	})
}

func (v *View) moduleVersions(ctx context.Context, module tfaddr.ModulePackage, refresh bool) (ModuleVersions, error) {
	c, key := v.cache, moduleFolder(v.via, module)+"/"+listName
	found := ModuleVersions{Cached: c.cachedModuleVersions(ctx, v.via, module)}
	if c.offline {
		found.Cached = v.withModuleStandIns(ctx, module, found.Cached)
		if found.Failure = c.absent(notCached(moduleName(module.String()))); len(found.Cached) == 0 {
			return ModuleVersions{}, found.Failure
		}
		return found, nil
	}
	known := c.modules.lists.stored(ctx, c, key, bucketAlso)
	var err error
	if refresh || !known.exists() || !c.fresh(known.Fetched) {
		known, err = c.modules.lists.renew(ctx, c, key, known, known.exists(), func(ctx context.Context) (registry.ModuleList, error) {
			source, services, err := v.moduleRegistry(ctx, module)
			if err != nil {
				return registry.ModuleList{}, err
			}
			list, err := source.ModuleVersions(registry.WithFreshness(ctx, refresh, versions.Unspecified), services, module)
			return list, c.tally(ctx, err)
		})
	}
	if errors.Is(err, registry.ErrNotFound) {
		known = dated[registry.ModuleList]{}
	} else if err != nil {
		found.Cached = v.withModuleStandIns(ctx, module, found.Cached)
	}
	if err != nil {
		if !excusable(ctx, err) || !known.exists() && len(found.Cached) == 0 {
			return ModuleVersions{}, err
		}
		c.warn(module.Host.String(), "the source gave no version list; using what is cached", zap.Stringer("module", module), zap.Error(err))
	}
	found.Listed, found.Failure = known.Reply, err
	return found, nil
}

func (c *Cache) cachedModuleVersions(ctx context.Context, via string, module tfaddr.ModulePackage) (cached []*goversion.Version) {
	seen := map[string]bool{}
	add := func(info storage.Info) {
		text, _ := url.PathUnescape(path.Base(path.Dir(info.Key)))
		if version, err := goversion.NewVersion(text); err == nil && !seen[plainKey(info.Key)] && moduleVersionKey(via, module, version) == plainKey(info.Key) {
			seen[plainKey(info.Key)], cached = true, append(cached, version)
		}
	}
	_ = listAll(ctx, c.disk, moduleFolder(via, module), func(info storage.Info) {
		// A record on the disk outlives an archive that was evicted.
		if !isModuleRecord(info.Key) {
			return
		}
		if m, ok := c.loadModule(ctx, info.Key, diskOnly, anyModule); ok {
			if _, err := c.disk.Stat(ctx, m.archiveKey()); err == nil {
				add(info)
			}
		}
	})
	if c.bucket != nil {
		_ = c.bucket.list(ctx, moduleFolder(via, module), add)
	}
	return cached
}

// ModulePlace is where a client should get one version of a module.
type ModulePlace struct {
	// Subdir is the module's folder in the archive that [View.Module] opens.
	Subdir string
	// Elsewhere, if set, is the origin's location, which only a client can fetch.
	Elsewhere string
}

// ModulePlace does not wait for the module itself, and makes no request if it is cached.
func (v *View) ModulePlace(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version) (ModulePlace, error) {
	return routed(ctx, v, module.Host, registry.ModulesService, func(v *View) (ModulePlace, error) {
		place, err := v.modulePlace(ctx, module, version)
		if m, ok := v.moduleStandIn(ctx, module, version, err); ok {
			return ModulePlace{Subdir: m.Subdir}, nil
		}
		return place, err
	})
}

func (v *View) modulePlace(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version) (ModulePlace, error) {
	c := v.cache
	if m, ok := c.loadModule(ctx, moduleVersionKey(v.via, module, version), bucketAlso, anyModule); ok {
		return ModulePlace{Subdir: m.Subdir}, nil
	}
	if c.offline {
		return ModulePlace{}, c.absent(notCached(moduleName(module.String() + " " + version.String())))
	}
	location, err := v.locate(ctx, module, version)
	if err != nil {
		return ModulePlace{}, err
	}
	if !location.Fetchable() {
		return ModulePlace{Elsewhere: location.Address()}, nil
	}
	return ModulePlace{Subdir: location.Subdir}, nil
}

func (v *View) locate(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version) (registry.Location, error) {
	source, services, err := v.moduleRegistry(ctx, module)
	if err != nil {
		return registry.Location{}, err
	}
	location, err := source.ModuleLocation(ctx, services, module, version)
	return location, v.cache.tally(ctx, err)
}
