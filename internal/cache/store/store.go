// Package store is the cache folder and the bucket behind it, as one. Reads take
// the disk's copy, or else bring the bucket's to the disk. Writes go to the disk,
// and reach the bucket through uploads that are retried in the background.
//
// Only an error that matches [fs.ErrNotExist] is a miss. What is damaged counts as
// missing, since it can be fetched again. Any other error says that the store
// could not tell.
package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/throttle"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/remedy"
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
	Disk    Disk
	Bucket  storage.Bucket // nil if there is none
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
	// Reader reads from anywhere. Near reads only what takes no request.
	Reader
	Near Reader
	// A lease's holder rewrites it every LeaseHeartbeat. Another replica takes it
	// over after LeaseTimeout with no change.
	LeaseHeartbeat, LeaseTimeout time.Duration

	uploads    *uploads
	fetchSlots chan struct{}
	hashed     *lru.Cache[string, fs.FileInfo] // by path: files whose digest this process has checked
	hashing    flight.Group[string, bool]
}

// Reader reads a store's records and listings.
type Reader struct {
	store  *Store
	bucket *bucket // nil if there is none, or it is not to be asked
}

// New makes no request. Call CheckFormat and ResumeUploads next.
func New(options Options) *Store {
	s := &Store{
		Options: options, LeaseHeartbeat: 2 * time.Second, LeaseTimeout: 10 * time.Second,
		uploads: newUploads(), fetchSlots: make(chan struct{}, options.MaxFetches),
	}
	s.hashed, _ = lru.New[string, fs.FileInfo](1 << 16) // only a size of zero fails
	s.Reader, s.Near = Reader{store: s}, Reader{store: s}
	if options.Bucket != nil {
		s.bucket = &bucket{Bucket: options.Bucket, log: options.Log}
	}
	return s
}

// NearestFirst lists readers that each see more than the last, and take longer.
func (s *Store) NearestFirst() []Reader {
	if s.bucket == nil {
		return []Reader{s.Near}
	}
	return []Reader{s.Near, s.Reader}
}

// Tiers returns the disk and then any bucket, for upkeep, which treats each by itself.
func (s *Store) Tiers() []storage.Blobs {
	if s.Bucket == nil {
		return []storage.Blobs{s.Disk}
	}
	return []storage.Blobs{s.Disk, s.Bucket}
}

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
	return BucketStats{s.bucket.bytesIn.Load(), s.bucket.failures.Load(), int64(s.uploads.count())}
}

// Failure returns err, or nil if that is only a miss.
func Failure(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// worst returns the first failure, or a miss if there is none.
func worst(errs ...error) error {
	for _, err := range errs {
		if Failure(err) != nil {
			return err
		}
	}
	return fs.ErrNotExist
}

// format is the version of the layout that this tfcache reads and writes.
const format = 1

// CheckFormat refuses a folder or bucket of a later format. It reports whether
// both are marked with this one; if not, call MarkFormat.
func (s *Store) CheckFormat(ctx context.Context) (marked bool, err error) {
	raw, _ := ReadAll(ctx, s.Disk, layout.Format)
	marked, err = knownFormat(raw, "the cache folder "+s.Disk.Path(""), "--cache-dir")
	if err != nil || s.bucket == nil {
		return marked, err
	}
	raw, err = s.bucket.read(ctx, layout.Format)
	if errors.Is(err, storage.ErrUnavailable) {
		return marked, nil
	} else if Failure(err) != nil {
		return false, err
	}
	bucketMarked, err := knownFormat(raw, "the bucket "+s.Bucket.String(), "--storage")
	return marked && bucketMarked, err
}

func knownFormat(raw []byte, place, flag string) (bool, error) {
	found, _ := strconv.Atoi(strings.TrimSpace(string(raw)))
	if found > format {
		return false, remedy.Add(fmt.Errorf("%s has format v%d, and this tfcache reads only v%d", place, found, format), fmt.Sprintf("upgrade tfcache, or choose another %s", flag))
	}
	return found == format, nil
}

// MarkFormat writes the format's version.
func (s *Store) MarkFormat(ctx context.Context) error {
	err := s.put(ctx, layout.Format, []byte(strconv.Itoa(format)+"\n"))
	if err == nil {
		s.Upload(layout.Format)
	}
	return err
}
