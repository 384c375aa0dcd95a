// Package staging keeps files that are on their way into the cache, and the locks
// by which processes take turns. Everything is written under a unique name, and
// then renamed into place, so the locks only save work.
package staging

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/remedy"
)

const (
	dirPrefix  = "tfcache-work-"
	lockSuffix = ".lock"

	dirHeartbeat = 15 * time.Second
	// A lock may not reach across machines, so another machine's folder counts as
	// abandoned only after this long with no heartbeat.
	foreignDirLife = 2 * time.Minute
	// Where locks do not work at all, there is only age to go by.
	unlockedDirLife = 24 * time.Hour
)

// Dir is one process's folder for unfinished files. A lock beside it tells other
// processes whether its owner is alive.
type Dir struct {
	// MaxDownload bounds the bytes of one [Download].
	MaxDownload int64
	// WriteAt writes every download and unpacked file. A test can make it fail.
	WriteAt func(*os.File, []byte, int64) (int, error)

	parent    string
	cacheDir  string // for errors
	downloads downloads

	mu     sync.Mutex
	path   string
	lock   *lockFile // nil where locks do not work
	closed bool
}

// NewDir returns a folder below parent, which is made when it is first needed.
func NewDir(parent, cacheDir string) *Dir {
	return &Dir{MaxDownload: 8 << 30, WriteAt: (*os.File).WriteAt, parent: parent, cacheDir: cacheDir}
}

func thisMachinePrefix() string {
	name, _ := os.Hostname()
	return dirPrefix + layout.ID(name)[:6] + "-"
}

// Path returns the folder. It makes one at first, and again if that was deleted.
func (d *Dir) Path() (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return "", flight.ErrStopped
	}
	if d.path != "" {
		if _, err := os.Stat(d.path); err == nil {
			return d.path, nil
		}
		_ = d.remove()
	}
	// The lock comes first, so that no sweep sees the folder without it.
	for err := errLocked; errors.Is(err, errLocked); {
		d.path = filepath.Join(d.parent, thisMachinePrefix()+strings.ToLower(rand.Text()[:10]))
		d.lock, err = tryLock(d.path+lockSuffix, false)
	}
	d.lock.startHeartbeat(dirHeartbeat)
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		_ = d.remove()
		return "", err
	}
	return d.path, nil
}

// Subfolder makes a new folder inside, which only this user can enter.
func (d *Dir) Subfolder() (string, error) {
	dir, err := d.Path()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(dir, "")
}

// Discard removes a folder in one step, so that nobody sees part of it. A program
// that is running from it goes on running.
func (d *Dir) Discard(folder string) error {
	// On a full disk there may be no room for a subfolder, and removing is the cure.
	if bin, err := d.Subfolder(); err == nil {
		defer RemoveAll(bin) //nolint:errcheck // Close tries again
		_ = os.Rename(folder, filepath.Join(bin, "old"))
	}
	return RemoveAll(folder)
}

// Close removes the folder for good.
func (d *Dir) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	return d.remove()
}

func (d *Dir) remove() error {
	err := RemoveAll(d.path)
	d.lock.release()
	d.path, d.lock = "", nil
	return err
}

// Sweep removes the folders that dead processes left beside this one.
func (d *Dir) Sweep() {
	entries, _ := os.ReadDir(d.parent)
	seen, ours := map[string]bool{}, thisMachinePrefix()
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), lockSuffix)
		if seen[name] || !strings.HasPrefix(name, dirPrefix) {
			continue
		}
		seen[name] = true
		path := filepath.Join(d.parent, name)
		if !strings.HasPrefix(name, ours) && changedWithin(path+lockSuffix, foreignDirLife) {
			continue
		}
		lock, err := tryLock(path+lockSuffix, false)
		if err == nil {
			_ = RemoveAll(path)
			lock.release()
		} else if !errors.Is(err, errLocked) && !changedWithin(path, unlockedDirLife) {
			_ = errors.Join(RemoveAll(path), os.Remove(path+lockSuffix))
		}
	}
}

func changedWithin(path string, duration time.Duration) bool {
	info, err := os.Lstat(path)
	return err == nil && time.Since(info.ModTime()) < duration
}

// RemoveAll also removes folders that were made read-only.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

// Explain adds the cause and the remedy to a failure to write to the cache folder.
func (d *Dir) Explain(err error) error {
	switch {
	case err == nil, errors.Is(err, flight.ErrStopped):
		return err
	case DiskFull(err):
		return fmt.Errorf("%w: %w", remedy.Add(fmt.Errorf("the disk that holds the cache folder %s is full", d.cacheDir), `free some room, run "tfcache prune", or choose another --cache-dir`), err)
	case Unwritable(err):
		return fmt.Errorf("%w: %w", remedy.Add(fmt.Errorf("the cache folder %s is not writable", d.cacheDir), "fix its permissions, or choose another --cache-dir"), err)
	default:
		return fmt.Errorf("%w: %w", remedy.Add(fmt.Errorf("cannot write to the cache folder %s", d.cacheDir), "check it, or choose another --cache-dir"), err)
	}
}

// DiskFull reports whether a write failed for lack of room or quota.
func DiskFull(err error) bool {
	const handleDiskFull, diskFull = syscall.Errno(39), syscall.Errno(112) // Windows' own codes
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) ||
		runtime.GOOS == "windows" && (errors.Is(err, handleDiskFull) || errors.Is(err, diskFull))
}

// Unwritable reports whether a write failed because of permissions, or a read-only file system.
func Unwritable(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}
