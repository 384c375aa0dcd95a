package cache

import (
	"context"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/trees"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/registry"
)

// Providers is what a process keeps in memory about providers, for all sources.
type Providers struct {
	store   *store.Store
	sources *source.Sources
	trees   *trees.Trees

	lists *source.Documents[registry.VersionList]
	// These depend on which archives are stored. See [Providers.Forget].
	offeredLists   *lru.Cache[memoKey, offeredList]
	chosenEvidence *lru.Cache[memoKey, chosenEvidence]

	choosing, asking flight.Group[string, registry.Evidence]
	fetching         flight.Group[string, layout.Archive]
	unpacking        flight.Group[string, unpacked]
}

type memoKey struct {
	via      string
	provider tfaddr.Provider
	question string
}

func newProviders(s *store.Store, sources *source.Sources, t *trees.Trees) *Providers {
	const memoSize = 2048 // only a size of zero fails
	p := &Providers{store: s, sources: sources, trees: t, lists: source.NewDocuments[registry.VersionList](sources)}
	p.offeredLists, _ = lru.New[memoKey, offeredList](memoSize)
	p.chosenEvidence, _ = lru.New[memoKey, chosenEvidence](memoSize)
	return p
}

// Forget must be called after one of a provider's archives is added or removed.
func (p *Providers) Forget(provider tfaddr.Provider) {
	for _, key := range append(p.offeredLists.Keys(), p.chosenEvidence.Keys()...) {
		if key.provider == provider {
			p.offeredLists.Remove(key)
			p.chosenEvidence.Remove(key)
		}
	}
}

// Installable reports whether an archive's files are at hand: as the zip, or as a
// tree that outlived it.
func (p *Providers) Installable(a *store.Archive) bool {
	return a.HasZip() || a.HasTreeHash && p.trees.Exists(a.Digest)
}

// installable lists such archives below a folder. With an error, it returns what could be seen.
func (p *Providers) installable(ctx context.Context, from store.Reader, folder string) ([]*store.Archive, error) {
	archives, err := from.Archives(ctx, folder)
	return slices.DeleteFunc(archives, func(a *store.Archive) bool { return !p.Installable(a) }), err
}

// Holds reports whether this very archive is installable. An error says that it cannot tell.
func (p *Providers) Holds(ctx context.Context, from store.Reader, id layout.Archive) (bool, error) {
	archives, err := p.installable(ctx, from, id.Folder())
	if slices.ContainsFunc(archives, func(a *store.Archive) bool { return a.Archive == id }) {
		return true, nil
	}
	return false, err
}

// View is the cache in front of one source. What the source cannot give, it takes
// from what was imported, so any View may yield [registry.Evidence.Mirrored].
type View struct {
	// Modules is the same for the source's registry modules.
	Modules modules.Registry

	providers *Providers
	source    source.Source
}

// From returns the cache in front of a source. It is cheap: all state is the cache's.
func (c *Cache) From(from source.Source) *View { return &View{c.Modules.From(from), c.Providers, from} }

// Via names the place that the view fetches one of a host's services from.
func (v *View) Via(ctx context.Context, host svchost.Hostname, service string) string {
	return v.providers.sources.Route(ctx, v.source, host, service).Via
}

// Services is [source.Route.KnownServices].
func (v *View) Services(ctx context.Context, host svchost.Hostname) (registry.Services, error) {
	return v.at(ctx, host).KnownServices(ctx)
}

// hostView is a View of one host, whose via is therefore known.
type hostView struct {
	*Providers
	source.Route
}

func (v *View) at(ctx context.Context, host svchost.Hostname) hostView {
	return hostView{v.providers, v.providers.sources.Route(ctx, v.source, host, registry.ProvidersService)}
}

// follow is [source.Follow] for a host's providers.
func follow[T any](ctx context.Context, v *View, host svchost.Hostname, do func(hostView) (T, error)) (T, error) {
	return source.Follow(ctx, v.providers.sources, v.source, host, registry.ProvidersService, func(route source.Route) (T, error) {
		return do(hostView{v.providers, route})
	})
}

// readerFor returns the reader with which to look for all that is below a folder. If
// the disk has something there, the work can go on without the bucket, which then
// gets only a glance.
func (v hostView) readerFor(ctx context.Context, folder folderOf) store.Reader {
	if v.store.Bucket != nil {
		if cached, _ := v.cachedPackages(ctx, v.store.Near, folder); len(cached) > 0 {
			return v.store.Glance
		}
	}
	return v.store.Reader
}

// standIns lists archives of other vias that the view may use only when its source
// gives no answer. This matters only where a host block is or was involved.
//
// standIns probably came from the view's own redirect: they are imports that say so,
// or what earlier releases stored as the origin's without saying where it came from.
// lastResorts were imported from another redirect. They count only offline, because
// the inside of an air gap seldom has the host blocks of the outside.
func (v hostView) standIns(ctx context.Context, from store.Reader, folder folderOf) (standIns, lastResorts []*store.Archive, failure error) {
	for _, via := range v.standInVias() {
		archives, listErr := v.installable(ctx, from, folder(via))
		failure = store.FirstFailure(failure, listErr)
		for _, a := range archives {
			standsIn, err := v.isStandIn(ctx, from, a.Archive)
			failure = store.FirstFailure(failure, err)
			if standsIn {
				standIns = append(standIns, a)
			} else if v.isLastResort(a.Archive) {
				lastResorts = append(lastResorts, a)
			}
		}
	}
	return standIns, lastResorts, failure
}

func (v hostView) standInVias() []string {
	switch {
	case registry.IsRedirect(v.Via):
		return []string{layout.ViaRedirectedImport, layout.ViaOrigin}
	case v.sources.Offline:
		return []string{layout.ViaRedirectedImport}
	}
	return nil
}

func (v hostView) isStandIn(ctx context.Context, from store.Reader, a layout.Archive) (bool, error) {
	// The signature is checked when the archive is chosen.
	record, err := store.Load(ctx, from, a.Key(layout.Evidence), func(e store.Evidence) bool { return e.Digest == a.Digest })
	return err == nil && (record.Via == v.Via || record.Via == "" && a.Via == layout.ViaOrigin), store.Failure(err)
}

func (v hostView) isLastResort(a layout.Archive) bool {
	return v.sources.Offline && a.Via == layout.ViaRedirectedImport
}

// bestStandIn returns the one that suits a choice best, or nil.
func (v hostView) bestStandIn(ctx context.Context, pkg registry.Package, choice Choice) (*ratedArchive, error) {
	archives, lastResorts, listErr := v.standIns(ctx, v.store.Reader, packageFolder(pkg))
	if len(archives) == 0 && len(lastResorts) > 0 {
		archives = lastResorts
		v.sources.WarnOfLastResort(pkg.String())
	}
	rated, readErr := v.rate(ctx, v.store.Reader, archives, choice)
	return best(rated), store.FirstFailure(listErr, readErr)
}
