package cache

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/registry"
)

// Tree is a package's unpacked files: what a unit links to.
type Tree struct {
	// Dir is absolute. Its files are read-only, and it holds nothing else.
	Dir    string
	Hash   registry.Hash // "h1:"
	Digest registry.Digest
	// ArchiveSize and Size are the bytes before and after unpacking.
	ArchiveSize, Size int64
}

// derived is what unpacking an archive gave. The Tree has no Dir if only its hash
// was wanted.
type derived struct {
	Tree
	downloaded bool
}

// Tree returns a package's verified files, unpacking them while the archive
// arrives. It rebuilds a tree that was changed, and reads no file of one that was
// not. No prune removes the tree before Close.
func (v *View) Tree(ctx context.Context, evidence registry.Evidence) (Tree, error) {
	v = v.at(ctx, evidence.Package.Provider.Hostname, registry.ProvidersService)
	return v.derive(ctx, "tree "+v.flightName(evidence), evidence, v.readyTree, v.buildTree)
}

// derive looks, locks, looks again and builds.
func (v *View) derive(ctx context.Context, name string, evidence registry.Evidence,
	ready func(context.Context, registry.Evidence) (Tree, bool), build func(context.Context, registry.Evidence) (derived, error),
) (Tree, error) {
	c := v.cache
	if tree, ok := ready(ctx, evidence); ok {
		c.counters.served(false, tree.ArchiveSize)
		return tree, nil
	}
	f, started := c.unpacking.join(c, name, func(ctx context.Context) (derived, error) {
		defer c.lock(ctx, name)()
		if tree, ok := ready(ctx, evidence); ok {
			return derived{Tree: tree}, nil
		}
		built, err := build(ctx, evidence)
		if diskFull(err) {
			// A runner may get by without the tree, and then nothing else says why.
			c.warn(c.dir, "a provider does not fit in the cache", zap.Error(err))
		}
		return built, err
	})
	result, err := f.wait(ctx)
	if err == nil {
		c.counters.served(started && result.downloaded, result.ArchiveSize)
	}
	return result.Tree, err
}

// readyTree wants the slot's hash record as well as the tree. Packages with the
// same bytes share a tree, but each must have been stored in its own right.
func (v *View) readyTree(ctx context.Context, evidence registry.Evidence) (Tree, bool) {
	c := v.cache
	for _, s := range v.slots(ctx, evidence, diskOnly) {
		if _, ok := c.loadHash(ctx, s, diskOnly); !ok {
			continue
		}
		if tree, ok := c.useTree(ctx, s.digest); ok {
			c.touch(s.keys()...)
			return tree, true
		}
	}
	return Tree{}, false
}

func (v *View) buildTree(ctx context.Context, evidence registry.Evidence) (derived, error) {
	c := v.cache
	work, workErr := c.work.subfolder()
	var early *earlyUnpack
	if workErr == nil {
		defer removeAll(work) //nolint:errcheck // Close removes the whole workspace
		early = c.startEarly(ctx, v.flightName(evidence), work)
		defer early.stop()
	}
	if evidence.Digest != (registry.Digest{}) {
		c.keep(ctx, evidence.Digest)
	}
	archive, err := v.archive(ctx, evidence)
	if err != nil {
		return derived{}, err
	}
	defer archive.file.Close()

	defer c.lock(ctx, c.manifestKey(archive.digest))()
	tree, ok := c.useTree(ctx, archive.digest)
	if !ok {
		if workErr != nil {
			return derived{}, c.diskError(workErr)
		}
		staging := filepath.Join(work, "tree")
		contents, err := c.unpack(ctx, archive.file, staging, early)
		if err == nil {
			err = c.publishTree(ctx, archive.digest, contents, staging)
		}
		if err != nil {
			return derived{}, fmt.Errorf("unpacking %s: %w", evidence.Package, err)
		}
		tree = contents.tree(c.treeDir(archive.digest), archive.digest)
	}
	c.noteHash(ctx, archive, tree.Hash)
	return derived{tree, archive.downloaded}, nil
}

// publishTree renames a staged tree into place. The manifest goes first: it
// follows from the digest alone, and with no tree it is a plain miss.
func (c *Cache) publishTree(ctx context.Context, digest registry.Digest, contents manifest, staging string) error {
	if err := putRecord(ctx, c, c.manifestKey(digest), contents); err != nil {
		return err
	}
	c.markUsed(c.manifestKey(digest))
	dir := c.treeDir(digest)
	err := os.Rename(staging, dir)
	if err != nil {
		// Where locks do not work, another process may have come first.
		if _, ok := c.intactTree(ctx, digest); ok {
			return nil
		}
		if err = c.takeAway(dir); err == nil {
			err = os.Rename(staging, dir)
		}
	}
	if err == nil {
		c.grew(contents.size())
	}
	return c.diskError(err)
}

// takeAway removes a folder in one step, so that nobody sees part of it. A
// program that is running from it goes on running.
func (c *Cache) takeAway(dir string) error {
	// On a full disk there may be no workspace, and removing is the cure.
	if work, err := c.work.subfolder(); err == nil {
		defer removeAll(work) //nolint:errcheck // Close removes the whole workspace
		_ = os.Rename(dir, filepath.Join(work, "old"))
	}
	return removeAll(dir)
}

// useTree holds a tree until Close, checks it and records the use.
func (c *Cache) useTree(ctx context.Context, digest registry.Digest) (Tree, bool) {
	c.keep(ctx, digest)
	contents, ok := c.intactTree(ctx, digest)
	if !ok {
		return Tree{}, false
	}
	now := c.now()
	_ = os.Chtimes(c.disk.Path(c.manifestKey(digest)), now, now)
	return contents.tree(c.treeDir(digest), digest), true
}

// TreeOf returns the tree of an archive, if there is one and it is intact. If
// so, that counts as a use, and no prune removes it before Close.
func (c *Cache) TreeOf(digest registry.Digest) (Tree, bool) { return c.useTree(c.tasks.ctx, digest) }

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
