package cache

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tfcache/tfcache/registry"
)

// Intake is an import under way. Everything is staged and judged first, and
// nothing enters the cache before [Intake.Commit]. It is not for concurrent use.
type Intake struct {
	cache    *Cache
	staged   []staged
	packages []checkedArchive
	modules  []checkedModule
}

// StagedFile is a file of an [Intake].
type StagedFile struct {
	Path   string
	Digest registry.Digest
	Size   int64
}

func (f StagedFile) blob() staged { return staged{f.Path, f.Digest, f.Size} }

// Intake begins an import. The caller must Discard it.
func (c *Cache) Intake() *Intake { return &Intake{cache: c} }

// Stage copies a stream into the cache's workspace.
func (in *Intake) Stage(from io.Reader) (StagedFile, error) {
	blob, err := in.cache.receive(ViaImport, registry.Package{}, copyInto(from))
	if err == nil {
		in.staged = append(in.staged, blob)
	}
	return StagedFile{blob.path, blob.digest, blob.size}, err
}

// AddPackage judges an archive by its evidence, as a download is judged.
func (in *Intake) AddPackage(ctx context.Context, evidence registry.Evidence, archive StagedFile) error {
	checked, err := in.cache.checkArchive(ctx, evidence, archive.blob(), nil)
	if err == nil {
		in.packages = append(in.packages, checked)
	}
	return err
}

// Commit publishes the packages as imported, in the order given, and waits
// until the bucket has them. After a failure, the same import finishes the job.
func (in *Intake) Commit(ctx context.Context) error {
	c := in.cache
	// Publishing moves a staged file, and several packages may have the same bytes.
	users := map[string]int{}
	for _, checked := range in.packages {
		users[checked.blob.path]++
	}
	for _, checked := range in.packages {
		if err := ctx.Err(); err != nil {
			return err
		}
		if users[checked.blob.path]--; users[checked.blob.path] > 0 {
			var err error
			if checked.blob, err = in.duplicate(checked.blob); err != nil {
				return err
			}
		}
		s := slot{ViaImport, checked.evidence.Package, checked.blob.digest}
		if signed, ok := c.loadEvidence(ctx, s, bucketAlso); ok && !signed.Mirrored && checked.evidence.Mirrored {
			checked.evidence = signed
		}
		if _, err := c.publishArchive(ctx, ViaImport, checked); err != nil {
			return err
		}
		if err := c.share(ctx, s.keys()...); err != nil {
			return err
		}
	}
	return in.commitModules(ctx)
}

func (in *Intake) duplicate(blob staged) (staged, error) {
	file, err := os.Open(blob.path)
	if err != nil {
		return staged{}, err
	}
	defer file.Close()
	second, err := in.Stage(file)
	return second.blob(), err
}

// Discard removes what was staged and not published.
func (in *Intake) Discard() {
	for _, blob := range in.staged {
		blob.discard()
	}
}

// share is an upload that the caller waits for, and that is tried once.
func (c *Cache) share(ctx context.Context, keys ...string) error {
	if c.bucket == nil {
		return nil
	}
	if err := c.send(ctx, keys); err != nil {
		return fmt.Errorf("uploading to %s: %w", c.bucket.store, err)
	}
	return nil
}

// OpenStored returns a listed package's evidence and verified archive, from the
// disk or the bucket. It asks no source, and does not count as a use.
func (c *Cache) OpenStored(ctx context.Context, entry Entry) (registry.Evidence, *os.File, error) {
	s := slot{entry.Via, entry.Package, entry.Digest}
	defer c.hold(ctx, s.digest)()
	key := s.key(archiveSuffix)
	if evidence, ok := c.loadEvidence(ctx, s, bucketAlso); ok && (c.hasBlob(key) || c.pullArchive(ctx, s, key)) {
		if file, _ := c.openBlob(key); file != nil {
			return evidence, file, nil
		}
	}
	missing := fmt.Errorf(`the archive or evidence of %s is damaged or %w; run "tfcache verify --repair", or warm it again`, s.pkg, ErrNotCached)
	return registry.Evidence{}, nil, cmp.Or(ctx.Err(), c.absent(missing))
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

// ViaOrigin is the way in of what a registry, or a tfcache server, vouched for.
const ViaOrigin = "origin"

func (c *Cache) pinned(ctx context.Context, entry Entry) bool {
	pin, _ := c.loadPin(ctx, slot{entry.Via, entry.Package, entry.Digest}, bucketAlso)
	return pin == entry.Digest
}
