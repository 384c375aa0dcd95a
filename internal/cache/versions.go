package cache

import (
	"context"
	"errors"
	"time"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/registry"
)

// Freshness says how new a version list must be. The zero value takes one that
// is up to five minutes old.
type Freshness struct {
	// Refresh asks the source in any case, as for -upgrade.
	Refresh bool
	// Need is the one version that the caller is after, such as a locked one. A
	// list that has it will do at any age, and one that lacks it is fetched again.
	Need versions.Version
}

// mergedList is a source's list with the cached packages added.
type mergedList struct {
	list  registry.VersionList
	until time.Time
}

// offlineListLife is how soon an offline server lists what another process imports.
const offlineListLife = time.Second

// Versions lists a provider's versions, including cached ones that the source has
// withdrawn. If the source fails, the last list stands in. Offline, it lists only
// what is cached.
func (v *View) Versions(ctx context.Context, provider tfaddr.Provider, want Freshness) (registry.VersionList, error) {
	return routed(ctx, v, provider.Hostname, registry.ProvidersService, func(v *View) (registry.VersionList, error) {
		return v.versions(ctx, provider, want)
	})
}

func (v *View) versions(ctx context.Context, provider tfaddr.Provider, want Freshness) (registry.VersionList, error) {
	c, key := v.cache, v.memoKey(provider)
	needed := want.Need != versions.Unspecified
	known, ok := c.merged.get(key)
	if ok && !want.Refresh && (needed && known.list.Has(want.Need) || !needed && c.now().Before(known.until)) {
		return known.list, nil
	}
	if needed && !want.Refresh {
		var list registry.VersionList
		if !c.offline {
			list = c.lists.stored(ctx, c, versionsKey(v.via, provider), diskOnly).Reply
		}
		if list = list.With(v.cached(ctx, func(via string) string { return providerFolder(via, provider) }, diskOnly)); list.Has(want.Need) {
			c.merged.put(key, mergedList{list: list})
			return list, nil
		}
	}
	merged, err := v.merge(ctx, provider, want)
	if err != nil {
		return registry.VersionList{}, err
	}
	if needed && c.offline {
		merged.until = time.Time{} // it may hold an import that is only for those who need it
	}
	c.merged.put(key, merged)
	return merged.list, nil
}

func (v *View) merge(ctx context.Context, provider tfaddr.Provider, want Freshness) (mergedList, error) {
	c := v.cache
	folder := func(via string) string { return providerFolder(via, provider) }
	if c.offline {
		own, foreign := v.standInPackages(ctx, folder)
		cached := append(v.cached(ctx, folder, bucketAlso), own...)
		for _, pkg := range foreign {
			if pkg.Version == want.Need {
				cached = append(cached, pkg)
			}
		}
		if len(cached) == 0 {
			cached = foreign
		}
		if len(cached) == 0 {
			return mergedList{}, c.absent(notCached(provider))
		}
		return mergedList{registry.NewVersionList(cached), c.now().Add(offlineListLife)}, nil
	}

	listed, err := v.listed(ctx, provider, want)
	if err != nil && !excusable(ctx, err) {
		return mergedList{}, err
	}
	cached := v.cached(ctx, folder, bucketAlso)
	if err == nil {
		return mergedList{listed.Reply.With(cached), listed.Fetched.Add(freshFor)}, nil
	}
	if errors.Is(err, registry.ErrNotFound) {
		listed = dated[registry.VersionList]{}
	} else {
		own, _ := v.standInPackages(ctx, folder)
		cached = append(cached, own...)
	}
	// A stand-in that lacks what is wanted would turn an outage into "not found".
	list := listed.Reply.With(cached)
	if !listed.exists() && len(cached) == 0 || want.Need != versions.Unspecified && !list.Has(want.Need) {
		return mergedList{}, err
	}
	c.warn(provider.Hostname.String(), "the source gave no version list; using what is cached", zap.Stringer("provider", provider), zap.Error(err))
	return mergedList{list: list}, nil
}

// listed returns the source's own list. With an error, it is the stale one, if any.
func (v *View) listed(ctx context.Context, provider tfaddr.Provider, want Freshness) (dated[registry.VersionList], error) {
	c, key := v.cache, versionsKey(v.via, provider)
	known := c.lists.stored(ctx, c, key, bucketAlso)
	needed := want.Need != versions.Unspecified
	willDo := known.exists() && (!needed || known.Reply.Has(want.Need))
	if willDo && !want.Refresh && (needed || c.fresh(known.Fetched)) {
		return known, nil
	}
	return c.lists.renew(ctx, c, key, known, willDo, func(ctx context.Context) (registry.VersionList, error) {
		services, err := v.currentServices(ctx, provider.Hostname)
		if err != nil {
			return registry.VersionList{}, err
		}
		list, err := v.source.Versions(registry.WithFreshness(ctx, want.Refresh, want.Need), services, provider)
		return list, c.tally(ctx, err)
	})
}

// cached lists the packages, below one folder of each via, that can be installed with no source.
func (v *View) cached(ctx context.Context, folder func(via string) string, far reach) (packages []registry.Package) {
	for _, via := range v.vias() {
		for _, held := range v.cache.survey(ctx, folder(via), far) {
			if v.cache.installable(held) {
				packages = append(packages, held.pkg)
			}
		}
	}
	return packages
}

// memoKey begins the key of everything in memory that depends on which of a
// provider's packages are stored.
func (v *View) memoKey(provider tfaddr.Provider) string { return v.via + memoPart(provider) }

func memoPart(provider tfaddr.Provider) string {
	return " " + string(provider.Hostname) + "/" + provider.Namespace + "/" + provider.Type + " "
}

// forget is to be called after one of a provider's packages is added or removed.
func (c *Cache) forget(provider tfaddr.Provider) {
	c.merged.drop(memoPart(provider))
	c.chosen.drop(memoPart(provider))
}
