// Package link puts a package that the cache has unpacked (a tree) into a unit,
// as a link or a copy, and tells what a unit's provider folder holds.
package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/registry"
)

// Mode is how a provider gets from the cache into a unit.
type Mode string

// The modes.
const (
	Auto    Mode = "auto" // a link, or a copy where none can be made
	Symlink Mode = "symlink"
	Copy    Mode = "copy"
)

// Linker serves any number of units at once.
type Linker struct {
	Cache *cache.Cache
	Mode  Mode
	// Symlink is [os.Symlink], except in tests.
	Symlink func(target, link string) error
	// Log should drop repeated messages, as every unit gives the same ones.
	Log *zap.Logger
	// PlacedBytes adds up the archives of the packages that were new to a unit.
	PlacedBytes atomic.Int64
}

// Place makes dir a link to the tree, or a copy of it. present says that dir is
// known to hold the same files already.
func (l *Linker) Place(dir datadir.ProviderDir, tree cache.Tree, present bool) error {
	if err := l.linkOrCopy(dir, tree, present); err != nil {
		return fmt.Errorf("installing %s %s: %w", dir.Provider, dir.Version, err)
	}
	if !present {
		l.PlacedBytes.Add(tree.ArchiveSize)
	}
	return nil
}

func (l *Linker) linkOrCopy(dir datadir.ProviderDir, tree cache.Tree, present bool) error {
	if l.Mode != Copy {
		// The link is recorded first, so that prune never meets one that it does not know.
		if err := l.Cache.Linked(tree, dir.Path); err != nil {
			l.Log.Debug("the link is not recorded", zap.String("link", dir.Path), zap.Error(err))
		}
		if dir.Target() == tree.Dir {
			return nil
		}
		var refused error
		err := dir.Replace(func(path string) error {
			refused = l.Symlink(tree.Dir, path)
			return refused
		})
		switch {
		case refused == nil:
			return err
		case l.Mode == Symlink:
			return fmt.Errorf("%w; use --link auto or --link copy", refused)
		}
		if failure, ok := errors.AsType[*os.LinkError](refused); ok {
			refused = failure.Err // without its paths, the warning is the same for all units
		}
		l.Log.Warn(fmt.Sprintf("providers are copied into each unit, because links cannot be made (%v); "+
			"allow symbolic links (on Windows, turn on Developer Mode), or silence this with --link copy", refused))
	}
	if present && dir.Target() == "" {
		markAsCopy(dir.Path, tree)
		return nil
	}
	return dir.Replace(func(path string) error {
		err := copyFiles(tree.Dir, path)
		if err == nil {
			markAsCopy(path, tree)
		}
		return err
	})
}

// markAsCopy sets the files' times. Where it cannot, the next init reads the files.
func markAsCopy(dir string, tree cache.Tree) {
	files, _ := filesIn(dir)
	for name := range files {
		_ = os.Chtimes(filepath.Join(dir, name), time.Time{}, copyTime(tree))
	}
}

// copyTime is the modification time by which a copy is known without reading it;
// a marker file would change the hash. It is an even second between 2001 and
// 2018, which any file system can store.
func copyTime(tree cache.Tree) time.Time {
	return time.Unix(1e9+2*int64(binary.BigEndian.Uint32(tree.Digest[:])>>4), 0)
}

// copyFiles makes files that their owner may write, as the client's own are.
func copyFiles(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.Mkdir(filepath.Join(to, name), 0o755)
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file, err := os.Open(filepath.Join(from, name))
		if err != nil {
			return err
		}
		defer file.Close()
		return CreateFile(filepath.Join(to, name), info.Mode().Perm()|0o200, file)
	})
}

// CreateFile fills a file that must not exist yet.
func CreateFile(path string, mode os.FileMode, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// Digest names the archive behind a link that tfcache made, to this cache or
// another, whether or not the tree is still there.
func Digest(dir datadir.ProviderDir) (_ registry.Digest, ours bool) {
	target := dir.Target()
	digest, err := registry.ParseDigest(filepath.Base(target))
	return digest, err == nil && filepath.Base(filepath.Dir(target)) == "trees"
}

// IsForeign reports whether dir has files that tfcache did not link.
func IsForeign(dir datadir.ProviderDir) bool {
	_, ours := Digest(dir)
	return !ours && dir.Usable()
}

// Tree returns this cache's tree, if dir links to it and it is intact.
func (l *Linker) Tree(dir datadir.ProviderDir) (cache.Tree, bool) {
	digest, ours := Digest(dir)
	if !ours {
		return cache.Tree{}, false
	}
	tree, intact := l.Cache.TreeOf(digest)
	return tree, intact && tree.Dir == dir.Target()
}

// Holds reports whether dir has the tree's files, or had them until its cache
// was deleted. It reads them only if neither a link nor their times tell.
func Holds(dir datadir.ProviderDir, tree cache.Tree) bool {
	if digest, ours := Digest(dir); ours {
		return digest == tree.Digest
	}
	sameSizes, ourCopy := Resembles(dir, tree)
	if ourCopy || !sameSizes {
		return ourCopy
	}
	hash, err := dir.Hash()
	return err == nil && hash == tree.Hash
}

// Resembles compares the files' names and sizes. ourCopy says that they also
// have the time that tfcache gives to a copy of this tree.
func Resembles(dir datadir.ProviderDir, tree cache.Tree) (sameSizes, ourCopy bool) {
	mine, myErr := filesIn(dir.Path)
	theirs, theirErr := filesIn(tree.Dir)
	ourCopy = true
	sameSizes = myErr == nil && theirErr == nil && maps.EqualFunc(mine, theirs, func(a, b fs.FileInfo) bool {
		ourCopy = ourCopy && a.ModTime().Equal(copyTime(tree))
		return a.Size() == b.Size()
	})
	return sameSizes, sameSizes && ourCopy
}

func filesIn(dir string) (map[string]fs.FileInfo, error) {
	files := map[string]fs.FileInfo{}
	return files, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = entry.Info()
		}
		return err
	})
}
