package cache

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

	"github.com/tfcache/tfcache/registry"
)

const (
	treesFolder = localFolder + "/trees"
	// treeTime is every unpacked file's time, in Unix seconds. Any write changes
	// it, and it survives tar, zip and file systems with coarse clocks.
	treeTime = 1_000_000_000
)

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

func (m manifest) size() (total int64) {
	for _, file := range m.Files {
		total += file.Size
	}
	return total
}

func (m manifest) tree(dir string, digest registry.Digest) Tree {
	return Tree{Dir: dir, Hash: m.Hash, Digest: digest, ArchiveSize: m.ArchiveSize, Size: m.size()}
}

func (c *Cache) treeDir(digest registry.Digest) string {
	return c.disk.Path(treesFolder + "/" + digest.String())
}

func (c *Cache) manifestKey(digest registry.Digest) string {
	return treesFolder + "/" + digest.String() + ".json"
}

func (c *Cache) loadManifest(ctx context.Context, digest registry.Digest) (manifest, bool) {
	return loadRecord(ctx, c, c.manifestKey(digest), diskOnly, func(m manifest) bool { return m.Hash == hashFiles(m.Files) })
}

// intactTree reports whether a tree has just its manifest's files, unchanged. It
// reads only those whose time has moved, as after a plain copy of the cache.
func (c *Cache) intactTree(ctx context.Context, digest registry.Digest) (manifest, bool) {
	contents, ok := c.loadManifest(ctx, digest)
	if !ok {
		return manifest{}, false
	}
	dir := c.treeDir(digest)
	err := contents.compare(dir, func(path string, info fs.FileInfo, want treeFile) bool {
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
		if !c.sound(file, info, want.Digest) {
			return false
		}
		_ = os.Chtimes(path, time.Time{}, time.Unix(treeTime, 0))
		return true
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.warn(dir, "an unpacked provider was changed, and will be unpacked again", zap.String("tree", dir), zap.Error(err))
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

// treeUsage is a tree's size and last use. Both are zero if its manifest is damaged.
type treeUsage struct {
	size int64
	used time.Time
}

// trees lists the trees on the disk.
func (c *Cache) trees(ctx context.Context) map[registry.Digest]treeUsage {
	found := map[registry.Digest]treeUsage{}
	entries, _ := os.ReadDir(c.disk.Path(treesFolder))
	for _, entry := range entries {
		digest, err := registry.ParseDigest(entry.Name())
		if err != nil {
			continue
		}
		var usage treeUsage
		if contents, ok := c.loadManifest(ctx, digest); ok {
			info, _ := c.disk.Stat(ctx, c.manifestKey(digest))
			usage = treeUsage{contents.size(), info.Modified}
		}
		found[digest] = usage
	}
	return found
}

// removeTree removes a tree, its manifest and its link records. Claim the digest
// first: see [Cache.claimUnused].
func (c *Cache) removeTree(ctx context.Context, digest registry.Digest) error {
	if err := c.takeAway(c.treeDir(digest)); err != nil {
		return err
	}
	return errors.Join(c.disk.Delete(ctx, c.manifestKey(digest)), removeAll(c.linksDir(digest)))
}
