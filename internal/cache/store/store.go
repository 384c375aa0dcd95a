// Package store is the cache folder and the bucket behind it, as one. Reads take
// the disk's copy, or else bring the bucket's to the disk. Writes go to the disk,
// and reach the bucket through uploads that are retried in the background.
//
// Only an error that matches [fs.ErrNotExist] is a miss. What is damaged counts as
// missing, since it can be fetched again. Any other error says that the store
// could not tell.
package store

import (
	"cmp"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/throttle"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/storage"
)

// Disk is the cache folder. [storage.Disk] is the real one.
type Disk interface {
	storage.Blobs
	Path(key string) string
	Move(key, staged string) error
}

// Options are the parts that a store is made of.
type Options struct {
	Disk   Disk
	Bucket storage.Bucket // nil if there is none
	// Patience limits the waits for the bucket. Zero is [DefaultPatience].
	Patience Patience
	// Files makes the calls to the cache folder for which Disk has no method.
	Files   filesys.FS
	Staging *staging.Dir
	Locks   *staging.Locks
	// MaxFetches bounds the calls of [Store.FetchOnce] that work at once.
	MaxFetches int
	// EvictIfOver is told of bytes that were added to the disk. It gets zero when an
	// upload has ended, since what was uploaded may now be evicted.
	EvictIfOver func(bytes int64)
	Log         throttle.Log
	// Now dates the last use of archives.
	Now func() time.Time
}

// Store is safe for concurrent use, and any number of processes may share its
// disk and its bucket.
type Store struct {
	Options
	// Reader reads from anywhere. Near reads only what takes no request. Glance is for
	// a caller that has an answer already, and waits only a moment for the bucket.
	Reader
	Near, Glance Reader
	// A lease's holder rewrites it every LeaseHeartbeat. Another replica takes it
	// over after LeaseTimeout with no change.
	LeaseHeartbeat, LeaseTimeout time.Duration

	outages    *outages     // nil if there is no bucket
	bucketDate atomic.Int64 // of the bucket's format, as last seen
	uploads    *uploads
	uses       *uses
	filling    atomic.Int32
	fetchSlots chan struct{}
	hashed     *lru.Cache[string, fs.FileInfo] // by path: files whose digest this process has checked
	hashing    flight.Group[string, bool]
}

// Reader reads a store's records and listings.
type Reader struct {
	store  *Store
	bucket storage.Bucket // nil if there is none, or it is not to be asked
}

// New makes no request. Call CheckFormat and ResumeUploads next.
func New(options Options) *Store {
	s := &Store{
		Options: options, LeaseHeartbeat: 2 * time.Second, LeaseTimeout: 10 * time.Second,
		uploads: newUploads(), uses: newUses(), fetchSlots: make(chan struct{}, options.MaxFetches),
	}
	s.hashed, _ = lru.New[string, fs.FileInfo](1 << 16) // only a size of zero fails
	s.Reader, s.Near, s.Glance = Reader{store: s}, Reader{store: s}, Reader{store: s}
	if options.Bucket != nil {
		s.outages = newOutages(options.Bucket, cmp.Or(options.Patience, DefaultPatience), options.Log, s.CheckBucket)
		s.Bucket, s.bucket, s.Glance.bucket = s.outages.as(patient), s.outages.as(lookup), s.outages.as(glance)
	}
	return s
}

// NearestFirst lists readers up to this one, which each see more than the last and take longer.
func (r Reader) NearestFirst() []Reader {
	if r.bucket == nil {
		return []Reader{r}
	}
	return []Reader{r.store.Near, r}
}

// Tiers returns the disk and then any bucket, for upkeep, which treats each by itself.
func (s *Store) Tiers() []storage.Blobs {
	if s.Bucket == nil {
		return []storage.Blobs{s.Disk}
	}
	return []storage.Blobs{s.Disk, s.Bucket}
}

// Fill marks the time, until done, in which this process is adding something that it
// cannot do without. Only then is it worth evicting to make room on a full disk.
func (s *Store) Fill() (done func()) {
	s.filling.Add(1)
	return func() { s.filling.Add(-1) }
}

// Filling reports whether a call of [Store.Fill] is not yet done.
func (s *Store) Filling() bool { return s.filling.Load() > 0 }

// BucketStats counts the traffic with the bucket.
type BucketStats struct {
	BucketBytesIn, BucketErrors int64
	// PendingUploads is how many are waiting or running now.
	PendingUploads int64
}

// BucketStats returns the counts so far.
func (s *Store) BucketStats() BucketStats {
	if s.bucket == nil {
		return BucketStats{}
	}
	return BucketStats{s.outages.bytesIn.Load(), s.outages.failures.Load(), int64(s.uploads.count())}
}

// Failure returns err, or nil if that is only a miss.
func Failure(err error) error {
	if _, onWrite := errors.AsType[staging.WriteError](err); !onWrite && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// DiskFailure is [Failure] for a caller that can do without the bucket.
func DiskFailure(err error) error {
	if _, ofBucket := errors.AsType[BucketError](err); ofBucket {
		return nil
	}
	return Failure(err)
}

// FirstFailure returns the first failure of the disk, or else of the bucket, or nil.
func FirstFailure(errs ...error) (ofBucket error) {
	for _, err := range errs {
		if DiskFailure(err) != nil {
			return err
		}
		ofBucket = cmp.Or(ofBucket, Failure(err))
	}
	return ofBucket
}

// worst returns the first failure, or a miss if there is none.
func worst(errs ...error) error { return cmp.Or(FirstFailure(errs...), fs.ErrNotExist) }
