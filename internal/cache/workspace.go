package cache

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	workspacePrefix = "tfcache-work-"
	lockSuffix      = ".lock"

	workspaceBeat = 15 * time.Second
	// A lock may not reach across machines, so another machine's workspace counts
	// as abandoned only after this long with no beat.
	foreignWorkspaceLife = 2 * time.Minute
	// Where locks do not work at all, there is only age to go by.
	unlockedWorkspaceLife = 24 * time.Hour
)

// workspace is one process's folder for unfinished files. A lock beside it tells
// other processes whether its owner is alive.
type workspace struct {
	parent string

	mu     sync.Mutex
	path   string
	lock   *lockFile // nil where locks do not work
	closed bool
}

func thisMachinePrefix() string {
	name, _ := os.Hostname()
	return workspacePrefix + fingerprint(name)[:6] + "-"
}

// dir returns the folder. It makes one at first, and again if that was deleted.
func (w *workspace) dir() (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return "", errClosed
	}
	if w.path != "" {
		if _, err := os.Stat(w.path); err == nil {
			return w.path, nil
		}
		_ = w.remove()
	}
	// The lock comes first, so that no sweep sees the folder without it.
	for err := errLocked; errors.Is(err, errLocked); {
		w.path = filepath.Join(w.parent, thisMachinePrefix()+strings.ToLower(rand.Text()[:10]))
		w.lock, err = tryLock(w.path+lockSuffix, false)
	}
	if w.lock != nil {
		w.lock.beat(workspaceBeat)
	}
	if err := os.MkdirAll(w.path, 0o700); err != nil {
		_ = w.remove()
		return "", err
	}
	return w.path, nil
}

// subfolder makes a new folder inside.
func (w *workspace) subfolder() (string, error) {
	dir, err := w.dir()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(dir, "")
}

func (w *workspace) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	return w.remove()
}

func (w *workspace) remove() error {
	err := removeAll(w.path)
	if w.lock != nil {
		w.lock.release()
	}
	w.path, w.lock = "", nil
	return err
}

// sweep removes the workspaces of dead processes.
func (w *workspace) sweep() {
	entries, _ := os.ReadDir(w.parent)
	seen, ours := map[string]bool{}, thisMachinePrefix()
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), lockSuffix)
		if seen[name] || !strings.HasPrefix(name, workspacePrefix) {
			continue
		}
		seen[name] = true
		path := filepath.Join(w.parent, name)
		if !strings.HasPrefix(name, ours) && changedWithin(path+lockSuffix, foreignWorkspaceLife) {
			continue
		}
		switch lock, err := tryLock(path+lockSuffix, false); {
		case err == nil:
			_ = removeAll(path)
			lock.release()
		case !errors.Is(err, errLocked) && !changedWithin(path, unlockedWorkspaceLife):
			_ = errors.Join(removeAll(path), os.Remove(path+lockSuffix))
		}
	}
}

func changedWithin(path string, duration time.Duration) bool {
	info, err := os.Lstat(path)
	return err == nil && time.Since(info.ModTime()) < duration
}

// removeAll also removes folders that were made read-only.
func removeAll(path string) error {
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
