package trees

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"runtime"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/filesys"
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

// intact returns the manifest if a tree has just its files, unchanged. It reads only
// those whose time has moved, as after a plain copy of the cache.
func (t *Trees) intact(ctx context.Context, digest registry.Digest) (manifest, error) {
	contents, err := t.loadManifest(ctx, digest)
	if err != nil {
		return manifest{}, err
	}
	files, dir := t.store.Files, t.Dir(digest)
	err = contents.compare(files, dir, func(path string, info fs.FileInfo, want treeFile) (bool, error) {
		if runtime.GOOS != "windows" && info.Mode().Perm() != want.Mode {
			_ = files.Chmod(path, want.Mode)
		}
		if info.ModTime().Equal(time.Unix(treeTime, 0)) {
			return true, nil
		}
		file, err := files.Open(path)
		if err != nil {
			return false, err
		}
		defer file.Close()
		same, err := t.store.HasDigest(file, info, want.Digest)
		if same {
			_ = files.Chtimes(path, time.Time{}, time.Unix(treeTime, 0))
		}
		return same, err
	})
	if _, changed := errors.AsType[changeError](err); changed {
		t.store.Log.WarnOnce(dir, "an unpacked provider was changed, and will be unpacked again", zap.String("tree", dir), zap.Error(err))
		err = fs.ErrNotExist
	}
	return contents, err
}

// changeError says how a tree differs from its manifest.
type changeError struct {
	name fileName
	how  string
}

func (e changeError) Error() string { return fmt.Sprintf("%q was %s", e.name, e.how) }

// compare returns a changeError if dir differs from the manifest, and any other
// error if it cannot tell. same judges each file that has the right name and size.
func (m manifest) compare(files filesys.FS, dir string, same func(path string, info fs.FileInfo, want treeFile) (bool, error)) error {
	unseen := make(map[fileName]treeFile, len(m.Files))
	for _, file := range m.Files {
		unseen[file.Name] = file
	}
	err := walk(files, dir, "", func(name fileName, path string) error {
		want, listed := unseen[name]
		if !listed {
			return changeError{name, "added"}
		}
		delete(unseen, name)
		info, err := files.Lstat(path)
		unchanged := err == nil && info.Mode().IsRegular() && info.Size() == want.Size
		if unchanged {
			unchanged, err = same(path, info, want)
		}
		if !unchanged && (unlessAbsent(err) == nil || errors.Is(err, fs.ErrPermission)) {
			return changeError{name, "changed"}
		}
		return err
	})
	if err != nil {
		return err
	}
	for name := range unseen {
		return changeError{name, "removed"}
	}
	return nil
}

// walk calls each for all that is not a folder. prefix is dir's own name in the tree.
func walk(files filesys.FS, dir string, prefix fileName, each func(name fileName, path string) error) error {
	entries, err := files.ReadDir(dir)
	for _, entry := range entries {
		if err != nil {
			break
		}
		name, path := prefix+fileName(entry.Name()), filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			err = walk(files, path, name+"/", each)
		} else {
			err = each(name, path)
		}
	}
	return err
}

// Verify hashes all of a tree's files, whatever their times, and says how the tree
// differs from its manifest. It returns the bytes that it read.
func (t *Trees) Verify(ctx context.Context, digest registry.Digest) (bytes int64, _ error) {
	contents, err := t.loadManifest(ctx, digest)
	if err != nil {
		return 0, cmp.Or(store.Failure(err), errors.New("the list of them is missing or damaged"))
	}
	err = contents.compare(t.store.Files, t.Dir(digest), func(path string, _ fs.FileInfo, want treeFile) (bool, error) {
		file, err := t.store.Files.Open(path)
		if err != nil {
			return false, err
		}
		defer file.Close()
		got, err := staging.DigestOf(file)
		bytes += want.Size
		err = cmp.Or(err, ctx.Err())
		return err == nil && got == want.Digest, err
	})
	return bytes, err
}
