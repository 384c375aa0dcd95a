package atomicfile

import (
	"os"
	"path/filepath"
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
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}

// TempDir makes a folder for less than a minute's work, and removes those that
// killed processes left under the same prefix. No user's file may have that.
func TempDir(parent, prefix string) (string, error) {
	SweepNamed(parent, prefix)
	return os.MkdirTemp(parent, prefix)
}
