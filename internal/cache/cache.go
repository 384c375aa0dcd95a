// Package cache is a package's whole way in: it fetches each one once, verifies
// it, publishes it to a folder and a bucket, and unpacks it into a tree.
//
// Goroutines share a flight, processes a lock file and replicas a lease. None of
// these is needed to be right, only to save work: everything is staged under a
// unique name, checked, and renamed into place, and whatever turns out to be
// damaged is a miss. docs/storage-format.md describes what is stored.
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Options says where a cache is and how it behaves.
type Options struct {
	Dir string
	// Offline forbids requests to any source. The bucket is still used.
	Offline bool
	// Bucket, if set, is the store, and Dir a cache in front of it.
	Bucket *storage.S3
	// MaxSize bounds the bytes in Dir, as far as what is in use allows. Zero is no bound.
	MaxSize int64
	// MaxFlights bounds the archives that are fetched at once. Zero is 16.
	MaxFlights int
	Log        *zap.Logger
	// Now dates freshness and last use.
	Now func() time.Time
}

// Cache is one cache folder, and the bucket behind it if there is one. It is
// safe for concurrent use, and any number of processes may share both.
type Cache struct {
	dir     string
	offline bool
	log     *zap.Logger
	now     func() time.Time
	pace    pace
	limits  limits
	// writeAt writes archives and unpacked files. Tests fill the disk through it.
	writeAt func(*os.File, []byte, int64) (int, error)

	disk    *storage.Disk
	bucket  *bucket // nil if there is none
	uploads *uploads
	bound   bound
	work    *workspace // for staging
	spare   *workspace // for Scratch, when the folder cannot be written

	// tasks runs the flights, which belong to the cache and not to a caller.
	tasks    *tasks
	capacity chan struct{} // one token for each archive being fetched
	arrivals arrivals
	holds    holds
	counters counters

	discovery  documents[registry.Services]
	lists      documents[registry.VersionList]
	merged     memo[mergedList]
	chosen     memo[chosenEvidence]
	hashed     memo[fs.FileInfo] // by path: files that this process found sound
	warned     memo[time.Time]
	serverVias memo[string] // by the URL of a tfcache server's route

	choosing  flights[registry.Evidence]
	asking    flights[registry.Evidence]
	fetching  flights[slot]
	unpacking flights[derived]
	hashing   singleflight.Group

	modules moduleState

	closed sync.Once
}

// pace holds the waiting times, so that tests can change them.
type pace struct {
	patience  time.Duration // for a source, when a stale answer is at hand
	heartbeat time.Duration // between the signs of life on a lock or lease
	lockLife  time.Duration // with no such sign, before a lock is passed by
	leaseLife time.Duration // with no such sign, before a lease is taken over
	retry     time.Duration // before a failed upload's second try
	rest      time.Duration // before a bucket that was down is asked again
}

// ErrNotCached is in the chain of an error when an offline cache lacks something.
var ErrNotCached = errors.New("not in the cache")

// OfflineAdvice ends a message that says what the cache lacks.
const OfflineAdvice = "tfcache is offline; fetch it once without --offline, or import a bundle that has it"

func notCached(what fmt.Stringer) error {
	return fmt.Errorf("%s is %w, and %s", what, ErrNotCached, OfflineAdvice)
}

// Open makes or opens a cache, and clears away what killed processes left in it.
// A cache that holds something opens even if it cannot be written to.
func Open(ctx context.Context, options Options) (*Cache, error) {
	if options.Dir == "" {
		return nil, errors.New("no cache folder is set; name one with --cache-dir")
	}
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, fmt.Errorf("finding the cache folder %s: %w", options.Dir, err)
	}
	c := &Cache{
		dir: dir, offline: options.Offline, log: cmp.Or(options.Log, zap.NewNop()), now: options.Now,
		pace: pace{
			patience: 2500 * time.Millisecond, heartbeat: 2 * time.Second, lockLife: 30 * time.Second,
			leaseLife: 10 * time.Second, retry: time.Second, rest: 5 * time.Second,
		},
		limits:   limits{archive: 8 << 30, unpacked: 16 << 30, entries: 100_000},
		writeAt:  (*os.File).WriteAt,
		hashed:   memo[fs.FileInfo]{size: wideMemoSize},
		tasks:    newTasks(),
		uploads:  newUploads(),
		capacity: make(chan struct{}, cmp.Or(max(options.MaxFlights, 0), 16)),
		bound:    bound{max: options.MaxSize},
		spare:    &workspace{parent: os.TempDir()},
	}
	if c.now == nil {
		c.now = time.Now
	}
	c.work = &workspace{parent: filepath.Join(dir, filepath.FromSlash(localFolder), "tmp")}
	c.disk = storage.NewDisk(dir, c.work.dir)
	if options.Bucket != nil {
		c.bucket = &bucket{store: options.Bucket, cache: c}
	}
	if err := c.start(ctx); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cache) start(ctx context.Context) error {
	marked, err := c.checkFormat(ctx)
	if err != nil {
		return err
	}
	// Sweeping comes first, since it may be what makes room on a full disk.
	c.work.sweep()
	if _, err = c.work.dir(); err == nil && !marked {
		err = c.markFormat(ctx)
	}
	if err != nil {
		if !c.holdsAnything() {
			return c.diskError(err)
		}
		c.log.Warn("only what is already cached can be used", zap.Error(c.diskError(err)))
	}
	c.resumeUploads(ctx)
	c.grew(0)
	return nil
}

func (c *Cache) holdsAnything() bool {
	_, providersErr := os.Stat(c.disk.Path(providersFolder))
	_, modulesErr := os.Stat(c.disk.Path(modulesFolder))
	return providersErr == nil || modulesErr == nil
}

// Close ends the flights, gives pending uploads a last try, and lets go of the
// trees and scratch folders. An upload that fails is left for the next Open.
func (c *Cache) Close() (err error) {
	c.closed.Do(func() {
		c.tasks.stop()
		c.finishUploads()
		c.settleBound()
		c.holds.releaseAll()
		err = errors.Join(c.work.close(), c.spare.close())
	})
	return err
}

// Dir is the cache folder, as an absolute path.
func (c *Cache) Dir() string { return c.dir }

// Offline reports whether requests to sources are forbidden.
func (c *Cache) Offline() bool { return c.offline }

// Local returns a folder for state that belongs to this machine alone, and makes
// it if it can. The cache keeps trees, links, locks, uploads and tmp for itself.
// Pruning takes what has long been unchanged in clients, hints, outputs, runs and stamps.
func (c *Cache) Local(name string) atomicfile.Folder {
	dir := c.localPath(name)
	_ = os.MkdirAll(dir, 0o700) // whoever writes there meets the error, and knows if it matters
	return atomicfile.Folder{Dir: dir, Staging: c.work.dir}
}

func (c *Cache) localPath(parts ...string) string {
	return filepath.Join(c.disk.Path(localFolder), filepath.Join(parts...))
}

// Scratch makes a folder that only this user can enter. Close removes it, or a
// later Open does after a kill.
func (c *Cache) Scratch() (string, error) {
	dir, err := c.work.subfolder()
	if err == nil {
		return dir, nil
	}
	c.spare.sweep()
	if dir, spareErr := c.spare.subfolder(); spareErr == nil {
		return dir, nil
	}
	return "", c.diskError(err)
}

// warn logs a warning, unless one about the same subject was logged lately.
func (c *Cache) warn(subject, message string, fields ...zap.Field) {
	key, now := subject+"\x00"+message, time.Now()
	if c.warned.claim(key, now, func(last time.Time) bool { return now.Sub(last) < freshFor }) {
		c.log.Warn(message, fields...)
	}
}
