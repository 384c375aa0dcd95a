package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/storage"
)

const (
	// uploadsFolder has a file for each pending upload, so that it outlives a process.
	uploadsFolder = localFolder + "/uploads"

	uploadsAtOnce = 4
	// slowestUpload, in bytes a second, sets an upload's time limit.
	slowestUpload = 128 << 10
	longestPause  = 30 * time.Second
	// closingGrace is how long Close lets uploads go on.
	closingGrace = 2 * time.Minute
)

// uploads copies files from the disk to the bucket, behind the callers' backs.
type uploads struct {
	tasks    *tasks
	capacity chan struct{}
	closing  chan struct{}
	reminded memo[time.Time] // by blob: when the bucket last heard of its use

	mu      sync.Mutex
	pending map[string]*uploadJob // by the key of its file in uploadsFolder
}

type uploadJob struct {
	Keys []string `json:"keys"`

	again bool     // a file changed during the present try
	tried []func() // to call after the next whole try
}

func newUploads() *uploads {
	return &uploads{
		tasks: newTasks(), capacity: make(chan struct{}, uploadsAtOnce), closing: make(chan struct{}),
		pending: map[string]*uploadJob{}, reminded: memo[time.Time]{size: wideMemoSize},
	}
}

// upload sends those of the keys that are on the disk to the bucket, in order,
// and tries until that works. It returns at once. tried, which may be nil, is
// called after the first try, however that ended.
func (c *Cache) upload(keys []string, tried func()) {
	if tried == nil {
		tried = func() {}
	}
	if c.bucket == nil || len(keys) == 0 {
		tried()
		return
	}
	u, name := c.uploads, uploadsFolder+"/"+fingerprint(strings.Join(keys, "\n"))
	u.mu.Lock()
	job, running := u.pending[name]
	if !running {
		job = &uploadJob{Keys: keys}
		c.unsaved(putRecord(context.Background(), c, name, job))
		if running = u.tasks.start(func(ctx context.Context) { c.runUpload(ctx, name, job) }); running {
			u.pending[name] = job
		}
	}
	job.again, job.tried = true, append(job.tried, tried)
	u.mu.Unlock()
	if !running {
		tried()
	}
}

func (c *Cache) runUpload(ctx context.Context, name string, job *uploadJob) {
	u := c.uploads
	for pause, last := c.pace.retry, false; ; {
		u.mu.Lock()
		tried := job.tried
		job.again, job.tried = false, nil
		u.mu.Unlock()

		err := c.send(ctx, job.Keys)
		for _, call := range tried {
			call()
		}
		if err == nil {
			if c.retire(ctx, name, job) {
				return
			}
			continue
		}
		if last {
			if errors.Is(err, storage.ErrUnavailable) {
				u.tasks.cancel() // the others would fare no better
			}
			return
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		case <-u.closing:
			last = true
		}
	}
}

// retire ends a job, unless it was asked for again meanwhile.
func (c *Cache) retire(ctx context.Context, name string, job *uploadJob) bool {
	c.uploads.mu.Lock()
	again := job.again
	if !again {
		delete(c.uploads.pending, name)
		c.unsaved(c.disk.Delete(ctx, name))
	}
	c.uploads.mu.Unlock()
	c.grew(0) // what was uploaded may now be evicted
	return !again
}

func (c *Cache) send(ctx context.Context, keys []string) error {
	select {
	case c.uploads.capacity <- struct{}{}:
		defer func() { <-c.uploads.capacity }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, key := range keys {
		if err := c.sendOne(ctx, key); err != nil {
			c.bucket.observe(err, 0)
			return err
		}
	}
	c.bucket.observe(nil, 0)
	return nil
}

func (c *Cache) sendOne(ctx context.Context, key string) error {
	file, info, err := c.disk.Get(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	ctx, cancel := context.WithTimeout(ctx, patient+time.Duration(info.Size/slowestUpload)*time.Second)
	defer cancel()
	if path.Base(key) == pinName || key == formatKey {
		// Of these, the first to reach the bucket stands.
		if _, err := c.bucket.store.Stat(ctx, key); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return c.bucket.store.Put(ctx, key, file, info.Size)
}

// remind tells the bucket, once an hour, that a blob is in use. It also uploads
// what the bucket lacks of keys, which end with the blob's own: the folder may
// have been filled before it had a bucket.
func (c *Cache) remind(keys []string) {
	blob, now := keys[len(keys)-1], c.now()
	if c.bucket == nil || !c.uploads.reminded.claim(blob, now, func(last time.Time) bool { return now.Sub(last) < time.Hour }) {
		return
	}
	c.uploads.tasks.start(func(ctx context.Context) {
		if _, err := c.disk.Stat(ctx, blob); err != nil && c.bucket.stat(ctx, blob) != nil {
			return // only a tree is left of it
		}
		if c.uploading(blob) {
			return
		}
		lacking := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
			_, err := c.disk.Stat(ctx, key)
			return err != nil || !errors.Is(c.bucket.stat(ctx, key), fs.ErrNotExist)
		})
		if c.bucket.down(patient) != nil || c.send(ctx, append(lacking, usedKey(blob))) != nil {
			c.uploads.reminded.drop(blob)
		}
	})
}

// uploading reports whether this process has yet to get the key into the bucket.
func (c *Cache) uploading(key string) bool {
	c.uploads.mu.Lock()
	defer c.uploads.mu.Unlock()
	for _, job := range c.uploads.pending {
		if slices.Contains(job.Keys, key) {
			return true
		}
	}
	return false
}

// unsent lists the uploads that any process on this folder has yet to finish.
func (c *Cache) unsent(ctx context.Context) (jobs [][]string) {
	if c.bucket == nil {
		return nil
	}
	shareable := func(job uploadJob) bool {
		return len(job.Keys) > 0 && !slices.ContainsFunc(job.Keys, func(key string) bool {
			return !fs.ValidPath(key) || strings.HasPrefix(key, localFolder)
		})
	}
	_ = listAll(ctx, c.disk, uploadsFolder, func(info storage.Info) {
		if job, ok := loadRecord(ctx, c, info.Key, diskOnly, shareable); ok {
			jobs = append(jobs, job.Keys)
		} else {
			_ = c.disk.Delete(ctx, info.Key)
		}
	})
	return jobs
}

func (c *Cache) resumeUploads(ctx context.Context) {
	for _, keys := range c.unsent(ctx) {
		c.upload(keys, nil)
	}
}

func (c *Cache) finishUploads() {
	u := c.uploads
	close(u.closing)
	deadline := time.AfterFunc(closingGrace, u.tasks.cancel)
	u.tasks.wait()
	deadline.Stop()
	u.tasks.cancel()
	if left := u.count(); left > 0 {
		c.log.Warn("some uploads to the bucket did not finish; the next tfcache on this cache folder retries them", zap.Int("uploads", left))
	}
}

func (u *uploads) count() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.pending)
}

// share is an upload that the caller waits for, and that is tried once.
func (c *Cache) share(ctx context.Context, keys ...string) error {
	if c.bucket == nil {
		return nil
	}
	if err := c.send(ctx, keys); err != nil {
		return fmt.Errorf("uploading to %s: %w", c.bucket.store, err)
	}
	return nil
}
