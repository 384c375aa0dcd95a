package cache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/registry"
)

// checkedArchive is a staged archive that has passed checkArchive.
type checkedArchive struct {
	blob     staged
	evidence registry.Evidence // with its Digest set
	from     string            // for [EvidenceRecord.Via]
	tree     registry.Hash     // empty unless the check needed it
}

// checkArchive judges a staged archive and its evidence. early may be nil.
func (c *Cache) checkArchive(ctx context.Context, evidence registry.Evidence, blob staged, early *earlyUnpack) (checkedArchive, error) {
	if _, err := evidence.Verify(registry.Policy{}); err != nil {
		return checkedArchive{}, err
	}
	refuse := func(reason string) error {
		return &registry.VerifyError{Package: evidence.Package, Reason: reason +
			"; it was damaged on the way or changed at its source, and was not kept. Try again, and if it persists tell whoever publishes it"}
	}
	checked := checkedArchive{blob: blob, evidence: evidence}
	checked.evidence.Digest = blob.digest
	if evidence.Digest != (registry.Digest{}) {
		if blob.digest != evidence.Digest {
			return checkedArchive{}, refuse(fmt.Sprintf("the archive has checksum %s, not %s", blob.digest, evidence.Digest))
		}
		return checked, nil
	}
	if slices.Contains(evidence.MirrorHashes, blob.digest.Hash()) {
		return checked, nil
	}
	// This also keeps out what is no zip at all, where a mirror gave no hash.
	file, err := os.Open(blob.path)
	if err != nil {
		return checkedArchive{}, err
	}
	defer file.Close()
	contents, err := c.unpack(ctx, file, "", early)
	switch {
	case ctx.Err() != nil, errors.Is(err, registry.ErrTooLarge):
		return checkedArchive{}, fmt.Errorf("checking %s: %w", evidence.Package, errors.Join(err, ctx.Err()))
	case err != nil:
		return checkedArchive{}, refuse(err.Error())
	case len(evidence.MirrorHashes) > 0 && !slices.Contains(evidence.MirrorHashes, contents.Hash) && !zipHashIn(evidence.MirrorHashes, blob.path):
		return checkedArchive{}, refuse(fmt.Sprintf("the archive has checksum %s, which is none of those that the mirror gave", contents.Hash))
	}
	checked.tree = contents.Hash
	return checked, nil
}

// zipHashIn tries the "h1:" that clients compute for a mirror's zip. It counts
// entries for folders, so it is not always the tree's.
func zipHashIn(hashes []registry.Hash, path string) bool {
	hash, err := dirhash.HashZip(path, dirhash.Hash1)
	return err == nil && slices.Contains(hashes, registry.Hash(hash))
}

// publishArchive is the one way that a package enters the cache. The archive goes
// last, so a kill leaves at most records that describe nothing. The caller uploads
// the slot's keys.
func (c *Cache) publishArchive(ctx context.Context, via string, checked checkedArchive) (slot, error) {
	s := slot{via, checked.evidence.Package, checked.blob.digest}
	defer c.hold(ctx, s.digest)()
	defer c.forget(s.pkg.Provider)
	if err := putRecord(ctx, c, s.key(evidenceSuffix), EvidenceRecord{checked.evidence, checked.from}); err != nil {
		return slot{}, err
	}
	if checked.tree != "" {
		if err := c.putHash(ctx, s, checked.tree, checked.blob.size); err != nil {
			return slot{}, err
		}
	}
	if err := c.pin(ctx, s); err != nil {
		return slot{}, err
	}
	c.uploads.reminded.put(s.key(archiveSuffix), c.now())
	return s, c.publishBlob(s.key(archiveSuffix), checked.blob)
}
