package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"
)

var errLocked = errors.New("locked by another process")

// lockFile is a held lock. The system lets go of it when its process dies.
type lockFile struct {
	*flock.Flock
	shared bool
	quiet  context.CancelFunc // ends the heartbeat; may be nil
}

// tryLock fails with errLocked if the lock is taken, and with any other error
// where locks do not work.
func tryLock(path string, shared bool) (*lockFile, error) {
	lock := &lockFile{Flock: flock.New(path), shared: shared}
	try := lock.TryLock
	if shared {
		try = lock.TryRLock
	}
	locked, err := try()
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			locked, err = try()
		}
	}
	if err != nil {
		return nil, err
	}
	if locked && lock.current() {
		return lock, nil
	}
	_ = lock.Unlock()
	return nil, errLocked
}

// current reports whether the file that is locked is still the one at its path.
// A holder removes the file as it lets go, and a lock on a removed file keeps
// nobody out.
func (l *lockFile) current() bool {
	held, heldErr := l.Stat()
	named, namedErr := os.Stat(l.Path())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}

// beat keeps moving the file's time, to show that the holder is not suspended.
func (l *lockFile) beat(every time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	l.quiet = cancel
	go func() {
		for sleep(ctx, every) {
			_ = os.Chtimes(l.Path(), time.Time{}, time.Now())
		}
	}()
}

func (l *lockFile) release() {
	if l.quiet != nil {
		l.quiet()
	}
	stays := !l.shared && l.current() && os.Remove(l.Path()) != nil
	_ = l.Unlock()
	if stays {
		_ = os.Remove(l.Path()) // Windows removes only a file that nobody has open
	}
}

// waitForLock returns nil where the caller must do without: locks do not work,
// the holder shows no sign of life, or ctx has ended.
func (c *Cache) waitForLock(ctx context.Context, path string, shared bool) *lockFile {
	var lastBeat time.Time
	heard := time.Now()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		lock, err := tryLock(path, shared)
		if err == nil {
			return lock
		}
		if !errors.Is(err, errLocked) {
			c.log.Debug("going on with no lock", zap.Error(err))
			return nil
		}
		if info, err := os.Stat(path); err == nil && !info.ModTime().Equal(lastBeat) {
			lastBeat, heard = info.ModTime(), time.Now()
		}
		if time.Since(heard) > c.pace.lockLife {
			c.log.Warn("another tfcache holds a lock but seems suspended; going on without it", zap.String("lock", path))
			return nil
		}
		if !sleep(ctx, pause) {
			return nil
		}
	}
}

// lock keeps other processes from doing the work that has this name, if it can.
func (c *Cache) lock(ctx context.Context, name string) (unlock func()) {
	lock := c.waitForLock(ctx, c.localPath("locks", fingerprint(name)), false)
	if lock == nil {
		return func() {}
	}
	lock.beat(c.pace.heartbeat)
	return lock.release
}
