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
)

// Write replaces path with data. See [Stream].
func Write(path string, data []byte, perm fs.FileMode) error {
	return Stream(path, perm, fillWith(data))
}

func fillWith(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// Stream replaces path with what fill writes. The file gets perm, less the
// umask. A link at path is replaced, not followed. After an error, path is as
// it was.
func Stream(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	Sweep(path)
	return replace(path, filepath.Dir(path), perm, fill)
}

func stagingPrefix(path string) string { return "." + filepath.Base(path) + ".tfcache-" }

// replace makes the new file in the folder staging, and then moves it to path.
func replace(path, staging string, perm fs.FileMode, fill func(io.Writer) error) error {
	staged := filepath.Join(staging, stagingPrefix(path)+rand.Text()[:10])
	file, err := os.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, errors.Unwrap(err))
	}
	err = fill(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		_ = os.Remove(staged)
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
