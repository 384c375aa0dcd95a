package cache

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/registry"
)

// ErrBeyondRepair is in the chain of an error when nothing has a sound copy of
// what was damaged, which has therefore been removed.
var ErrBeyondRepair = errors.New("it was removed")

// Sources lists the places that a provider can be fetched from again.
type Sources func(tfaddr.Provider) ([]Source, error)

// repair mends the damage of one audit.
type repair struct {
	cache   *Cache
	sources Sources
	// slots lists the disk once, when a tree first needs its archive.
	slots func() map[registry.Digest][]slot
}

// Repair mends what [Cache.Verify] found, and returns an error or nil for each
// damage. It takes the nearest sound copy: the disk's, the bucket's, then the
// source's. Nothing is removed because of an outage, so a later try can work.
func (c *Cache) Repair(ctx context.Context, damage []Damage, sources Sources) []error {
	r := repair{c, sources, sync.OnceValue(func() map[registry.Digest][]slot {
		slots := map[registry.Digest][]slot{}
		for _, h := range c.survey(ctx, providersFolder, diskOnly) {
			slots[h.digest] = append(slots[h.digest], h.slot)
		}
		return slots
	})}
	bySlot := map[slot][]Damage{}
	for _, d := range damage {
		bySlot[d.slot] = append(bySlot[d.slot], d)
	}
	results, done := make([]error, len(damage)), map[slot]error{}
	for i, d := range damage {
		switch {
		case ctx.Err() != nil:
			results[i] = ctx.Err()
		case d.tree:
			results[i] = r.tree(ctx, d)
		case len(d.Modules) > 0:
			results[i] = r.module(ctx, d)
		case d.slot == slot{}:
			results[i] = d.shelf.Delete(ctx, d.key) // it is made again when next needed
		default:
			if _, tried := done[d.slot]; !tried {
				done[d.slot] = r.slot(ctx, d.slot, bySlot[d.slot])
			}
			results[i] = done[d.slot]
		}
	}
	return results
}

func (r repair) slot(ctx context.Context, s slot, damage []Damage) error {
	c := r.cache
	defer c.hold(ctx, s.digest)()
	defer c.forget(s.pkg.Provider)
	stored := slices.ContainsFunc(c.survey(ctx, packageFolder(s.via, s.pkg), bucketAlso), func(h *holding) bool { return h.slot == s && c.installable(h) })
	archiveDamaged := false
	for _, d := range damage {
		archiveDamaged = archiveDamaged || d.key == s.key(archiveSuffix)
		// A hash follows from the archive, and records with no files vouch for nothing.
		if d.key == s.key(hashSuffix) || !stored {
			if err := d.shelf.Delete(ctx, d.key); err != nil {
				return err
			}
		}
	}
	if !stored {
		return nil
	}
	err := r.evidence(ctx, s)
	lost := []string{archiveSuffix, hashSuffix, evidenceSuffix}
	if err == nil && archiveDamaged {
		err, lost = r.archive(ctx, s), lost[:1]
	}
	if errors.Is(err, ErrBeyondRepair) {
		return errors.Join(err, r.drop(ctx, s, lost))
	} else if err != nil {
		return err
	}
	if contents, unpacked := c.loadManifest(ctx, s.digest); unpacked {
		if err := c.putHash(ctx, s, contents.Hash, contents.ArchiveSize); err != nil {
			return err
		}
	}
	var keys []string
	for _, d := range damage {
		if d.shelf != shelf(c.disk) {
			keys = append(keys, d.key)
		}
	}
	return c.share(ctx, keys...)
}

func (r repair) drop(ctx context.Context, s slot, suffixes []string) (err error) {
	for _, from := range r.cache.shelves() {
		for _, suffix := range suffixes {
			err = errors.Join(err, from.Delete(ctx, s.key(suffix)))
		}
	}
	return err
}

// evidence leaves sound evidence on the disk.
func (r repair) evidence(ctx context.Context, s slot) error {
	c := r.cache
	if _, ok := c.loadEvidence(ctx, s, bucketAlso); ok {
		return nil
	}
	return r.fromSource(ctx, s, func(v *View) error {
		said, err := v.ask(ctx, s.pkg, false)
		if err != nil {
			return err
		}
		if said.Digest == (registry.Digest{}) { // only the archive can tell what a mirror means
			return r.download(ctx, v, s, said)
		}
		if _, err := said.Verify(registry.Policy{}); err != nil {
			return err
		}
		if said.Digest != s.digest {
			return errRepublished
		}
		return putRecord(ctx, c, s.key(evidenceSuffix), EvidenceRecord{said, s.via})
	})
}

// archive leaves a sound archive on the disk. The damaged one stays until it is replaced.
func (r repair) archive(ctx context.Context, s slot) error {
	c, key := r.cache, s.key(archiveSuffix)
	if digest, _, err := hashStored(ctx, c.disk, key); err == nil && digest == s.digest || c.pullArchive(ctx, s, key) {
		return nil
	}
	return r.fromSource(ctx, s, func(v *View) error {
		said, err := v.ask(ctx, s.pkg, false)
		if err != nil {
			return err
		}
		return r.download(ctx, v, s, said)
	})
}

var errRepublished = errors.New("its source now has other bytes")

func (r repair) download(ctx context.Context, v *View, s slot, said registry.Evidence) error {
	if said.Digest != (registry.Digest{}) && said.Digest != s.digest {
		return errRepublished
	}
	got, err := v.download(ctx, said)
	if err == nil && got != s {
		return errRepublished
	}
	return err
}

// fromSource fetches from the source that a slot came from, and tells a failure
// that may pass from one that will not.
func (r repair) fromSource(ctx context.Context, s slot, fetch func(*View) error) error {
	c := r.cache
	if err := c.absent(nil); err != nil {
		return err // the bucket may have a sound copy
	}
	if s.via == ViaImport || s.via == ViaRedirectedImport {
		return fmt.Errorf("%w; import it again", ErrBeyondRepair)
	}
	if c.offline {
		return errors.New("it must be fetched again; repair it without --offline")
	}
	sources, err := r.sources(s.pkg.Provider)
	if err != nil {
		return err
	}
	view := c.viewWith(ctx, sources, s.via, s.pkg.Provider.Hostname, registry.ProvidersService)
	if view == nil {
		return fmt.Errorf("%w, since the CLI config does not lead to the place that it came from; it is fetched again when needed", ErrBeyondRepair)
	}
	if err = fetch(view); errors.Is(err, errRepublished) || errors.Is(err, registry.ErrNotFound) {
		return fmt.Errorf("%w, and cannot be fetched again: %w", ErrBeyondRepair, err)
	}
	return err
}

// viewWith returns the view of the source that has this via, or nil.
func (c *Cache) viewWith(ctx context.Context, sources []Source, via string, host svchost.Hostname, service string) *View {
	for _, source := range sources {
		if view := c.From(source).at(ctx, host, service); view.via == via {
			return view
		}
	}
	return nil
}

// tree unpacks anew before it takes the old tree away, as units still link it.
func (r repair) tree(ctx context.Context, d Damage) error {
	c, digest := r.cache, d.slot.digest
	defer c.hold(ctx, digest)()
	failure := fmt.Errorf("%w, since no archive of it is stored; it is unpacked again when needed", ErrBeyondRepair)
	for _, s := range r.slots()[digest] {
		if failure = r.archive(ctx, s); failure == nil {
			return r.unpack(ctx, s)
		}
	}
	if errors.Is(failure, ErrBeyondRepair) {
		return errors.Join(failure, c.removeTree(ctx, digest))
	}
	return failure
}

func (r repair) unpack(ctx context.Context, s slot) error {
	c := r.cache
	archive, _ := c.openBlob(s.key(archiveSuffix))
	if archive == nil {
		return fmt.Errorf("its archive is %w any more; repair it again", ErrNotCached)
	}
	defer archive.Close()
	work, err := c.work.subfolder()
	if err != nil {
		return c.diskError(err)
	}
	defer removeAll(work) //nolint:errcheck // Close removes the whole workspace
	defer c.lock(ctx, c.manifestKey(s.digest))()
	staging := filepath.Join(work, "tree")
	contents, err := c.unpack(ctx, archive, staging, nil)
	if err != nil {
		return err
	}
	if err := c.takeAway(c.treeDir(s.digest)); err != nil {
		return c.diskError(err)
	}
	if err := c.publishTree(ctx, s.digest, contents, staging); err != nil {
		return err
	}
	return c.putHash(ctx, s, contents.Hash, contents.ArchiveSize)
}
