// Package trees unpacks providers' archives into the read-only folders that units
// link to, checks that those are still intact, and keeps track of the links.
package trees

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Tree is a package's unpacked files.
type Tree struct {
	// Dir is absolute. Its files are read-only, and it holds nothing else.
	Dir    string
	Hash   registry.Hash // "h1:"
	Digest registry.Digest
	// ArchiveSize and Size are the bytes before and after unpacking.
	ArchiveSize, Size int64
}

// Trees are those of one cache folder. Each is named by its archive's digest, so
// packages with the same bytes share one.
type Trees struct {
	Limits Limits
	store  *store.Store
}

// Limits bound what one archive may unpack to.
type Limits struct {
	Bytes   int64
	Entries int
}

// New keeps trees on a store's disk.
func New(s *store.Store) *Trees { return &Trees{Limits{Bytes: 16 << 30, Entries: 100_000}, s} }

// Dir is where a digest's tree is, if it has one.
func (t *Trees) Dir(digest registry.Digest) string { return t.store.Disk.Path(layout.Tree(digest)) }

// Exists reports whether a digest has a tree, intact or not, or may have.
func (t *Trees) Exists(digest registry.Digest) bool {
	_, err := t.store.Files.Stat(t.Dir(digest))
	return !filesys.Absent(err)
}

// Use returns a digest's tree, if it has one that is intact. That counts as a
// use, and no prune removes the tree until this process closes the cache. A tree
// that is missing or changed is a miss, as [store.Failure] tells.
func (t *Trees) Use(ctx context.Context, digest registry.Digest) (Tree, error) {
	t.store.Locks.HoldUntilClose(ctx, digest)
	contents, err := t.intact(ctx, digest)
	if err != nil {
		return Tree{}, err
	}
	t.store.Touch(layout.Manifest(digest))
	return contents.tree(t.Dir(digest), digest), nil
}

// OpenArchive returns a verified archive, which its caller closes. It may download
// the archive first.
type OpenArchive func() (*os.File, registry.Digest, error)

// Build is Use for the archive that open gives, and unpacks it if need be. If open
// starts the download that has this name, unpacking begins as the archive arrives.
func (t *Trees) Build(ctx context.Context, download string, open OpenArchive) (Tree, error) {
	return t.build(ctx, download, open, false)
}

// Rebuild replaces a tree that may look intact.
func (t *Trees) Rebuild(ctx context.Context, open OpenArchive) (Tree, error) {
	return t.build(ctx, "", open, true)
}

func (t *Trees) build(ctx context.Context, download string, open OpenArchive, replace bool) (Tree, error) {
	defer t.store.Fill()()
	// A cache that cannot be written to may still have the tree.
	dir, dirErr := t.store.Staging.Subfolder()
	defer t.store.Files.RemoveAll(dir) //nolint:errcheck // it goes with the staging folder
	stream := t.StartStream(ctx, download, dir)
	defer stream.Stop()
	archive, digest, err := open()
	if err != nil {
		return Tree{}, err
	}
	defer archive.Close()

	unlock := t.store.Locks.Lock(ctx, layout.Manifest(digest))
	defer unlock()
	if !replace {
		if tree, err := t.Use(ctx, digest); err == nil {
			return tree, nil
		}
	}
	if dirErr != nil {
		return Tree{}, t.store.Staging.Explain(dirErr)
	}
	staged := filepath.Join(dir, "tree")
	contents, err := t.unpack(ctx, archive, staged, stream)
	if err == nil {
		err = t.checkWhole(contents, staged)
	}
	if err == nil && replace {
		// The old tree goes only now, because units still link it.
		err = t.store.Staging.Explain(t.store.Staging.Discard(t.Dir(digest)))
	}
	if err != nil {
		return Tree{}, err
	}
	return t.publish(ctx, digest, contents, staged)
}

// checkWhole finds out if files went while others were being unpacked, as they do
// when somebody deletes the cache. The error then matches [fs.ErrNotExist].
func (t *Trees) checkWhole(contents manifest, staged string) error {
	err := contents.compare(t.store.Files, staged, func(string, fs.FileInfo, treeFile) (bool, error) { return true, nil })
	if change, changed := errors.AsType[changeError](err); changed {
		err = fmt.Errorf("%w: %w", change, fs.ErrNotExist)
	}
	return t.store.Staging.Explain(err)
}

// publish renames a staged tree into place. The manifest goes first: it follows
// from the digest alone, and with no tree it is a plain miss.
func (t *Trees) publish(ctx context.Context, digest registry.Digest, contents manifest, staged string) (Tree, error) {
	if err := store.Save(ctx, t.store, layout.Manifest(digest), contents); err != nil {
		return Tree{}, err
	}
	t.store.Touch(layout.Manifest(digest))
	tree := contents.tree(t.Dir(digest), digest)
	err := t.store.Files.Rename(staged, tree.Dir)
	if err != nil {
		// Where locks do not work, another process may have come first.
		if _, err := t.intact(ctx, digest); err == nil {
			return tree, nil
		}
		err = t.store.Staging.Discard(tree.Dir)
		if err == nil {
			err = t.store.Files.Rename(staged, tree.Dir)
		}
	}
	if err != nil {
		return Tree{}, t.store.Staging.Explain(err)
	}
	t.store.EvictIfOver(tree.Size)
	return tree, nil
}

// Remove removes a tree, its manifest and its link records. Call
// [staging.Locks.ClaimUnused] first.
func (t *Trees) Remove(ctx context.Context, digest registry.Digest) error {
	if err := t.store.Staging.Discard(t.Dir(digest)); err != nil {
		return err
	}
	return errors.Join(t.store.Disk.Delete(ctx, layout.Manifest(digest)), t.store.Files.RemoveAll(t.store.Disk.Path(layout.LinksTo(digest))))
}

// Usage is a tree's size and last use. Both are zero if its manifest is damaged.
type Usage struct {
	Size int64
	Used time.Time
}

// List returns every tree on the disk. With an error, it returns what could be seen.
func (t *Trees) List(ctx context.Context) (map[registry.Digest]Usage, error) {
	found := map[registry.Digest]Usage{}
	digests, failure := t.digestsIn(layout.Trees)
	for _, digest := range digests {
		found[digest] = Usage{}
		contents, err := t.loadManifest(ctx, digest)
		if err == nil {
			var info storage.Info
			info, err = t.store.Disk.Stat(ctx, layout.Manifest(digest))
			found[digest] = Usage{contents.tree("", digest).Size, info.Modified}
		}
		failure = cmp.Or(failure, store.Failure(err))
	}
	return found, failure
}

func (t *Trees) digestsIn(folder string) (digests []registry.Digest, _ error) {
	entries, err := t.store.Files.ReadDir(t.store.Disk.Path(folder))
	for _, entry := range entries {
		if digest, err := registry.ParseDigest(entry.Name()); err == nil {
			digests = append(digests, digest)
		}
	}
	return digests, unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if filesys.Absent(err) {
		return nil
	}
	return err
}

// RecordLink notes that the path link leads to a tree, so that pruning spares the
// tree for as long as it does. A cache that cannot be written to cannot be pruned
// either, so there it does nothing.
func (t *Trees) RecordLink(tree Tree, link string) error {
	link, err := filepath.Abs(link)
	if err != nil {
		return err
	}
	record := t.store.Disk.Path(layout.Link(tree.Digest, link))
	if known, err := t.store.Files.ReadFile(record); err == nil && string(known) == link {
		return nil
	}
	// The tree is held meanwhile, so no prune acts on a half-written record.
	err = t.store.Files.MkdirAll(filepath.Dir(record), 0o700)
	if err == nil {
		err = t.store.Files.WriteFile(record, []byte(link))
	}
	if filesys.Unwritable(err) {
		return nil
	}
	return t.store.Staging.Explain(err)
}

// Links lists the recorded paths that still lead to a digest's tree. With an error,
// there may be more.
func (t *Trees) Links(digest registry.Digest) ([]string, error) {
	links, _, err := t.readLinks(digest)
	return links, err
}

// ForgetDeadLinks removes the records of paths that lead elsewhere now. It leaves a
// tree that is held alone, because a link is recorded before it is made. A record
// that stays only costs a look each time.
func (t *Trees) ForgetDeadLinks() {
	digests, _ := t.digestsIn(layout.Links)
	for _, digest := range digests {
		release, unused, _ := t.store.Locks.ClaimUnused(digest)
		if unused {
			_, deadRecords, _ := t.readLinks(digest)
			for _, record := range deadRecords {
				_ = t.store.Files.Remove(record)
			}
		}
		release()
	}
}

func (t *Trees) readLinks(digest registry.Digest) (links, deadRecords []string, failure error) {
	files, dir := t.store.Files, t.store.Disk.Path(layout.LinksTo(digest))
	records, listErr := files.ReadDir(dir)
	tree, treeErr := files.Stat(t.Dir(digest))
	if err := cmp.Or(unlessAbsent(listErr), unlessAbsent(treeErr)); err != nil {
		return nil, nil, err
	}
	for _, record := range records {
		path := filepath.Join(dir, record.Name())
		link, err := files.ReadFile(path)
		if err != nil {
			failure = cmp.Or(failure, unlessAbsent(err))
			continue
		}
		switch target, err := files.Stat(string(link)); {
		case os.SameFile(target, tree):
			links = append(links, string(link))
		case filesys.Broken(err):
			failure = cmp.Or(failure, err)
		default:
			deadRecords = append(deadRecords, path)
		}
	}
	slices.Sort(links)
	return links, deadRecords, failure
}
