package trees

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/registry"
)

// treeTime is every unpacked file's time, in Unix seconds. Any write changes it,
// and it survives tar, zip and file systems with coarse clocks.
const treeTime = 1_000_000_000

// manifest lists a tree's files. It lies beside the tree, since any file inside
// would count towards the hash. Its own time is the tree's last use.
type manifest struct {
	Hash        registry.Hash `json:"hash"`
	ArchiveSize int64         `json:"archive_size"`
	Files       []treeFile    `json:"files"` // sorted by name
}

type treeFile struct {
	Name   fileName        `json:"name"`
	Size   int64           `json:"size"`
	Mode   fs.FileMode     `json:"mode"`
	Digest registry.Digest `json:"sha256"`
}

// fileName is a slash-separated path in a tree. It is stored percent-encoded,
// because a zip's names need not be UTF-8.
type fileName string

func (n fileName) MarshalText() ([]byte, error) { return []byte(url.PathEscape(string(n))), nil }

func (n *fileName) UnmarshalText(text []byte) error {
	name, err := url.PathUnescape(string(text))
	*n = fileName(name)
	return err
}

// hashFiles computes "h1:" as dirhash.Hash1 does, from digests already known.
func hashFiles(files []treeFile) registry.Hash {
	summary := sha256.New()
	for _, file := range files {
		fmt.Fprintf(summary, "%s  %s\n", file.Digest, file.Name)
	}
	return registry.Hash("h1:" + base64.StdEncoding.EncodeToString(summary.Sum(nil)))
}

func (m manifest) tree(dir string, digest registry.Digest) Tree {
	tree := Tree{Dir: dir, Hash: m.Hash, Digest: digest, ArchiveSize: m.ArchiveSize}
	for _, file := range m.Files {
		tree.Size += file.Size
	}
	return tree
}

func (t *Trees) loadManifest(ctx context.Context, digest registry.Digest) (manifest, error) {
	return store.Load(ctx, t.store.Near, layout.Manifest(digest), func(m manifest) bool { return m.Hash == hashFiles(m.Files) })
}

// Describe returns what a tree's manifest says, and does not look at the tree.
func (t *Trees) Describe(ctx context.Context, digest registry.Digest) (Tree, bool) {
	contents, err := t.loadManifest(ctx, digest)
	return contents.tree(t.Dir(digest), digest), err == nil
}

// intact reports whether a tree has just its manifest's files, unchanged. It reads
// only those whose time has moved, as after a plain copy of the cache.
func (t *Trees) intact(ctx context.Context, digest registry.Digest) (manifest, bool) {
	contents, err := t.loadManifest(ctx, digest)
	if err != nil {
		return manifest{}, false
	}
	dir := t.Dir(digest)
	err = contents.compare(dir, func(path string, info fs.FileInfo, want treeFile) bool {
		if runtime.GOOS != "windows" && info.Mode().Perm() != want.Mode {
			_ = os.Chmod(path, want.Mode)
		}
		if info.ModTime().Equal(time.Unix(treeTime, 0)) {
			return true
		}
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		defer file.Close()
		if !t.store.HasDigest(file, info, want.Digest) {
			return false
		}
		_ = os.Chtimes(path, time.Time{}, time.Unix(treeTime, 0))
		return true
	})
	if store.Failure(err) != nil {
		t.store.Log.WarnOnce(dir, "an unpacked provider was changed, and will be unpacked again", zap.String("tree", dir), zap.Error(err))
	}
	return contents, err == nil
}

// compare walks dir, and says how it differs from the manifest. same judges each
// file that has the right name and size.
func (m manifest) compare(dir string, same func(path string, info fs.FileInfo, want treeFile) bool) error {
	unseen := make(map[fileName]treeFile, len(m.Files))
	for _, file := range m.Files {
		unseen[file.Name] = file
	}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name, _ := filepath.Rel(dir, path)
		want, listed := unseen[fileName(filepath.ToSlash(name))]
		if !listed {
			return fmt.Errorf("%q was added", name)
		}
		delete(unseen, want.Name)
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || info.Size() != want.Size || !same(path, info, want) {
			return fmt.Errorf("%q was changed", name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for name := range unseen {
		return fmt.Errorf("%q was removed", name)
	}
	return nil
}

// Verify hashes all of a tree's files, whatever their times, and says how the tree
// differs from its manifest. It returns the bytes that it read.
func (t *Trees) Verify(ctx context.Context, digest registry.Digest) (bytes int64, _ error) {
	contents, err := t.loadManifest(ctx, digest)
	if err != nil {
		return 0, errors.New("the list of them is missing or damaged")
	}
	err = contents.compare(t.Dir(digest), func(path string, _ fs.FileInfo, want treeFile) bool {
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		defer file.Close()
		got, err := staging.DigestOf(file)
		bytes += want.Size
		return err == nil && got == want.Digest && ctx.Err() == nil
	})
	return bytes, err
}
