// Package treehash gives the "h1:" hash of an installed provider, and reads its
// files again only when the kernel says that one may have changed.
//
// The client skips this check for a provider that it attaches to, so it must be
// as good as the client's. Anyone can put a file's size and modification time
// back after an edit. Nobody can do that to its inode and change time.
package treehash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/registry"
)

// Listing describes a folder's files as they were at one moment.
type Listing struct {
	// Size is the total size of the files.
	Size int64

	dir        string // with links resolved
	files      string // each file's name, inode, size and times
	lastChange time.Time
}

// List describes the files in dir, without reading any.
func List(dir string) (Listing, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{dir: dir}
	var files strings.Builder
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := os.Stat(path) // The hash follows a link to a file, and so must this.
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file", path)
		}
		inode, changed := identify(info)
		fmt.Fprintf(&files, "%q %s %d %d %d\n", path, inode, info.Size(), info.ModTime().UnixNano(), changed.UnixNano())
		listing.Size += info.Size()
		if changed.After(listing.lastChange) {
			listing.lastChange = changed
		}
		return nil
	})
	listing.files = files.String()
	return listing, err
}

// Hash returns the hash of the listed files.
func (l Listing) Hash(ctx context.Context, folder records.Folder) (registry.Hash, error) {
	hash, err := folder.Once(ctx, l.key(), func() ([]byte, bool, error) {
		settled := l.settled(time.Now())
		hash, err := dirhash.HashDir(l.dir, "", dirhash.Hash1)
		if err != nil {
			return nil, false, err
		}
		if after, err := List(l.dir); err != nil || after.files != l.files {
			return nil, false, errors.New("its files changed while they were being read")
		}
		return []byte(hash), settled, nil
	})
	return registry.Hash(hash), err
}

func (l Listing) key() records.Key { return records.KeyOf("tree hash", l.files) }

// settled reports whether a write from now on would move a change time. File
// systems take that from a clock which ticks every few milliseconds, or in whole
// seconds, so a second write within one tick leaves no trace.
func (l Listing) settled(now time.Time) bool {
	tick := 20 * time.Millisecond
	if l.lastChange.Nanosecond() == 0 {
		tick = 2 * time.Second
	}
	return now.Sub(l.lastChange) > tick
}
