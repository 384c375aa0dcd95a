package cache

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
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

// offeredList is a source's list with the cached packages added.
type offeredList struct {
	list  registry.VersionList
	until time.Time
}

// offlineListLife is how soon an offline server lists what another process imports.
const offlineListLife = time.Second

// Versions lists a provider's versions, including cached ones that the source has
// withdrawn. If the source fails, the last list stands in. Offline, it lists only
// what is cached.
func (v *View) Versions(ctx context.Context, provider tfaddr.Provider, want Freshness) (registry.VersionList, error) {
	return follow(ctx, v, provider.Hostname, func(v hostView) (registry.VersionList, error) {
		key, needed := memoKey{via: v.Via, provider: provider}, want.Need != versions.Unspecified
		known, ok := v.offeredLists.Get(key)
		if ok && !want.Refresh && (needed && known.list.Has(want.Need) || !needed && v.store.Now().Before(known.until)) {
			return known.list, nil
		}
		offered, err := v.offerVersions(ctx, provider, want)
		if err == nil {
			v.offeredLists.Add(key, offered)
		}
		return offered.list, err
	})
}

func (v hostView) offerVersions(ctx context.Context, provider tfaddr.Provider, want Freshness) (offeredList, error) {
	folder := func(via string) string { return layout.ProviderFolder(via, provider) }
	needed := want.Need != versions.Unspecified
	if needed && !want.Refresh {
		// A locked version that is known here costs no request.
		var list registry.VersionList
		if !v.sources.Offline {
			list = v.lists.Stored(ctx, v.store.Near, layout.VersionList(folder(v.Via))).Reply
		}
		cached, _ := v.cachedPackages(ctx, v.store.Near, folder)
		if list := list.With(cached); list.Has(want.Need) {
			return offeredList{list: list}, nil
		}
	}
	if v.sources.Offline {
		return v.offerOffline(ctx, provider, folder, want.Need)
	}

	listed, err := v.sourceList(ctx, provider, want)
	if err != nil && !source.MayStandIn(ctx, err) {
		return offeredList{}, err
	}
	from := v.store.Reader
	if err == nil && (!needed || listed.Reply.Has(want.Need)) {
		from = v.store.Glance
	} else if !needed {
		from = v.readerFor(ctx, folder)
	}
	cached, search := v.cachedPackages(ctx, from, folder)
	if errors.Is(err, registry.ErrNotFound) {
		listed = source.Document[registry.VersionList]{}
	} else if err != nil {
		standIns, _, standInErr := v.standIns(ctx, from, folder)
		cached, search = append(cached, packagesOf(standIns)...), store.FirstFailure(search, standInErr)
	}
	list := listed.Reply.With(cached)
	// A list that lacks what is wanted would turn a failure into "not found".
	lacking := !listed.Exists() && len(cached) == 0 || needed && !list.Has(want.Need)
	switch {
	case store.DiskFailure(search) != nil, lacking && err == nil && search != nil:
		return offeredList{}, search
	case err == nil && search != nil: // the store has warned of it
		return offeredList{list: list}, nil
	case err == nil:
		return offeredList{list, listed.Fetched.Add(source.FreshFor)}, nil
	case lacking:
		return offeredList{}, source.UnlessStored(err, search)
	}
	v.store.Log.WarnOnce(provider.Hostname.String(), "the source gave no version list; using what is cached", zap.Stringer("provider", provider), zap.Error(err))
	return offeredList{list: list}, nil
}

func (v hostView) offerOffline(ctx context.Context, provider tfaddr.Provider, folder folderOf, need versions.Version) (offeredList, error) {
	from := v.store.Reader
	if need == versions.Unspecified {
		from = v.readerFor(ctx, folder)
	}
	cached, err := v.cachedPackages(ctx, from, folder)
	standIns, lastResorts, standInErr := v.standIns(ctx, from, folder)
	cached, err = append(cached, packagesOf(standIns)...), store.FirstFailure(err, standInErr)
	for _, a := range lastResorts {
		if a.Package.Version == need {
			cached = append(cached, a.Package)
		}
	}
	if len(cached) == 0 {
		cached = packagesOf(lastResorts)
	}
	offered := offeredList{list: registry.NewVersionList(cached)}
	if len(cached) == 0 || store.DiskFailure(err) != nil || err != nil && need != versions.Unspecified && !offered.list.Has(need) {
		return offeredList{}, source.NotCached(provider.String(), err)
	}
	if need != versions.Unspecified {
		return offered, nil // it may hold a last resort, which is not for other callers
	}
	v.sources.WarnOfPartialList(provider.String(), err)
	if err == nil {
		offered.until = v.store.Now().Add(offlineListLife)
	}
	return offered, nil
}

// sourceList returns the source's own list. With an error, it is the stale one, if any.
func (v hostView) sourceList(ctx context.Context, provider tfaddr.Provider, want Freshness) (source.Document[registry.VersionList], error) {
	key := layout.VersionList(layout.ProviderFolder(v.Via, provider))
	known := v.lists.Stored(ctx, v.store.Reader, key)
	needed := want.Need != versions.Unspecified
	willDo := known.Exists() && (!needed || known.Reply.Has(want.Need))
	if willDo && !want.Refresh && (needed || v.sources.Fresh(known.Fetched)) {
		return known, nil
	}
	return v.lists.Renew(ctx, key, known, willDo, func(ctx context.Context) (registry.VersionList, error) {
		return source.Ask(ctx, v.Route, func(services registry.Services) (registry.VersionList, error) {
			return v.Source.Versions(registry.WithFreshness(ctx, want.Refresh, want.Need), services, provider)
		})
	})
}

// CachedPlatforms lists those for which a version can be installed with no source. It
// does without a bucket that fails.
func (v *View) CachedPlatforms(ctx context.Context, provider tfaddr.Provider, version versions.Version) (platforms []registry.Platform, _ error) {
	host, folder := v.at(ctx, provider.Hostname), func(via string) string { return layout.VersionFolder(via, provider, version) }
	from := host.readerFor(ctx, folder)
	cached, err := host.cachedPackages(ctx, from, folder)
	standIns, lastResorts, standInErr := host.standIns(ctx, from, folder)
	for _, pkg := range append(cached, packagesOf(append(standIns, lastResorts...))...) {
		if !slices.Contains(platforms, pkg.Platform) {
			platforms = append(platforms, pkg.Platform)
		}
	}
	return platforms, store.DiskFailure(store.FirstFailure(err, standInErr))
}

// folderOf gives the same provider's, version's or package's folder for any via.
type folderOf func(via string) string

func packageFolder(pkg registry.Package) folderOf {
	return func(via string) string { return layout.Archive{Via: via, Package: pkg}.Folder() }
}

// cachedPackages lists the view's own and the imported ones. With an error, it returns what could be seen.
func (v hostView) cachedPackages(ctx context.Context, from store.Reader, folder folderOf) ([]registry.Package, error) {
	own, ownErr := v.installable(ctx, from, folder(v.Via))
	imported, importedErr := v.installable(ctx, from, folder(layout.ViaImport))
	return packagesOf(append(own, imported...)), store.FirstFailure(ownErr, importedErr)
}

func packagesOf(archives []*store.Archive) (packages []registry.Package) {
	for _, a := range archives {
		packages = append(packages, a.Package)
	}
	return packages
}
