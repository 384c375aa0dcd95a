package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/storage"
)

// FetchJob is something to fetch once, across processes and replicas.
type FetchJob struct {
	// Name is the same wherever the same thing is wanted.
	Name string
	// Find returns nil if the store has the thing, and then has brought it to the disk.
	Find func(context.Context) error
	// Fetch gets it from its source, verifies and publishes it, and returns the keys to upload.
	Fetch func(context.Context) (keys []string, err error)
	// Offline makes FetchOnce return Find's error in place of fetching.
	Offline bool
}

// FetchOnce runs a job while it has the lock on this folder and the lease in the
// bucket. It looks again after each wait, because whoever it waited for has
// probably done the work. If the store cannot tell, the job is fetched.
func (s *Store) FetchOnce(ctx context.Context, job FetchJob) error {
	unlock := s.Locks.Lock(ctx, job.Name)
	defer unlock()
	select {
	case s.fetchSlots <- struct{}{}:
		defer func() { <-s.fetchSlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := job.Find(ctx); err == nil || job.Offline {
		return err
	}
	defer s.Fill()()
	release, found := s.takeLease(ctx, job)
	if found {
		return nil
	}
	keys, err := job.Fetch(ctx)
	if err != nil {
		release()
		return err
	}
	// Callers here need not wait for the upload, but other replicas must.
	s.upload(keys, release)
	return nil
}

// ancientLease is an age at which a lease is taken over on sight. Clocks are
// compared nowhere else, and a wrong one costs only a second download.
const ancientLease = 5 * time.Minute

// lease is a small object in the bucket that says which replica is fetching
// something. Its holder keeps rewriting it, and the others watch it change.
type lease struct {
	store   *Store
	key     string
	record  leaseRecord
	version string // of the object, as last seen or written
}

type leaseRecord struct {
	Owner string `json:"owner"`
	Beat  int    `json:"beat"`
	For   string `json:"for"`
}

// takeLease waits until this replica may do the job, or until it finds that another
// has done it. If the bucket fails, this replica may do it.
func (s *Store) takeLease(ctx context.Context, job FetchJob) (release func(), found bool) {
	if s.bucket == nil || s.outages.refusal(lookup) != nil {
		return func() {}, false
	}
	l := &lease{store: s, key: layout.Lease(job.Name), record: leaseRecord{Owner: rand.Text(), For: job.Name}}
	err := l.write(ctx)
	for errors.Is(err, storage.ErrConflict) {
		err = l.awaitTurn(ctx)
		if err != nil {
			break
		}
		if job.Find(ctx) == nil {
			return func() {}, true
		}
		err = l.write(ctx)
	}
	if err != nil {
		s.Log.Debug("going on with no lease", zap.String("for", job.Name), zap.Error(err))
		return func() {}, false
	}
	release = l.maintain()
	// The last holder may have finished between the caller's look and the write.
	if job.Find(ctx) == nil {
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
	version, err := l.store.Bucket.Swap(ctx, l.key, raw, l.version)
	if err == nil {
		l.version = version
	}
	return err
}

func (l *lease) read(ctx context.Context) (ours bool, _ storage.Info, _ error) {
	raw, info, err := readWithInfo(ctx, l.store.Bucket, l.key)
	var record leaseRecord
	return err == nil && json.Unmarshal(raw, &record) == nil && record.Owner == l.record.Owner, info, err
}

// awaitTurn returns when the lease is gone, has stopped changing, or proves to be
// this replica's own, from a write that was sent twice.
func (l *lease) awaitTurn(ctx context.Context) error {
	changed := time.Now()
	for staging.Sleep(ctx, l.store.LeaseHeartbeat/10) {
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
		if ours || time.Since(changed) > l.store.LeaseTimeout || time.Since(info.Modified) > ancientLease {
			return nil
		}
	}
	return ctx.Err()
}

// maintain beats until release, which removes the lease if it is still held. It
// outlasts the fetch, because the others must wait for the upload too.
func (l *lease) maintain() (release func()) {
	ctx := l.store.uploads.tasks.Context()
	beating, stop := context.WithCancel(ctx)
	var beats sync.WaitGroup
	beats.Go(func() {
		for staging.Sleep(beating, l.store.LeaseHeartbeat) {
			err := l.write(ctx)
			if !errors.Is(err, storage.ErrConflict) {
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
			_ = l.store.Bucket.Delete(ctx, l.key) // or else it runs out
		}
	}
}
