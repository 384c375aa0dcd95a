package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/throttle"
	"github.com/tfcache/tfcache/storage"
)

const (
	// metadataTimeout limits a request to the bucket that is made while a client,
	// which allows ten seconds, waits for metadata.
	metadataTimeout = 4 * time.Second
	// requestTimeout limits any other small request.
	requestTimeout = 15 * time.Second
	// outageMemory is how long a bucket that was down is not asked again.
	outageMemory = 5 * time.Second
)

// bucket remembers an outage for a moment, so that not every request has to find
// it out slowly for itself.
type bucket struct {
	storage.Bucket
	log               throttle.Log
	bytesIn, failures atomic.Int64

	mu     sync.Mutex
	outage error
	since  time.Time
	// missedTimeout is set if the bucket was only slow. Requests that allow longer still try.
	missedTimeout time.Duration
}

// try makes one request within a time limit, unless the bucket is known to be down.
func (b *bucket) try(ctx context.Context, timeout time.Duration, request func(context.Context) error) error {
	if err := b.down(timeout); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := request(limited)
	if ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if limited.Err() == nil {
		timeout = 0
	}
	b.observe(err, timeout)
	return err
}

func (b *bucket) down(timeout time.Duration) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.since) < outageMemory && (b.missedTimeout == 0 || timeout <= b.missedTimeout) {
		return b.outage
	}
	return nil
}

// observe takes note of how a request ended.
func (b *bucket) observe(err error, missedTimeout time.Duration) {
	b.mu.Lock()
	b.outage = nil
	if errors.Is(err, storage.ErrUnavailable) {
		b.outage, b.since, b.missedTimeout = err, time.Now(), missedTimeout
	}
	b.mu.Unlock()
	if Failure(err) != nil && !errors.Is(err, storage.ErrConflict) && !errors.Is(err, context.Canceled) {
		b.failures.Add(1)
		b.log.WarnOnce("bucket", "the bucket failed; going on with the local cache, and uploads will be retried", zap.Error(err))
	}
}

func (b *bucket) read(ctx context.Context, key string) (raw []byte, err error) {
	err = b.try(ctx, metadataTimeout, func(ctx context.Context) (err error) {
		raw, err = ReadAll(ctx, b, key)
		return err
	})
	return raw, err
}

// stat returns nil if the key exists.
func (b *bucket) stat(ctx context.Context, timeout time.Duration, key string) error {
	return b.try(ctx, timeout, func(ctx context.Context) error {
		_, err := b.Stat(ctx, key)
		return err
	})
}
