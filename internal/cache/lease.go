package cache

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/storage"
)

// ancientLease is an age at which a lease is taken over on sight. Clocks are
// compared nowhere else, and a wrong one costs only a second download.
const ancientLease = 5 * time.Minute

// lease is a small object in the bucket that says which replica is fetching
// something. Its holder keeps rewriting it, and the others watch it change.
type lease struct {
	bucket  *bucket
	key     string
	record  leaseRecord
	version string // of the object, as last seen or written
}

type leaseRecord struct {
	Owner string `json:"owner"`
	Beat  int    `json:"beat"`
	For   string `json:"for"`
}

// lease waits until this replica may do the work that has this name, or until
// look finds that another has done it. If the bucket fails, the work may be done.
func (c *Cache) lease(ctx context.Context, name string, look func(context.Context) bool) (release func(), found bool) {
	if c.bucket == nil {
		return func() {}, false
	}
	l := &lease{bucket: c.bucket, key: leasesFolder + "/" + fingerprint(name), record: leaseRecord{Owner: rand.Text(), For: name}}
	err := l.write(ctx)
	for errors.Is(err, storage.ErrConflict) {
		if err = l.awaitTurn(ctx); err != nil {
			break
		}
		if look(ctx) {
			return func() {}, true
		}
		err = l.write(ctx)
	}
	if err != nil {
		c.log.Debug("going on with no lease", zap.String("for", name), zap.Error(err))
		return func() {}, false
	}
	release = l.maintain()
	// The last holder may have finished between the caller's look and the write.
	if look(ctx) {
		release()
		return func() {}, true
	}
	return release, false
}

// write swaps the version last seen for the next beat.
func (l *lease) write(ctx context.Context) error {
	l.record.Beat++
	raw, err := json.Marshal(l.record)
	if err != nil {
		return err
	}
	return l.bucket.try(ctx, patient, func(ctx context.Context) error {
		version, err := l.bucket.store.Swap(ctx, l.key, raw, l.version)
		if err == nil {
			l.version = version
		}
		return err
	})
}

func (l *lease) read(ctx context.Context) (ours bool, info storage.Info, err error) {
	err = l.bucket.try(ctx, patient, func(ctx context.Context) error {
		var object io.ReadCloser
		if object, info, err = l.bucket.store.Get(ctx, l.key); err != nil {
			return err
		}
		defer object.Close()
		var record leaseRecord
		ours = json.NewDecoder(io.LimitReader(object, 1<<16)).Decode(&record) == nil && record.Owner == l.record.Owner
		return nil
	})
	return ours, info, err
}

// awaitTurn returns when the lease is gone, has stopped changing, or proves to be
// this replica's own, from a write that was sent twice.
func (l *lease) awaitTurn(ctx context.Context) error {
	pace := l.bucket.cache.pace
	changed := time.Now()
	for sleep(ctx, pace.heartbeat/10) {
		ours, info, err := l.read(ctx)
		if errors.Is(err, fs.ErrNotExist) {
			l.version = ""
			return nil
		} else if err != nil {
			return err
		}
		if info.Version != l.version {
			l.version, changed = info.Version, time.Now()
		}
		if ours || time.Since(changed) > pace.leaseLife || time.Since(info.Modified) > ancientLease {
			return nil
		}
	}
	return ctx.Err()
}

// maintain beats until release, which removes the lease if it is still held. It
// outlasts the flight, because the others must wait for the upload too.
func (l *lease) maintain() (release func()) {
	ctx := l.bucket.cache.uploads.tasks.ctx
	beating, stop := context.WithCancel(ctx)
	var beats sync.WaitGroup
	beats.Go(func() {
		for sleep(beating, l.bucket.cache.pace.heartbeat) {
			if !errors.Is(l.write(ctx), storage.ErrConflict) {
				continue
			}
			if ours, info, err := l.read(ctx); ours {
				l.version = info.Version
			} else if err == nil {
				return
			}
		}
	})
	return func() {
		stop()
		beats.Wait()
		if ours, _, _ := l.read(ctx); ours {
			_ = l.bucket.try(ctx, patient, func(ctx context.Context) error { return l.bucket.store.Delete(ctx, l.key) })
		}
	}
}
