package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// ErrBeyondRepair is in the chain of an error when nothing has a good copy of what
// was damaged, which has therefore been removed.
var ErrBeyondRepair = errors.New("it was removed")

// Sources lists the places that a provider can be fetched from again.
type Sources func(tfaddr.Provider) ([]source.Source, error)

// repairer mends the damage of one audit.
type repairer struct {
	*cache.Cache
	sourcesOf Sources
	// onDisk lists the disk once, when a tree first needs its archive.
	onDisk func() ([]*store.Archive, error)
}

// Repair mends what [Verify] found, and returns an error or nil for each damage. It
// takes the nearest good copy: the disk's, the bucket's, then the source's. Nothing
// is removed because of an outage, so a later try can work.
func Repair(ctx context.Context, c *cache.Cache, damage []Damage, sources Sources) []error {
	r := repairer{c, sources, sync.OnceValues(func() ([]*store.Archive, error) { return c.Store.Near.Archives(ctx, layout.Providers) })}
	byArchive := map[layout.Archive][]Damage{}
	for _, d := range damage {
		byArchive[d.archive] = append(byArchive[d.archive], d)
	}
	results, done := make([]error, len(damage)), map[layout.Archive]error{}
	for i, d := range damage {
		switch {
		case ctx.Err() != nil:
			results[i] = ctx.Err()
		case d.Client != layout.ClientArchive{}:
			results[i] = r.repairClient(ctx, d)
		case d.tree:
			results[i] = r.repairTree(ctx, d.archive.Digest)
		case len(d.Modules) > 0:
			results[i] = r.repairModule(ctx, d)
		case d.archive == layout.Archive{}:
			results[i] = d.tier.Delete(ctx, d.key) // it is made again when next needed
		default:
			if _, tried := done[d.archive]; !tried {
				done[d.archive] = r.repairArchive(ctx, d.archive, byArchive[d.archive])
			}
			results[i] = done[d.archive]
		}
	}
	return results
}

func (r repairer) repairArchive(ctx context.Context, id layout.Archive, damage []Damage) error {
	release := r.Store.Locks.Hold(ctx, id.Digest)
	defer release()
	defer r.Providers.Forget(id.Package.Provider)
	hasFiles, err := r.Providers.Holds(ctx, r.Store.Reader, id)
	if err != nil {
		return err
	}
	zipDamaged := false
	var inBucket []string
	for _, d := range damage {
		zipDamaged = zipDamaged || d.key == id.Key(layout.Zip)
		if isBucket(r.Cache, d.tier) {
			inBucket = append(inBucket, d.key)
		}
		// A hash follows from the zip, and records with no files vouch for nothing.
		if d.key == id.Key(layout.TreeHash) || !hasFiles {
			if err := d.tier.Delete(ctx, d.key); err != nil {
				return err
			}
		}
	}
	if !hasFiles {
		return nil
	}
	_, err = r.Store.Evidence(ctx, id)
	err = r.fetchIfMissing(ctx, id, layout.Evidence, err)
	lost := []layout.Kind{layout.Zip, layout.TreeHash, layout.Evidence}
	if err == nil && zipDamaged {
		err, lost = r.restoreZip(ctx, id), lost[:1]
	}
	if errors.Is(err, ErrBeyondRepair) {
		for _, tier := range r.Store.Tiers() {
			for _, kind := range lost {
				err = errors.Join(err, tier.Delete(ctx, id.Key(kind)))
			}
		}
	}
	if tree, unpacked := r.Trees.Describe(ctx, id.Digest); err == nil && unpacked {
		err = r.Store.SaveTreeHash(ctx, id, tree.Hash, tree.ArchiveSize)
	}
	if err != nil {
		return err
	}
	return r.Store.UploadNow(ctx, inBucket...)
}

// restoreBlob returns nil if the disk or the bucket had a good copy, which is now on
// the disk. A damaged one stays until it is replaced.
func (r repairer) restoreBlob(ctx context.Context, key string, want registry.Digest) error {
	if got, _, err := hashBlob(ctx, r.Store.Disk, key); err == nil && got == want {
		return nil
	}
	return r.Store.Pull(ctx, key, key)
}

func (r repairer) restoreZip(ctx context.Context, id layout.Archive) error {
	return r.fetchIfMissing(ctx, id, layout.Zip, r.restoreBlob(ctx, id.Key(layout.Zip), id.Digest))
}

// fetchIfMissing takes the result of a search in the store. After a miss, it fetches
// the file from where the archive came from, and tells a failure that may pass from
// one that will not.
func (r repairer) fetchIfMissing(ctx context.Context, id layout.Archive, kind layout.Kind, search error) error {
	switch {
	case search == nil, store.Failure(search) != nil: // the store may have a good copy
		return search
	case id.Via == layout.ViaImport, id.Via == layout.ViaRedirectedImport:
		return remedy.Add(ErrBeyondRepair, "import it again")
	case r.Offline():
		return remedy.Add(errors.New("it must be fetched again"), "repair it without --offline")
	}
	route, err := r.route(ctx, id.Via, id.Package.Provider, registry.ProvidersService)
	if errors.Is(err, errNoRoute) {
		return fmt.Errorf("%w, since the CLI config does not lead to the place that it came from; it is fetched again when needed", ErrBeyondRepair)
	}
	if err == nil {
		err = r.Providers.FetchAgain(ctx, route, id, kind)
	}
	if errors.Is(err, cache.ErrRepublished) || errors.Is(err, registry.ErrNotFound) {
		return fmt.Errorf("%w, and cannot be fetched again: %w", ErrBeyondRepair, err)
	}
	return err
}

var errNoRoute = fmt.Errorf("%w: its registry is not among the sources", errors.ErrUnsupported)

// route finds the source that leads to a via.
func (r repairer) route(ctx context.Context, via string, provider tfaddr.Provider, service string) (source.Route, error) {
	sources, err := r.sourcesOf(provider)
	for _, from := range sources {
		if route := r.Sources.Route(ctx, from, provider.Hostname, service); route.Via == via {
			return route, nil
		}
	}
	return source.Route{}, cmp.Or(err, errNoRoute)
}

func (r repairer) repairTree(ctx context.Context, digest registry.Digest) error {
	release := r.Store.Locks.Hold(ctx, digest)
	defer release()
	failure := fmt.Errorf("%w, since no archive of it is stored; it is unpacked again when needed", ErrBeyondRepair)
	archives, _ := r.onDisk()
	for _, a := range archives {
		if a.Digest != digest {
			continue
		}
		failure = r.restoreZip(ctx, a.Archive)
		if failure == nil {
			return r.unpackAgain(ctx, a.Archive)
		}
	}
	if errors.Is(failure, ErrBeyondRepair) {
		return errors.Join(failure, r.Trees.Remove(ctx, digest))
	}
	return failure
}

func (r repairer) unpackAgain(ctx context.Context, id layout.Archive) error {
	tree, err := r.Trees.Rebuild(ctx, func() (*os.File, registry.Digest, error) {
		archive, _, err := r.Store.OpenBlob(id.Key(layout.Zip))
		return archive, id.Digest, err
	})
	if err != nil {
		return err
	}
	return r.Store.SaveTreeHash(ctx, id, tree.Hash, tree.ArchiveSize)
}

// repairModule mends a damaged archive. A branch that has moved since gives other
// bytes, which take its place.
func (r repairer) repairModule(ctx context.Context, d Damage) error {
	want := d.Modules[0].Digest
	release := r.Store.Locks.Hold(ctx, want)
	defer release()
	switch err := r.restoreBlob(ctx, d.key, want); {
	case err == nil:
		return r.Store.UploadNow(ctx, d.key)
	case store.Failure(err) != nil: // the bucket may have a good copy
		return err
	case r.Offline():
		return remedy.Add(errors.New("it must be fetched again"), "repair it without --offline, or import it again")
	}
	var lost error
	for _, old := range d.Modules {
		m, err := r.Modules.FetchAgain(ctx, old, func(module tfaddr.ModulePackage) (source.Route, error) {
			onItsHost := tfaddr.Provider{Hostname: module.Host, Namespace: module.Namespace, Type: module.Name}
			return r.route(ctx, cmp.Or(old.Via, layout.ViaOrigin), onItsHost, registry.ModulesService)
		})
		if errors.Is(err, registry.ErrNotFound) || errors.Is(err, errors.ErrUnsupported) {
			lost = fmt.Errorf("%w, and is fetched again when needed: %w", ErrBeyondRepair, err)
			continue
		}
		if err == nil {
			err = r.Store.UploadNow(ctx, m.ArchiveKey(), m.Key())
		}
		if err != nil || m.Digest == want {
			return err
		}
	}
	return errors.Join(lost, d.tier.Delete(ctx, d.key))
}
