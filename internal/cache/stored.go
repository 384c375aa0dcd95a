package cache

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/tfcache/tfcache/registry"
)

// Redirected reports whether the package came through a host block.
func (e Entry) Redirected() bool { return registry.IsRedirect(e.Via) || e.Via == ViaRedirectedImport }

// OpenStored returns a listed package's evidence and verified archive, from the
// disk or the bucket. It asks no source, and does not count as a use.
func (c *Cache) OpenStored(ctx context.Context, entry Entry) (EvidenceRecord, *os.File, error) {
	s := slot{entry.Via, entry.Package, entry.Digest}
	defer c.hold(ctx, s.digest)()
	key := s.key(archiveSuffix)
	if evidence, ok := c.loadEvidence(ctx, s, bucketAlso); ok && (c.hasBlob(key) || c.pullArchive(ctx, s, key)) {
		if file, _ := c.openBlob(key); file != nil {
			return evidence, file, nil
		}
	}
	return EvidenceRecord{}, nil, c.notStored(ctx, "the archive or evidence of "+s.pkg.String())
}

// OpenStoredModule returns a listed module's verified archive, from the disk or
// the bucket. It asks no source, and does not count as a use.
func (c *Cache) OpenStoredModule(ctx context.Context, m Module) (*os.File, error) {
	defer c.hold(ctx, m.Digest)()
	if c.holdsModule(ctx, m) {
		if file, _ := c.openBlob(m.archiveKey()); file != nil {
			return file, nil
		}
	}
	return nil, c.notStored(ctx, "the archive of module "+m.String())
}

func (c *Cache) notStored(ctx context.Context, what string) error {
	return cmp.Or(ctx.Err(), c.absent(fmt.Errorf(`%s is damaged or %w; run "tfcache verify --repair", or warm it again`, what, ErrNotCached)))
}

// Preferred keeps one entry for each package and digest: the origin's, else an
// imported one, else a mirror's. Of a package's digests, its default comes
// first. entries are in the order of [Cache.Packages].
func (c *Cache) Preferred(ctx context.Context, entries []Entry) (chosen []Entry) {
	for len(entries) > 0 {
		end := 1
		for end < len(entries) && entries[end].Package == entries[0].Package {
			end++
		}
		group := slices.Clone(entries[:end])
		slices.SortStableFunc(group, func(a, b Entry) int {
			return cmp.Or(trueFirst(a.Size > 0, b.Size > 0), trueFirst(a.Via == ViaOrigin, b.Via == ViaOrigin),
				trueFirst(a.Via == ViaImport, b.Via == ViaImport), trueFirst(c.pinned(ctx, a), c.pinned(ctx, b)))
		})
		for i, entry := range group {
			if !slices.ContainsFunc(group[:i], func(earlier Entry) bool { return earlier.Digest == entry.Digest }) {
				chosen = append(chosen, entry)
			}
		}
		entries = entries[end:]
	}
	return chosen
}

func (c *Cache) pinned(ctx context.Context, entry Entry) bool {
	pin, _ := c.loadPin(ctx, slot{entry.Via, entry.Package, entry.Digest}, bucketAlso)
	return pin == entry.Digest
}
