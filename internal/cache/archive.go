package cache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/registry"
)

// Archive opens a package's verified archive, fetching it if need be. The caller
// closes the file. If ctx ends, the fetch goes on for whoever asks next.
func (v *View) Archive(ctx context.Context, evidence registry.Evidence) (*os.File, error) {
	archive, err := v.archive(ctx, evidence)
	if err != nil {
		return nil, err
	}
	v.cache.counters.served(archive.downloaded, archive.size)
	return archive.file, nil
}

// ArchivePart is [View.Archive] for a caller that wants only its size, or a later
// part of a transfer that has been counted. It is never a hit.
func (v *View) ArchivePart(ctx context.Context, evidence registry.Evidence) (*os.File, error) {
	archive, err := v.archive(ctx, evidence)
	if archive.downloaded {
		v.cache.counters.served(true, archive.size)
	}
	return archive.file, err
}

// openArchive is a published archive, open.
type openArchive struct {
	slot
	file       *os.File
	size       int64
	downloaded bool // from the source, at this caller's request
}

func (v *View) archive(ctx context.Context, evidence registry.Evidence) (openArchive, error) {
	return routed(ctx, v, evidence.Package.Provider.Hostname, registry.ProvidersService, func(v *View) (openArchive, error) {
		return v.openOrFetch(ctx, evidence)
	})
}

func (v *View) openOrFetch(ctx context.Context, evidence registry.Evidence) (openArchive, error) {
	c := v.cache
	if archive, ok := c.openFirst(v.slots(ctx, evidence, diskOnly)...); ok {
		return archive, nil
	}
	if evidence.Digest != (registry.Digest{}) {
		defer c.grew(0) // what the hold kept from eviction may go after it
		defer c.hold(ctx, evidence.Digest)()
	}
	// Only a forced prune, or one that came before the digest was known, can take
	// the archive between its flight and its opening.
	for range 3 {
		downloaded := false
		f, _ := c.fetching.join(c, v.flightName(evidence), func(ctx context.Context) (s slot, err error) {
			s, downloaded, err = v.obtain(ctx, evidence)
			return s, err
		})
		s, err := f.wait(ctx)
		if err != nil {
			return openArchive{}, err
		}
		if archive, ok := c.openFirst(s); ok {
			archive.downloaded = downloaded
			return archive, nil
		}
	}
	return openArchive{}, fmt.Errorf("%s keeps being removed from the cache folder %s; stop whatever is clearing it", evidence.Package, c.dir)
}

func (c *Cache) openFirst(slots ...slot) (openArchive, bool) {
	for _, s := range slots {
		if file, info := c.openBlob(s.key(archiveSuffix)); file != nil {
			c.touch(s.keys()...)
			return openArchive{slot: s, file: file, size: info.Size()}, true
		}
	}
	return openArchive{}, false
}

// slots lists where the archive that evidence describes may be. An imported one
// with the right digest is as good as the source's own.
func (v *View) slots(ctx context.Context, evidence registry.Evidence, far reach) (slots []slot) {
	if evidence.Digest != (registry.Digest{}) {
		for _, via := range v.vias() {
			slots = append(slots, slot{via, evidence.Package, evidence.Digest})
		}
		redirected := registry.IsRedirect(v.via)
		if s := (slot{ViaOrigin, evidence.Package, evidence.Digest}); redirected && v.standsIn(ctx, s, far) {
			slots = append(slots, s)
		}
		if s := (slot{ViaRedirectedImport, evidence.Package, evidence.Digest}); v.cache.offline || redirected && v.standsIn(ctx, s, far) {
			slots = append(slots, s)
		}
		return slots
	}
	for _, stored := range v.cache.candidates(ctx, v.via, evidence.Package, Choice{}, far) {
		if stored.held && sameArchive(evidence, stored.evidence) {
			slots = append(slots, stored.slot)
		}
	}
	return slots
}

// flightName is the same for all who want the archive that evidence describes.
func (v *View) flightName(evidence registry.Evidence) string {
	if evidence.Digest == (registry.Digest{}) {
		return packageFolder(v.via, evidence.Package) + fmt.Sprint(evidence.MirrorHashes)
	}
	return slot{v.via, evidence.Package, evidence.Digest}.key(archiveSuffix)
}

// obtain gets the archive onto the disk, from the nearest place that has it.
func (v *View) obtain(ctx context.Context, evidence registry.Evidence) (found slot, downloaded bool, err error) {
	c, name := v.cache, v.flightName(evidence)
	if _, err := evidence.Verify(registry.Policy{}); err != nil {
		return slot{}, false, err
	}
	err = c.once(ctx, errand{
		name: name,
		what: evidence.Package,
		look: func(ctx context.Context) bool {
			slots := v.slots(ctx, evidence, bucketAlso)
			i := slices.IndexFunc(slots, func(s slot) bool { return c.hasBlob(s.key(archiveSuffix)) })
			if i < 0 {
				i = slices.IndexFunc(slots, func(s slot) bool { return c.pullArchive(ctx, s, name) })
			}
			if i >= 0 {
				found = slots[i]
			}
			return i >= 0
		},
		fetch: func(ctx context.Context) (keys []string, err error) {
			found, err = v.download(ctx, evidence)
			downloaded = true
			return found.keys(), err
		},
	})
	return found, downloaded, err
}

// pullArchive brings a slot from the bucket to the disk.
func (c *Cache) pullArchive(ctx context.Context, s slot, name string) bool {
	blob, ok := c.pullBlob(ctx, s.key(archiveSuffix), name, s.pkg)
	if !ok {
		return false
	}
	defer blob.discard()
	// Loading them leaves copies on the disk, for when the bucket is down.
	c.loadEvidence(ctx, s, bucketAlso)
	c.loadPin(ctx, s, bucketAlso)
	defer c.forget(s.pkg.Provider)
	return c.publishBlob(s.key(archiveSuffix), blob) == nil
}

// download is the way in from a source: stage, verify, publish.
func (v *View) download(ctx context.Context, evidence registry.Evidence) (slot, error) {
	c, name := v.cache, v.flightName(evidence)
	services, err := v.currentServices(ctx, evidence.Package.Provider.Hostname)
	if err != nil {
		return slot{}, err
	}
	var early *earlyUnpack
	if evidence.Digest == (registry.Digest{}) {
		early = c.startEarly(ctx, name, "")
		defer early.stop()
	}
	c.log.Debug("downloading", zap.Stringer("package", evidence.Package), zap.String("via", v.via))
	blob, err := c.receive(name, evidence.Package, func(sink registry.Sink) error {
		return c.tally(ctx, v.source.Download(ctx, services, evidence, countedSink{sink, &c.counters.bytesIn}))
	})
	var checked checkedArchive
	if err == nil {
		defer blob.discard()
		checked, err = c.checkArchive(ctx, evidence, blob, early)
		err = c.tally(ctx, err)
	}
	if unverified := (*registry.VerifyError)(nil); errors.As(err, &unverified) || errors.Is(err, registry.ErrNotFound) {
		v.doubt(ctx, evidence)
	}
	if err != nil {
		return slot{}, naming(evidence.Package, err)
	}
	c.counters.downloads.Add(1)
	checked.from = v.via
	s, err := c.publishArchive(ctx, v.via, checked)
	return s, naming(evidence.Package, err)
}

// naming makes sure that an error says which package it is about. A source's may already.
func naming(pkg registry.Package, err error) error {
	if err == nil || strings.Contains(err.Error(), pkg.String()) {
		return err
	}
	return fmt.Errorf("fetching %s: %w", pkg, err)
}

// doubt drops evidence that its source did not live up to, so that the next try
// asks again: the version may have been republished. It stays if a tree needs it.
func (v *View) doubt(ctx context.Context, evidence registry.Evidence) {
	c, s := v.cache, slot{v.via, evidence.Package, evidence.Digest}
	needed := func(h *holding) bool { return h.slot == s && c.installable(h) }
	if !slices.ContainsFunc(c.survey(ctx, packageFolder(s.via, s.pkg), diskOnly), needed) {
		c.unsaved(c.disk.Delete(ctx, s.key(evidenceSuffix)))
	}
	c.forget(s.pkg.Provider)
}
