package cache

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/storage"
)

// How long a small request to the bucket may take.
const (
	// hurried is for those made while a client, which allows ten seconds, waits
	// for metadata.
	hurried = 4 * time.Second
	patient = 15 * time.Second
)

// bucket is the shared store. It remembers an outage for a moment, so that not
// every request has to find that out slowly for itself.
type bucket struct {
	store *storage.S3
	cache *Cache

	mu     sync.Mutex
	outage error
	since  time.Time
	// slowFor is the time limit that was missed, if that is all that went wrong.
	// Requests that allow longer still try.
	slowFor time.Duration
}

// try makes one request within a time limit, unless the bucket is known to be down.
func (b *bucket) try(ctx context.Context, limit time.Duration, request func(context.Context) error) error {
	if err := b.down(limit); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := request(limited)
	if ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if limited.Err() == nil {
		limit = 0
	}
	b.observe(err, limit)
	return err
}

func (b *bucket) down(limit time.Duration) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.since) < b.cache.pace.rest && (b.slowFor == 0 || limit <= b.slowFor) {
		return b.outage
	}
	return nil
}

// observe takes note of how a request ended.
func (b *bucket) observe(err error, slowFor time.Duration) {
	b.mu.Lock()
	b.outage = nil
	if errors.Is(err, storage.ErrUnavailable) {
		b.outage, b.since, b.slowFor = err, time.Now(), slowFor
	}
	b.mu.Unlock()
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, storage.ErrConflict) && !errors.Is(err, context.Canceled) {
		b.cache.counters.bucketErrors.Add(1)
		b.cache.warn("bucket", "the bucket failed; going on with the local cache, and uploads will be retried", zap.Error(err))
	}
}

func (b *bucket) read(ctx context.Context, key string) (raw []byte, err error) {
	err = b.try(ctx, hurried, func(ctx context.Context) (err error) {
		raw, err = readAll(ctx, b.store, key)
		return err
	})
	return raw, err
}

func (b *bucket) stat(ctx context.Context, key string) error {
	return b.try(ctx, patient, b.has(key))
}

// has is the request for try that fails unless the key exists.
func (b *bucket) has(key string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := b.store.Stat(ctx, key)
		return err
	}
}

// list is for a folder as small as one provider's.
func (b *bucket) list(ctx context.Context, folder string, each func(storage.Info)) error {
	return b.try(ctx, hurried, func(ctx context.Context) error { return listAll(ctx, b.store, folder, each) })
}

// absent is the error for something that an offline cache did not find. It may
// be in a bucket that is down, and an outage is never "not found".
func (c *Cache) absent(miss error) error {
	if c.bucket != nil {
		if err := c.bucket.down(hurried); err != nil {
			return err
		}
	}
	return miss
}
