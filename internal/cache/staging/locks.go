package staging

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
)

// Locks are the file locks of one cache folder. Where locks do not work, every
// method goes ahead without.
type Locks struct {
	// A holder shows that it is alive every Heartbeat. A waiter goes ahead without
	// the lock after Timeout with no such sign.
	Heartbeat, Timeout time.Duration

	files    filesys.FS
	cacheDir string
	log      *zap.Logger

	mu   sync.Mutex
	kept map[registry.Digest]*lockFile
}

// NewLocks takes no lock yet.
func NewLocks(files filesys.FS, cacheDir string, log *zap.Logger) *Locks {
	return &Locks{Heartbeat: 2 * time.Second, Timeout: 30 * time.Second, files: files, cacheDir: cacheDir, log: log, kept: map[registry.Digest]*lockFile{}}
}

// Lock keeps other processes from doing the work that has this name.
func (l *Locks) Lock(ctx context.Context, work string) (unlock func()) {
	lock := l.wait(ctx, layout.Lock(work), false)
	lock.startHeartbeat(l.Heartbeat)
	return lock.release
}

// Hold keeps every process from removing the archives and the tree that have this
// digest. Take it before looking at them.
func (l *Locks) Hold(ctx context.Context, digest registry.Digest) (release func()) {
	return l.wait(ctx, layout.Hold(digest), true).release
}

// HoldUntilClose is a Hold that the caller need not release.
func (l *Locks) HoldUntilClose(ctx context.Context, digest registry.Digest) {
	l.mu.Lock()
	kept := l.kept[digest]
	l.mu.Unlock()
	if kept != nil && kept.current() {
		return
	}
	if lock := l.wait(ctx, layout.Hold(digest), true); lock != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.kept[digest].release()
		l.kept[digest] = lock
	}
}

// ClaimUnused is the other side of Hold: if nobody holds the digest, nobody can until
// release. An error says that it cannot tell.
func (l *Locks) ClaimUnused(digest registry.Digest) (release func(), unused bool, _ error) {
	lock, err := tryLock(l.files, filepath.Join(l.cacheDir, layout.Hold(digest)), false)
	if lockUnknown(err) {
		return lock.release, false, err
	}
	return lock.release, !errors.Is(err, errLocked), nil
}

// Close releases what HoldUntilClose took.
func (l *Locks) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lock := range l.kept {
		lock.release()
	}
	clear(l.kept)
}

// RemoveIfIdle removes a lock file that nobody holds.
func (l *Locks) RemoveIfIdle(path string) {
	lock, _ := tryLock(l.files, path, false)
	lock.release()
}

// wait returns nil where the caller must do without: locks do not work, the holder
// shows no sign of life, or ctx has ended.
func (l *Locks) wait(ctx context.Context, key string, shared bool) *lockFile {
	var lastBeat time.Time
	path, heard := filepath.Join(l.cacheDir, key), time.Now()
	pauses := backoff.ExponentialBackOff{InitialInterval: 2 * time.Millisecond, Multiplier: 2, MaxInterval: 50 * time.Millisecond}
	for {
		lock, err := tryLock(l.files, path, shared)
		if err == nil {
			return lock
		}
		if !errors.Is(err, errLocked) {
			l.log.Debug("going on with no lock", zap.Error(err))
			return nil
		}
		if info, err := l.files.Stat(path); err == nil && !info.ModTime().Equal(lastBeat) {
			lastBeat, heard = info.ModTime(), time.Now()
		}
		if time.Since(heard) > l.Timeout {
			l.log.Warn("another tfcache holds a lock but seems suspended; going on without it", zap.String("lock", path))
			return nil
		}
		if !Sleep(ctx, pauses.NextBackOff()) {
			return nil
		}
	}
}

var errLocked = errors.New("locked by another process")

// lockUnknown tells a passing failure to try a lock, which somebody may well hold,
// from a file system on which locks do not work.
func lockUnknown(err error) bool { return filesys.OutOfDescriptors(err) || filesys.Broken(err) }

// lockFile is a held lock. The system lets go of it when its process dies. A nil
// one stands for a lock that could not be had, and does nothing.
type lockFile struct {
	*flock.Flock
	files         filesys.FS
	shared        bool
	stopHeartbeat context.CancelFunc // may be nil
}

// tryLock fails with errLocked if the lock is taken, and with any other error
// where locks do not work.
func tryLock(files filesys.FS, path string, shared bool) (*lockFile, error) {
	lock := &lockFile{Flock: flock.New(path), files: files, shared: shared}
	if err := files.Do(filesys.Lock, path, lock.try); err != nil {
		return nil, err
	}
	return lock, nil
}

func (l *lockFile) try() error {
	try := l.TryLock
	if l.shared {
		try = l.TryRLock
	}
	locked, err := try()
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(filepath.Dir(l.Path()), 0o700)
		if err == nil {
			locked, err = try()
		}
	}
	if err != nil || locked && l.current() {
		return err
	}
	_ = l.Unlock()
	return errLocked
}

// current reports whether the file that is locked is still the one at its path.
// A holder removes the file as it lets go, and a lock on a removed file keeps
// nobody out.
func (l *lockFile) current() bool {
	held, heldErr := l.Stat()
	named, namedErr := os.Stat(l.Path())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}

// startHeartbeat keeps moving the file's time, to show that the holder is not suspended.
func (l *lockFile) startHeartbeat(every time.Duration) {
	if l == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	l.stopHeartbeat = cancel
	go func() {
		for Sleep(ctx, every) {
			_ = l.files.Chtimes(l.Path(), time.Time{}, time.Now())
		}
	}()
}

func (l *lockFile) release() {
	if l == nil {
		return
	}
	if l.stopHeartbeat != nil {
		l.stopHeartbeat()
	}
	var removeErr error
	if !l.shared && l.current() {
		removeErr = l.files.Remove(l.Path())
	}
	_ = l.Unlock()
	if removeErr != nil {
		_ = l.files.Remove(l.Path()) // Windows removes only a file that nobody has open
	}
}

// Sleep reports false if ctx ended first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
