package cache

import (
	"context"
	"fmt"
	"hash/crc32"

	"github.com/tfcache/tfcache/registry"
)

// TreeHash returns a package's "h1:" hash, and keeps no tree for it.
func (v *View) TreeHash(ctx context.Context, evidence registry.Evidence) (registry.Hash, error) {
	v = v.at(ctx, evidence.Package.Provider.Hostname, registry.ProvidersService)
	tree, err := v.derive(ctx, "hash "+v.flightName(evidence), evidence, v.readyHash, v.buildHash)
	return tree.Hash, err
}

func (v *View) readyHash(ctx context.Context, evidence registry.Evidence) (Tree, bool) {
	for _, far := range []reach{diskOnly, bucketAlso} {
		for _, s := range v.slots(ctx, evidence, far) {
			if record, ok := v.cache.loadHash(ctx, s, far); ok {
				return Tree{Hash: record.Hash, Digest: s.digest, ArchiveSize: record.ArchiveSize}, true
			}
		}
	}
	return Tree{}, false
}

func (v *View) buildHash(ctx context.Context, evidence registry.Evidence) (derived, error) {
	c := v.cache
	early := c.startEarly(ctx, v.flightName(evidence), "")
	defer early.stop()
	archive, err := v.archive(ctx, evidence)
	if err != nil {
		return derived{}, err
	}
	defer archive.file.Close()
	contents, err := c.unpack(ctx, archive.file, "", early)
	if err != nil {
		return derived{}, fmt.Errorf("hashing %s: %w", evidence.Package, err)
	}
	c.noteHash(ctx, archive, contents.Hash)
	return derived{contents.tree("", archive.digest), archive.downloaded}, nil
}

// hashRecord is a slot's "h1:" hash. It goes into lock files with no further
// check, so it carries its own against damage.
type hashRecord struct {
	Hash        registry.Hash `json:"hash"`
	ArchiveSize int64         `json:"archive_size"`
	Check       uint32        `json:"check"`
}

func (r hashRecord) check(digest registry.Digest) uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%s %s %d", digest, r.Hash, r.ArchiveSize))
}

func (c *Cache) loadHash(ctx context.Context, s slot, far reach) (hashRecord, bool) {
	return loadRecord(ctx, c, s.key(hashSuffix), far, func(r hashRecord) bool { return r.Hash.OfTree() && r.Check == r.check(s.digest) })
}

func (c *Cache) putHash(ctx context.Context, s slot, hash registry.Hash, archiveSize int64) error {
	record := hashRecord{Hash: hash, ArchiveSize: archiveSize}
	record.Check = record.check(s.digest)
	return putRecord(ctx, c, s.key(hashSuffix), record)
}

func (c *Cache) noteHash(ctx context.Context, archive openArchive, hash registry.Hash) {
	err := c.putHash(ctx, archive.slot, hash, archive.size)
	if err == nil {
		c.upload([]string{archive.key(hashSuffix)}, nil)
	}
	c.unsaved(err)
	c.forget(archive.pkg.Provider)
}
