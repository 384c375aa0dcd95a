package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/throttle"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/storage"
)

const (
	uploadsAtOnce = 4
	// slowestUpload, in bytes a second, sets an upload's time limit.
	slowestUpload = 128 << 10
	// closingGrace is how long Close lets uploads go on.
	closingGrace = 2 * time.Minute
)

// uploads are the copies from the disk to the bucket that run in the background.
type uploads struct {
	tasks        *flight.Tasks
	slots        chan struct{}
	closing      chan struct{}
	usesReported *throttle.Throttle // by blob

	mu      sync.Mutex
	pending map[string]*uploadJob // by the key of its record
}

// uploadJob has a record on the disk while it is pending, so that it outlives its process.
type uploadJob struct {
	Keys []string `json:"keys"`

	again    bool     // a file changed during the present try
	afterTry []func() // to call after the next whole try
}

func newUploads() *uploads {
	return &uploads{
		tasks: flight.NewTasks(context.Background()), slots: make(chan struct{}, uploadsAtOnce), closing: make(chan struct{}),
		usesReported: throttle.New(time.Hour), pending: map[string]*uploadJob{},
	}
}

// Upload sends those of the keys that are on the disk to the bucket, in order. It
// returns at once, and keeps trying until that works.
func (s *Store) Upload(keys ...string) { s.upload(keys, func() {}) }

// upload calls afterTry when the first try has ended, in whatever way.
func (s *Store) upload(keys []string, afterTry func()) {
	if s.bucket == nil || len(keys) == 0 {
		afterTry()
		return
	}
	u, name := s.uploads, layout.Upload(keys)
	u.mu.Lock()
	job, running := u.pending[name]
	if !running {
		job = &uploadJob{Keys: keys}
		s.Optional(Save(context.Background(), s, name, job))
		running = u.tasks.Go(func(ctx context.Context) { s.runUpload(ctx, name, job) })
	}
	if running {
		u.pending[name] = job
	}
	job.again, job.afterTry = true, append(job.afterTry, afterTry)
	u.mu.Unlock()
	if !running {
		afterTry()
	}
}

func (s *Store) runUpload(ctx context.Context, name string, job *uploadJob) {
	u, lastTry := s.uploads, false
	pauses := backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, MaxInterval: 30 * time.Second}
	for {
		u.mu.Lock()
		afterTry := job.afterTry
		job.again, job.afterTry = false, nil
		u.mu.Unlock()

		err := s.send(ctx, job.Keys)
		for _, call := range afterTry {
			call()
		}
		switch {
		case err == nil:
			if done := s.finishUpload(ctx, name, job); done {
				return
			}
		case lastTry:
			if errors.Is(err, storage.ErrUnavailable) {
				u.tasks.Cancel() // the others would fare no better
			}
			return
		default:
			select {
			case <-time.After(pauses.NextBackOff()):
			case <-u.closing:
				lastTry = true
			}
		}
	}
}

// finishUpload ends a job, unless it was asked for again meanwhile.
func (s *Store) finishUpload(ctx context.Context, name string, job *uploadJob) (done bool) {
	defer s.EvictIfOver(0)
	s.uploads.mu.Lock()
	defer s.uploads.mu.Unlock()
	if !job.again {
		delete(s.uploads.pending, name)
		s.Optional(s.Disk.Delete(ctx, name))
	}
	return !job.again
}

// UploadNow is an upload that the caller waits for, and that is tried once.
func (s *Store) UploadNow(ctx context.Context, keys ...string) error {
	if s.bucket == nil {
		return nil
	}
	if err := s.send(ctx, keys); err != nil {
		return fmt.Errorf("uploading to %s: %w", s.Bucket, err)
	}
	return nil
}

func (s *Store) send(ctx context.Context, keys []string) (err error) {
	select {
	case s.uploads.slots <- struct{}{}:
		defer func() { <-s.uploads.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for i := 0; i < len(keys) && err == nil; i++ {
		err = s.sendOne(ctx, keys[i])
	}
	s.bucket.observe(err, 0)
	return err
}

func (s *Store) sendOne(ctx context.Context, key string) error {
	file, info, err := s.Disk.Get(ctx, key)
	if err != nil {
		return Failure(err)
	}
	defer file.Close()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout+time.Duration(info.Size/slowestUpload)*time.Second)
	defer cancel()
	if layout.IsPin(key) || key == layout.Format {
		// Of these, the first to reach the bucket stands.
		if _, err := s.Bucket.Stat(ctx, key); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return s.Bucket.Put(ctx, key, file, info.Size)
}

// reportUse tells the bucket, once an hour, that a blob is in use. It also uploads
// what the bucket lacks of keys, which end with the blob's own: the folder may
// have been filled before it had a bucket.
func (s *Store) reportUse(keys []string) {
	blob := keys[len(keys)-1]
	if s.bucket == nil || !s.uploads.usesReported.Allow(blob, s.Now()) {
		return
	}
	s.uploads.tasks.Go(func(ctx context.Context) {
		if _, err := s.Disk.Stat(ctx, blob); err != nil && s.bucket.stat(ctx, requestTimeout, blob) != nil {
			return // only a tree is left of it
		}
		if s.Uploading(blob) {
			return
		}
		lacking := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
			_, err := s.Disk.Stat(ctx, key)
			return err != nil || !errors.Is(s.bucket.stat(ctx, requestTimeout, key), fs.ErrNotExist)
		})
		err := s.bucket.down(requestTimeout)
		if err == nil {
			err = s.send(ctx, append(lacking, layout.UsedBeside(blob)))
		}
		if err != nil {
			s.uploads.usesReported.Reset(blob)
		}
	})
}

// Uploading reports whether this process has a newer copy of key than other machines can see.
func (s *Store) Uploading(key string) bool {
	s.uploads.mu.Lock()
	defer s.uploads.mu.Unlock()
	for _, job := range s.uploads.pending {
		if slices.Contains(job.Keys, key) {
			return true
		}
	}
	return false
}

// Unsent lists the keys of each upload that any process on this folder has yet to finish.
func (s *Store) Unsent(ctx context.Context) (jobs [][]string) {
	if s.bucket == nil {
		return nil
	}
	valid := func(job uploadJob) bool {
		return len(job.Keys) > 0 && !slices.ContainsFunc(job.Keys, func(key string) bool {
			return !fs.ValidPath(key) || strings.HasPrefix(key, layout.Local)
		})
	}
	_ = ListAll(ctx, s.Disk, func(info storage.Info) {
		job, err := Load(ctx, s.Near, info.Key, valid)
		if err == nil {
			jobs = append(jobs, job.Keys)
		} else if Failure(err) == nil {
			_ = s.Disk.Delete(ctx, info.Key)
		}
	}, layout.Uploads)
	return jobs
}

// ResumeUploads starts the uploads that earlier processes left unfinished.
func (s *Store) ResumeUploads(ctx context.Context) {
	for _, keys := range s.Unsent(ctx) {
		s.Upload(keys...)
	}
}

// Close gives the pending uploads a last try. One that fails is left for the next process.
func (s *Store) Close() {
	u := s.uploads
	close(u.closing)
	deadline := time.AfterFunc(closingGrace, u.tasks.Cancel)
	u.tasks.Wait()
	deadline.Stop()
	u.tasks.Cancel()
	if left := u.count(); left > 0 {
		s.Log.Warn("some uploads to the bucket did not finish; the next tfcache on this cache folder retries them", zap.Int("uploads", left))
	}
}

func (u *uploads) count() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.pending)
}
