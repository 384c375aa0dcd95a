// Package statedir is the user's state folder, which holds tfcache's notes on
// units and runs. Unlike the cache they cannot be fetched again, and some may
// hold secrets, so only their owner can read them.
//
// A cache folder can hold notes too. Earlier releases kept them all there, and
// a CI runner may keep no other folder. [Notes] reads and writes both places.
package statedir

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/tfcache/tfcache/internal/atomicfile"
)

// Locate returns the state folder for an environment, or "" if that names no home.
func Locate(getenv func(name string) string) string { return locate(runtime.GOOS, getenv) }

func locate(system string, getenv func(string) string) string {
	// The XDG specification has a relative path ignored.
	if base := getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "tfcache")
	}
	variable, below := "HOME", ".local/state/tfcache"
	switch system {
	case "darwin":
		below = "Library/Application Support/tfcache"
	case "windows":
		variable, below = "LOCALAPPDATA", "tfcache-state" // "tfcache" there is the cache
	}
	if getenv(variable) == "" {
		return ""
	}
	dir, _ := filepath.Abs(filepath.Join(getenv(variable), below)) // it is empty after an error
	return dir
}

var errNoFolder = errors.New("there is no state folder, as neither HOME nor XDG_STATE_HOME is set")

// Remedy says what to do when a note cannot be written.
const Remedy = "make that folder writable, or set XDG_STATE_HOME to one that is"

// Notes is a folder of small files in the state folder, together with the
// folder of the same name in the cache. The zero value keeps nothing.
type Notes struct {
	own, inCache atomicfile.Folder
	copies       bool
}

// Open returns the top of the state folder dir, and makes nothing. inCache is
// its counterpart in the cache folder. With copies, what holds no secret is
// written there too.
func Open(dir string, inCache atomicfile.Folder, copies bool) Notes {
	return Notes{own: atomicfile.Folder{Dir: dir}, inCache: inCache, copies: copies}
}

// In returns the named folder inside this one.
func (n Notes) In(name string) Notes {
	for _, folder := range []*atomicfile.Folder{&n.own, &n.inCache} {
		if folder.Dir != "" {
			*folder = folder.In(name)
		}
	}
	return n
}

// Own makes the folder in the state folder, and returns its path.
func (n Notes) Own() (string, error) {
	if n.own.Dir == "" {
		return "", errNoFolder
	}
	return n.own.Dir, os.MkdirAll(n.own.Dir, 0o700)
}

// Dirs returns the folder's path in the state folder and in the cache, for
// reading. One that there is no place for is empty.
func (n Notes) Dirs() (own, inCache string) { return n.own.Dir, n.inCache.Dir }

// Write replaces a note that holds no secret, in both places.
func (n Notes) Write(name string, text []byte) error {
	return errors.Join(n.WriteOwn(name, text), n.WriteCopy(name, text))
}

// WriteOwn replaces a note in the state folder.
func (n Notes) WriteOwn(name string, text []byte) error {
	if n.own.Dir == "" {
		return errNoFolder
	}
	return n.own.Write(name, text, 0o600)
}

// WriteCopy replaces a note in the cache, if copies are kept or one is there
// already. Others may read the cache: text must hold no secret, and no digest
// of one, since a short secret can be guessed from its digest.
func (n Notes) WriteCopy(name string, text []byte) error {
	if n.inCache.Dir == "" {
		return nil
	}
	if _, err := os.Lstat(n.inCache.Path(name)); err != nil && !n.copies {
		return nil
	}
	return n.inCache.Write(name, text, 0o600)
}

// Remove takes a note out of both places.
func (n Notes) Remove(name string) error {
	return errors.Join(remove(n.own, name), n.RemoveCopy(name))
}

// RemoveCopy takes a note out of the cache.
func (n Notes) RemoveCopy(name string) error { return remove(n.inCache, name) }

func remove(folder atomicfile.Folder, name string) error {
	if _, err := os.Lstat(folder.Path(name)); err != nil || folder.Dir == "" {
		return nil
	}
	return os.Remove(folder.Path(name))
}

// Note is the content of one file. Text is nil if there is none that can be read.
type Note struct {
	Text     []byte
	Modified time.Time
}

// Read returns a note as each place has it.
func (n Notes) Read(name string) (own, inCache Note) {
	return read(n.own, name), read(n.inCache, name)
}

func read(folder atomicfile.Folder, name string) (note Note) {
	info, err := os.Stat(folder.Path(name))
	if folder.Dir == "" || err != nil || !info.Mode().IsRegular() {
		return Note{}
	}
	note.Text, _ = os.ReadFile(folder.Path(name)) // the caller still learns that there is a note
	note.Modified = info.ModTime()
	return note
}

// Exists reports whether there is a file, even one that cannot be read.
func (n Note) Exists() bool { return !n.Modified.IsZero() }

// KeepCopy dates the cache's copy of a note anew, as pruning takes those that are long unused.
func (n Notes) KeepCopy(name string) {
	if n.inCache.Dir != "" {
		_ = os.Chtimes(n.inCache.Path(name), time.Time{}, time.Now()) // a cache that cannot be written to is not pruned either
	}
}

// RemoveIdle removes the entries of the state folder's side that have not
// changed for so long. What it cannot remove is left for the next call.
func (n Notes) RemoveIdle(age time.Duration) {
	entries, _ := os.ReadDir(n.own.Dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > age {
			_ = os.RemoveAll(n.own.Path(entry.Name()))
		}
	}
}

// Scratch makes a private folder for files that hold secrets, which the caller
// removes. One that a killed process left goes after a week.
func (n Notes) Scratch() (string, error) {
	n = n.In("tmp")
	n.RemoveIdle(7 * 24 * time.Hour)
	if parent, err := n.Own(); err == nil {
		if dir, err := os.MkdirTemp(parent, ""); err == nil {
			return dir, nil
		}
	}
	return os.MkdirTemp("", "tfcache-run-")
}
