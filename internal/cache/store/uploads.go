package store

import (
	"cmp"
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
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/storage"
)

const (
	uploadsAtOnce = 4
	// closingGrace is how long Close lets uploads go on.
	closingGrace = 2 * time.Minute
)

// uploads are the copies from the disk to the bucket that run in the background.
type uploads struct {
	tasks   *flight.Tasks
	slots   chan struct{}
	closing chan struct{}
	// recording is held while a job and its record on the disk are made or removed.
	recording flight.Mutex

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
		recording: flight.NewMutex(), pending: map[string]*uploadJob{},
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
	u.recording.Lock()
	u.mu.Lock()
	job, running := u.pending[name]
	u.mu.Unlock()
	if !running {
		job = &uploadJob{Keys: keys}
		s.Optional(Save(context.Background(), s, name, job))
	}
	u.mu.Lock()
	if !running {
		running = u.tasks.Go(func(ctx context.Context) { s.runUpload(ctx, name, job) })
	}
	if running {
		u.pending[name] = job
	}
	job.again, job.afterTry = true, append(job.afterTry, afterTry)
	u.mu.Unlock()
	u.recording.Unlock()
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

		err := s.send(ctx, s.Bucket, job.Keys)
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
			case <-s.outages.whenBack():
			case <-u.closing:
				lastTry = true
			}
		}
	}
}

// finishUpload ends a job, unless it was asked for again meanwhile.
func (s *Store) finishUpload(ctx context.Context, name string, job *uploadJob) (done bool) {
	defer s.EvictIfOver(0)
	u := s.uploads
	u.recording.Lock()
	defer u.recording.Unlock()
	if job.again { // only a holder of recording sets it
		return false
	}
	s.Optional(s.Disk.Delete(ctx, name))
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.pending, name)
	return true
}

// UploadNow is an upload that the caller waits for, and that is tried once.
func (s *Store) UploadNow(ctx context.Context, keys ...string) error {
	if s.bucket == nil {
		return nil
	}
	if err := s.send(ctx, s.Bucket, keys); err != nil {
		return fmt.Errorf("uploading to %s: %w", s.Bucket, err)
	}
	return nil
}

func (s *Store) send(ctx context.Context, to storage.Bucket, keys []string) (err error) {
	select {
	case s.uploads.slots <- struct{}{}:
		defer func() { <-s.uploads.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for i := 0; i < len(keys) && err == nil; i++ {
		err = s.sendOne(ctx, to, keys[i])
	}
	return err
}

func (s *Store) sendOne(ctx context.Context, to storage.Bucket, key string) error {
	file, info, err := s.Disk.Get(ctx, key)
	if err != nil {
		return Failure(err)
	}
	defer file.Close()
	if layout.IsPin(key) || key == layout.Format {
		// Of these, the first to reach the bucket stands.
		if _, err := to.Stat(ctx, key); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return to.Put(ctx, key, file, info.Size)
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

// Unsent lists the keys of each upload that any process on this folder has yet to
// finish. With an error, it returns those that could be seen.
func (s *Store) Unsent(ctx context.Context) (jobs [][]string, failure error) {
	if s.bucket == nil {
		return nil, nil
	}
	valid := func(job uploadJob) bool {
		return len(job.Keys) > 0 && !slices.ContainsFunc(job.Keys, func(key string) bool {
			return !fs.ValidPath(key) || strings.HasPrefix(key, layout.Local)
		})
	}
	err := ListAll(ctx, s.Disk, func(info storage.Info) {
		job, err := Load(ctx, s.Near, info.Key, valid)
		if err == nil {
			jobs = append(jobs, job.Keys)
		} else if Failure(err) == nil {
			_ = s.Disk.Delete(ctx, info.Key)
		}
		failure = cmp.Or(failure, Failure(err))
	}, layout.Uploads)
	return jobs, cmp.Or(err, failure)
}

// ResumeUploads starts the uploads that earlier processes left unfinished.
func (s *Store) ResumeUploads(ctx context.Context) {
	jobs, _ := s.Unsent(ctx) // the others are left for the next process
	for _, keys := range jobs {
		s.Upload(keys...)
	}
}

// Close gives the pending uploads a last try, for as long as the bucket shows signs
// of life. One that fails is left for the next process.
func (s *Store) Close() {
	u := s.uploads
	close(u.closing)
	if s.outages == nil {
		u.tasks.Stop()
		return
	}
	var watcher sync.WaitGroup
	watcher.Go(s.cancelUploadsWhenSilent)
	u.tasks.Wait()
	s.noteSilence(context.Background())
	u.tasks.Cancel()
	watcher.Wait()
	s.outages.probes.Stop()
	if left := u.count(); left > 0 {
		s.Log.Warn("some uploads to the bucket did not finish; the next tfcache on this cache folder retries them", zap.Int("uploads", left))
	}
}

// cancelUploadsWhenSilent keeps asking the bucket something small, because an upload
// that hangs looks like one on a slow line.
func (s *Store) cancelUploadsWhenSilent() {
	tasks, step := s.uploads.tasks, DefaultPatience.Glance/20
	defer tasks.Cancel()
	ctx, deadline := tasks.Context(), time.Now().Add(closingGrace)
	s.outages.probes.Go(func(context.Context) {
		for staging.Sleep(ctx, 10*step) {
			_, _ = s.Bucket.Stat(ctx, layout.Format)
		}
	})
	for time.Now().Before(deadline) && s.outages.worthWaitingFor(s.uploads.count() > 0) {
		if !staging.Sleep(ctx, step) {
			return
		}
	}
}

func (u *uploads) count() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.pending)
}
