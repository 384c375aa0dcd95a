// Package staging keeps files that are on their way into the cache, and the locks
// by which processes take turns. Everything is written under a unique name, and
// then renamed into place, so the locks only save work.
package staging

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/filesys"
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
	// Files makes every call to the disk that this folder is on.
	Files filesys.FS

	parent    string
	cacheDir  string // for errors
	downloads downloads
	deletions atomic.Int64

	mu     flight.Mutex
	path   string
	lock   *lockFile // nil where locks do not work
	closed bool
}

// NewDir returns a folder below parent, which is made when it is first needed.
func NewDir(files filesys.FS, parent, cacheDir string) *Dir {
	return &Dir{MaxDownload: 8 << 30, Files: files, parent: parent, cacheDir: cacheDir, mu: flight.NewMutex()}
}

func thisMachinePrefix() string {
	name, _ := os.Hostname()
	return dirPrefix + layout.ID(name)[:6] + "-"
}

func (d *Dir) newName() string {
	return filepath.Join(d.parent, thisMachinePrefix()+strings.ToLower(rand.Text()[:10]))
}

// Path returns the folder. It makes one at first, and again if that was deleted.
func (d *Dir) Path() (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return "", flight.ErrStopped
	}
	if d.path != "" {
		if _, err := d.Files.Stat(d.path); !filesys.Absent(err) {
			return d.path, err
		}
		d.deletions.Add(1)
		_ = d.remove()
	}
	// The lock comes first, so that no sweep sees the folder without it.
	err := errLocked
	for errors.Is(err, errLocked) {
		d.path = d.newName()
		d.lock, err = tryLock(d.Files, d.path+lockSuffix, false)
	}
	d.lock.startHeartbeat(dirHeartbeat)
	if !lockUnknown(err) {
		err = d.Files.MkdirAll(d.path, 0o700)
	}
	if err != nil {
		_ = d.remove()
		return "", err
	}
	return d.path, nil
}

// Deletions counts the times that the folder was found gone, as when the whole cache is deleted.
func (d *Dir) Deletions() int64 { return d.deletions.Load() }

// Subfolder makes a new folder inside, which only this user can enter.
func (d *Dir) Subfolder() (string, error) {
	dir, err := d.Path()
	if err != nil {
		return "", err
	}
	return d.Files.MkdirTemp(dir)
}

// Probe returns nil if a file of this size can be written here now.
func (d *Dir) Probe(size int64) error {
	dir, err := d.Path()
	if err != nil {
		return err
	}
	file, err := d.Files.CreateTemp(dir, "probe-")
	if err != nil {
		return err
	}
	defer d.Files.Remove(file.Name()) //nolint:errcheck // or else it goes with the folder
	file.Expect(size)
	chunk := make([]byte, min(size, ChunkSize))
	for offset := int64(0); offset < size && err == nil; offset += ChunkSize {
		_, err = file.WriteAt(chunk[:min(size-offset, ChunkSize)], offset)
	}
	return cmp.Or(err, file.Close())
}

// Discard removes a folder in one step, so that nobody sees part of it. A program
// that is running from it goes on running. It needs no room on the disk.
func (d *Dir) Discard(folder string) error {
	// If this process is killed, a sweep takes the bin for an abandoned staging folder.
	bin := d.newName()
	err := d.Files.Do(filesys.Remove, folder, func() error { return os.Rename(folder, bin) })
	if err == nil {
		_ = d.Files.RemoveAll(bin)
		return nil
	}
	if filesys.Broken(err) {
		return err
	}
	return d.Files.RemoveAll(folder)
}

// Close removes the folder for good. What it cannot remove is left to a later sweep.
func (d *Dir) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	return d.remove()
}

func (d *Dir) remove() error {
	if d.path == "" {
		return nil
	}
	err := d.Files.RemoveAll(d.path)
	d.lock.release()
	d.path, d.lock = "", nil
	return err
}

// Sweep removes the folders that dead processes left beside this one.
func (d *Dir) Sweep() {
	entries, _ := d.Files.ReadDir(d.parent)
	seen, ours := map[string]bool{}, thisMachinePrefix()
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), lockSuffix)
		if seen[name] || !strings.HasPrefix(name, dirPrefix) {
			continue
		}
		seen[name] = true
		path := filepath.Join(d.parent, name)
		if !strings.HasPrefix(name, ours) && d.changedWithin(path+lockSuffix, foreignDirLife) {
			continue
		}
		lock, err := tryLock(d.Files, path+lockSuffix, false)
		if err == nil {
			_ = d.Files.RemoveAll(path)
			lock.release()
		} else if !errors.Is(err, errLocked) && !lockUnknown(err) && !d.changedWithin(path, unlockedDirLife) {
			_ = errors.Join(d.Files.RemoveAll(path), d.Files.Remove(path+lockSuffix))
		}
	}
}

// changedWithin reports true if it cannot tell.
func (d *Dir) changedWithin(path string, duration time.Duration) bool {
	info, err := d.Files.Lstat(path)
	if err != nil {
		return !filesys.Absent(err)
	}
	return time.Since(info.ModTime()) < duration
}

// WriteError is a failure to write to the cache folder. It is never a miss, even
// if its cause is that a folder has gone.
type WriteError struct{ error }

func (e WriteError) Unwrap() error { return e.error }

// Explain adds the cause and the remedy to a failure to write to the cache folder.
func (d *Dir) Explain(err error) error {
	problem, advice := "cannot write to the cache folder %s", "check it, or choose another --cache-dir"
	switch _, explained := errors.AsType[WriteError](err); {
	case err == nil, explained, errors.Is(err, flight.ErrStopped):
		return err
	case filesys.Full(err):
		problem, advice = "the disk that holds the cache folder %s is full", `free some room, run "tfcache prune", or choose another --cache-dir`
	case filesys.Unwritable(err):
		problem, advice = "the cache folder %s is not writable", "fix its permissions, or choose another --cache-dir"
	case filesys.OutOfDescriptors(err):
		advice = "raise the limit on open files"
	}
	return WriteError{fmt.Errorf("%w: %w", remedy.Add(fmt.Errorf(problem, d.cacheDir), advice), err)}
}
