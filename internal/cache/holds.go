package cache

import (
	"context"
	"errors"
	"sync"

	"github.com/tfcache/tfcache/registry"
)

func (c *Cache) holdPath(digest registry.Digest) string {
	return c.localPath("locks", digest.String()+".hold")
}

// hold keeps any process from removing the blobs and the tree of a digest. Take
// it before looking at them.
func (c *Cache) hold(ctx context.Context, digest registry.Digest) (release func()) {
	if lock := c.waitForLock(ctx, c.holdPath(digest), true); lock != nil {
		return lock.release
	}
	return func() {}
}

// claimUnused is the other side of hold: if nobody holds the digest, nobody can
// until release. Where locks do not work, everything counts as unused.
func (c *Cache) claimUnused(digest registry.Digest) (release func(), unused bool) {
	lock, err := tryLock(c.holdPath(digest), false)
	if err != nil {
		return func() {}, !errors.Is(err, errLocked)
	}
	return lock.release, true
}

// holds are those that last until Close.
type holds struct {
	mu    sync.Mutex
	locks map[registry.Digest]*lockFile
}

// keep is a hold until Close.
func (c *Cache) keep(ctx context.Context, digest registry.Digest) {
	h := &c.holds
	h.mu.Lock()
	held := h.locks[digest]
	h.mu.Unlock()
	if held != nil && held.current() {
		return
	}
	lock := c.waitForLock(ctx, c.holdPath(digest), true)
	if lock == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if old := h.locks[digest]; old != nil {
		old.release()
	}
	if h.locks == nil {
		h.locks = map[registry.Digest]*lockFile{}
	}
	h.locks[digest] = lock
}

func (h *holds) releaseAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, lock := range h.locks {
		lock.release()
	}
	h.locks = nil
}
