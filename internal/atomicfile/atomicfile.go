// Package atomicfile replaces a file so that readers, and the next run after a
// kill, see either the old bytes or the new ones.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// abandonedAfter is how long a staging file must lie unchanged before it is
// taken for the remains of a killed process.
const abandonedAfter = time.Minute

// Write replaces path with data. See [Stream].
func Write(path string, data []byte, perm fs.FileMode) error {
	return Stream(path, perm, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Stream replaces path with what fill writes. The file gets perm, less the
// umask. A link at path is replaced, not followed. After an error, path is as
// it was.
func Stream(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	dir, prefix := filepath.Dir(path), "."+filepath.Base(path)+".tfcache-"
	sweep(dir, prefix)
	staged := filepath.Join(dir, prefix+rand.Text()[:10])
	file, err := os.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, errors.Unwrap(err))
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		_ = os.Remove(staged)
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// sweep removes what killed writers of the same file left behind.
func sweep(dir, prefix string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
