// Package cache decides which bytes to serve for a provider, and fetches each
// package once. [Cache] also puts together the parts below this package.
//
// Goroutines share a flight, processes a lock file and replicas a lease. These only
// save work: everything is staged under a unique name, checked, and renamed into
// place. docs/storage-format.md describes what is stored.
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/cache/clients"
	"github.com/tfcache/tfcache/internal/cache/evict"
	"github.com/tfcache/tfcache/internal/cache/health"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/throttle"
	"github.com/tfcache/tfcache/internal/cache/trees"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Options says where a cache is and how it behaves.
type Options struct {
	Dir string
	// Offline forbids requests to any source. The bucket is still used.
	Offline bool
	// Bucket, if set, is shared with other machines, and Dir is a cache in front of it.
	Bucket storage.Bucket
	// MaxSize bounds the bytes in Dir, as far as what is in use allows. Zero is no bound.
	// With one, a full disk is cause to evict too.
	MaxSize int64
	// MaxFlights bounds the archives that are fetched at once. Zero is 16.
	MaxFlights int
	Log        *zap.Logger
	// Now dates freshness and last use.
	Now func() time.Time
	// Tests set these, to make the disk fail and to wait longer for the bucket.
	Files          filesys.FS
	BucketPatience store.Patience
}

// Cache is one cache folder, and the bucket behind it if there is one. It is safe
// for concurrent use, and any number of processes may share both.
type Cache struct {
	Store     *store.Store
	Sources   *source.Sources
	Trees     *trees.Trees
	Providers *Providers
	Modules   *modules.Cache
	Clients   *clients.Cache
	Health    *health.Disk

	limit    *evict.Limit
	tempDir  *staging.Dir // for Scratch, when the cache folder cannot be written to
	shutdown sync.Once
}

// ErrNotCached is in the chain of an error when an offline cache lacks something.
var ErrNotCached = source.ErrNotCached

// OfflineAdvice ends a message that says what the cache lacks.
const OfflineAdvice = source.OfflineAdvice

// Tree is a package's unpacked files: what a unit links to.
type Tree = trees.Tree

// Open makes or opens a cache, and clears away what killed processes left in it.
// A cache that holds something opens even if it cannot be written to.
func Open(ctx context.Context, options Options) (*Cache, error) {
	if options.Dir == "" {
		return nil, remedy.Add(errors.New("no cache folder is set"), "name one with --cache-dir")
	}
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, fmt.Errorf("finding the cache folder %s: %w", options.Dir, err)
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	log := throttle.NewLog(cmp.Or(options.Log, zap.NewNop()))
	c := &Cache{Health: &health.Disk{Log: log}, limit: &evict.Limit{Max: options.MaxSize}, tempDir: staging.NewDir(filesys.FS{}, os.TempDir(), dir)}
	files := options.Files.Inside(c.limit.MakeRoomWhenFull).Inside(c.Health.Watch)
	stagingDir := staging.NewDir(files, filepath.Join(dir, layout.Staging), dir)
	c.Store = store.New(store.Options{
		Disk: storage.NewDisk(dir, stagingDir.Path).Through(files), Files: files, Staging: stagingDir, Locks: staging.NewLocks(files, dir, log.Logger),
		Bucket: options.Bucket, Patience: options.BucketPatience,
		MaxFetches: cmp.Or(max(options.MaxFlights, 0), 16), EvictIfOver: c.limit.EvictIfOver, Log: log, Now: options.Now,
	})
	c.Sources, c.Trees = source.New(c.Store, options.Offline), trees.New(c.Store)
	c.Providers, c.Modules = newProviders(c.Store, c.Sources, c.Trees), modules.New(c.Store, c.Sources)
	c.Clients = clients.New(c.Store, c.Sources, c.Trees)
	c.limit.Store, c.limit.Trees, c.limit.Tasks, c.limit.Removed = c.Store, c.Trees, c.Sources.Tasks, c.Providers.Forget
	c.Health.Store, c.Health.ReadOnly = c.Store, options.Offline && options.Bucket == nil
	if err := c.start(ctx); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cache) start(ctx context.Context) error {
	warm := c.holdsSomething()
	marked, err := c.Store.CheckFormat(ctx, warm)
	if err != nil {
		return err
	}
	// Sweeping comes first, since it may be what makes room on a full disk.
	c.Store.Staging.Sweep()
	_, err = c.Store.Staging.Path()
	err = c.Store.Staging.Explain(err)
	if err == nil && !marked {
		err = c.Store.MarkFormat(ctx)
	}
	if err != nil {
		if !warm {
			return err
		}
		c.Health.ReadOnly = c.Health.ReadOnly || filesys.Unwritable(err)
		c.Store.Log.Warn("only what is already cached can be used", zap.Error(err))
	}
	c.Store.ResumeUploads(ctx)
	c.limit.EvictIfOver(0)
	return nil
}

func (c *Cache) holdsSomething() bool {
	return slices.ContainsFunc([]string{layout.Providers, layout.Modules, layout.Clients}, func(folder string) bool {
		_, err := c.Store.Files.Stat(c.Store.Disk.Path(folder))
		return err == nil
	})
}

// Close ends the fetches, gives pending uploads a last try, and lets go of the
// trees and scratch folders.
func (c *Cache) Close() error {
	c.shutdown.Do(func() {
		c.Sources.Tasks.Stop()
		c.Store.Close()
		c.limit.Close()
		c.Store.Locks.Close()
		// The work is done, and a later Open removes what is left.
		if err := errors.Join(c.Store.Staging.Close(), c.tempDir.Close()); err != nil {
			c.Store.Log.Warn("some temporary files could not be removed", zap.Error(err))
		}
	})
	return nil
}

// Dir is the cache folder, as an absolute path.
func (c *Cache) Dir() string { return c.Store.Disk.Path("") }

// Offline reports whether requests to sources are forbidden.
func (c *Cache) Offline() bool { return c.Sources.Offline }

// TreeOf is [trees.Trees.Use].
func (c *Cache) TreeOf(digest registry.Digest) (Tree, bool) {
	tree, err := c.Trees.Use(c.Sources.Tasks.Context(), digest)
	return tree, err == nil
}

// Linked is [trees.Trees.RecordLink].
func (c *Cache) Linked(tree Tree, link string) error { return c.Trees.RecordLink(tree, link) }

// Local returns a folder for what belongs to this machine alone, and makes it if it
// can. The name must be none that [layout] uses. Pruning takes what has long been
// unchanged in clients, hints, outputs, runs and stamps.
func (c *Cache) Local(name string) atomicfile.Folder {
	dir := filepath.Join(c.Store.Disk.Path(layout.Local), name)
	_ = c.Store.Files.MkdirAll(dir, 0o700) // whoever writes there meets the error, and knows if it matters
	return atomicfile.Folder{Dir: dir, Staging: c.Store.Staging.Path}
}

// scratchRoom is enough for what an init writes for its client. A full disk may still
// take a new folder, so only a write shows that there is room.
const scratchRoom = 512 << 10

// Scratch makes a folder that only this user can enter: in the cache, or else among
// the system's temporary files. Close removes it, or a later Open does after a kill.
// It goes if the cache is deleted, so ask for one for each piece of work.
func (c *Cache) Scratch() (string, error) {
	err := c.Store.Staging.Probe(scratchRoom)
	if err == nil {
		var dir string
		if dir, err = c.Store.Staging.Subfolder(); err == nil {
			return dir, nil
		}
	}
	c.tempDir.Sweep()
	if dir, tempErr := c.tempDir.Subfolder(); tempErr == nil {
		return dir, nil
	}
	return "", c.Store.Staging.Explain(err)
}

// Stats counts what this process has done since Open.
type Stats struct {
	source.Stats
	store.BucketStats
	Disk  health.Stats
	Limit evict.Stats
}

// Stats returns the counts so far.
func (c *Cache) Stats() Stats {
	return Stats{c.Sources.Stats(), c.Store.BucketStats(), c.Health.Stats(), c.limit.Stats()}
}

// Flights lists this process's live downloads of providers.
func (c *Cache) Flights() []staging.Progress { return c.Store.Staging.Progress() }
