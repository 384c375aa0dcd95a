// Package clients caches the releases of OpenTofu and Terraform: it chooses the one
// that a unit wants, fetches it once, and unpacks it. A release's signature is checked
// whenever its evidence is read, so nothing rests on trust in the place that it came from.
package clients

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/trees"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// Cache is the clients' part of a cache.
type Cache struct {
	// Keys may be set by a test, before the first call.
	Keys clientrelease.Keys

	store   *store.Store
	sources *source.Sources
	trees   *trees.Trees
	lists   *source.Documents[[]clientrelease.Archive]
	// verified has the digests of the evidence that has passed in this process.
	verified  *lru.Cache[registry.Digest, struct{}]
	asking    flight.Group[string, clientrelease.Evidence]
	fetching  flight.Group[string, layout.ClientArchive]
	unpacking flight.Group[string, Program]
}

// New keeps clients in a store.
func New(s *store.Store, sources *source.Sources, t *trees.Trees) *Cache {
	verified, _ := lru.New[registry.Digest, struct{}](1024) // only a size of zero fails
	return &Cache{store: s, sources: sources, trees: t, lists: source.NewDocuments[[]clientrelease.Archive](sources), verified: verified}
}

// Verify is [clientrelease.Keys.Verify], done once for the same evidence.
func (c *Cache) Verify(r clientrelease.Release, evidence clientrelease.Evidence) error {
	id := registry.Digest(sha256.Sum256(fmt.Appendf(nil, "%s %x %x", r, evidence.Sums, evidence.Signature)))
	if c.verified.Contains(id) {
		return nil
	}
	if err := c.Keys.Verify(r, evidence); err != nil {
		return err
	}
	c.verified.Add(id, struct{}{})
	return nil
}

// StoredEvidence reads a release's evidence. Any that does not hold is a miss.
func (c *Cache) StoredEvidence(ctx context.Context, from store.Reader, r clientrelease.Release) (clientrelease.Evidence, error) {
	return store.Load(ctx, from, layout.ClientEvidence(r), func(e clientrelease.Evidence) bool { return c.Verify(r, e) == nil })
}

// Evidence returns a release's verified evidence, fetching it if need be.
func (c *Cache) Evidence(ctx context.Context, from clientrelease.Source, r clientrelease.Release) (clientrelease.Evidence, error) {
	evidence, search := c.StoredEvidence(ctx, c.store.Reader, r)
	switch {
	case search == nil:
		return evidence, nil
	case c.sources.Offline:
		return evidence, source.NotCached(r.String(), search)
	}
	evidence, err := c.fetchEvidence(ctx, from, r)
	return evidence, source.UnlessStored(err, search)
}

func (c *Cache) fetchEvidence(ctx context.Context, from clientrelease.Source, r clientrelease.Release) (clientrelease.Evidence, error) {
	key := layout.ClientEvidence(r)
	call, _ := source.Start(c.sources, &c.asking, key, func(ctx context.Context) (clientrelease.Evidence, error) {
		evidence, err := clientrelease.FetchEvidence(ctx, from, r)
		if err == nil {
			err = c.Verify(r, evidence)
		}
		if err != nil {
			return clientrelease.Evidence{}, c.sources.CountFailure(ctx, err)
		}
		return evidence, store.Save(ctx, c.store, key, evidence)
	})
	return call.Wait(ctx)
}

// identify finds an archive's digest in its release's evidence.
func identify(a clientrelease.Archive, evidence clientrelease.Evidence) (layout.ClientArchive, error) {
	digest, listed := evidence.Digests(a.Release)[a]
	if !listed {
		return layout.ClientArchive{}, fmt.Errorf("%s %w: its maker has published no %s", a, registry.ErrNotFound, a.Name())
	}
	return layout.ClientArchive{Archive: a, Digest: digest}, nil
}

// Opened is a verified archive, open for reading. Its caller closes it.
type Opened struct {
	layout.ClientArchive
	*os.File
	Size int64
}

// Open opens an archive, fetching it if need be. If ctx ends, the fetch goes on
// for whoever asks next.
func (c *Cache) Open(ctx context.Context, from clientrelease.Source, a clientrelease.Archive) (Opened, error) {
	evidence, err := c.Evidence(ctx, from, a.Release)
	if err != nil {
		return Opened{}, err
	}
	id, err := identify(a, evidence)
	if err != nil {
		return Opened{}, err
	}
	defer c.store.EvictIfOver(0) // what the hold kept from eviction may go after it
	release := c.store.Locks.Hold(ctx, id.Digest)
	defer release()
	if opened, err := c.openStored(id); err == nil || store.Failure(err) != nil {
		return opened, err
	}
	call, _ := source.Start(c.sources, &c.fetching, id.Key(), func(ctx context.Context) (layout.ClientArchive, error) {
		return c.fetch(ctx, from, id, evidence)
	})
	fetched, err := call.Wait(ctx)
	if err != nil {
		return Opened{}, err
	}
	opened, err := c.openStored(fetched)
	if err != nil {
		return Opened{}, fmt.Errorf("opening %s after it was fetched: %w", a, err)
	}
	return opened, nil
}

func (c *Cache) openStored(id layout.ClientArchive) (Opened, error) {
	file, info, err := c.store.OpenBlob(id.Key())
	if err != nil {
		return Opened{}, err
	}
	c.store.RecordUse(id.Keys()...)
	return Opened{id, file, info.Size()}, nil
}

// fetch gets an archive onto the disk, from the nearest place that has it.
func (c *Cache) fetch(ctx context.Context, from clientrelease.Source, id layout.ClientArchive, evidence clientrelease.Evidence) (layout.ClientArchive, error) {
	key := id.Key()
	err := c.store.FetchOnce(ctx, store.FetchJob{
		Name: key, Offline: c.sources.Offline,
		Find: func(ctx context.Context) error {
			if _, err := c.store.Find(ctx, key, key); err != nil {
				return source.NotCached(id.Archive.String(), err)
			}
			return nil
		},
		Fetch: func(ctx context.Context) (keys []string, err error) {
			id, err = c.download(ctx, from, id, evidence)
			return id.Keys(), err
		},
	})
	return id, err
}

// download stages an archive from the source, checks it and publishes it.
func (c *Cache) download(ctx context.Context, from clientrelease.Source, id layout.ClientArchive, evidence clientrelease.Evidence) (layout.ClientArchive, error) {
	a := id.Archive
	c.store.Log.Info("downloading " + a.String())
	file, err := c.store.Staging.Receive(id.Key(), registry.Package{}, func(sink registry.Sink) error {
		return c.sources.CountFailure(ctx, clientrelease.Download(ctx, from, a, c.sources.CountBytes(sink)))
	})
	if err != nil {
		return id, err
	}
	defer file.Discard()
	if file.Digest != id.Digest {
		// A maker may sign a release anew, with other bytes.
		evidence, err = c.fetchEvidence(ctx, from, a.Release)
		if err != nil || evidence.Digests(a.Release)[a] != file.Digest {
			c.store.Log.Debug("no newer evidence vouches for the archive", zap.Error(err))
			return id, c.sources.CountFailure(ctx, remedy.Add(errMismatch(a, file.Digest), "it was not kept; try again"))
		}
		id.Digest = file.Digest
	}
	c.sources.CountDownload()
	if err := c.store.Publish(id.Key(), file); err != nil {
		return id, err
	}
	// The evidence was stored first, but the folder may have been deleted or pruned since.
	return id, store.Save(ctx, c.store, layout.ClientEvidence(a.Release), evidence)
}

func errMismatch(a clientrelease.Archive, got registry.Digest) error {
	return fmt.Errorf("%s %w: its archive has checksum %s, which is not the one that its maker signed", a, clientrelease.ErrUnverified, got)
}

// Record is an archive with its evidence, as a bundle carries it.
type Record struct {
	Archive  clientrelease.Archive  `json:"archive"`
	Evidence clientrelease.Evidence `json:"evidence"`
}

// Digest is the one that the record's evidence gives its archive, or zero.
func (r Record) Digest() registry.Digest { return r.Evidence.Digests(r.Archive.Release)[r.Archive] }

// CheckImport checks a staged archive as a download is checked.
func (c *Cache) CheckImport(record Record, file staging.File) error {
	if err := c.Verify(record.Archive.Release, record.Evidence); err != nil {
		return err
	}
	if file.Digest != record.Digest() {
		return errMismatch(record.Archive, file.Digest)
	}
	return nil
}

// Import publishes an archive that has passed [Cache.CheckImport], and waits until
// other machines can see it.
func (c *Cache) Import(ctx context.Context, record Record, file staging.File) error {
	id := layout.ClientArchive{Archive: record.Archive, Digest: file.Digest}
	release := c.store.Locks.Hold(ctx, id.Digest)
	defer release()
	if err := errors.Join(ctx.Err(), store.Save(ctx, c.store, layout.ClientEvidence(id.Archive.Release), record.Evidence)); err != nil {
		return err
	}
	if err := c.store.Publish(id.Key(), file); err != nil {
		return err
	}
	return c.store.UploadNow(ctx, id.Keys()...)
}
