package atomicfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// abandonedAfter is how long unfinished work must lie unchanged before it is
// taken for the remains of a killed process.
const abandonedAfter = time.Minute

// Sweep removes what killed writers of path left beside it. Each write does that
// too, but there may never be another.
func Sweep(path string) { SweepNamed(filepath.Dir(path), stagingPrefix(path)) }

// SweepNamed removes the abandoned files, folders and links in dir whose names
// begin with prefix. What it cannot remove is left for the next sweep.
func SweepNamed(dir, prefix string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) && abandoned(filepath.Join(dir, entry.Name())) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

// abandoned looks inside a folder too, whose own time stands still while one
// large file is written.
func abandoned(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || time.Since(info.ModTime()) <= abandonedAfter {
		return false
	}
	if !info.IsDir() {
		return true
	}
	entries, _ := os.ReadDir(path)
	return !slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return !abandoned(filepath.Join(path, entry.Name())) })
}

// TempDir makes a folder for less than a minute's work, and removes those that
// killed processes left under the same prefix. No user's file may have that.
func TempDir(parent, prefix string) (string, error) {
	SweepNamed(parent, prefix)
	return os.MkdirTemp(parent, prefix)
}
