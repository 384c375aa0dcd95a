package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/evict"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// PruneOptions says what [Prune] removes: what either limit calls for.
type PruneOptions struct {
	// MaxSize bounds the bytes of the bucket if there is one, else of the folder.
	// Nil is no bound.
	MaxSize *int64
	// UnusedSince, unless zero, removes what has not been used after it.
	UnusedSince time.Time
	// Force also removes what units link and processes are using.
	Force  bool
	DryRun bool
}

// PrunedArchive is what was stored under one digest, which is kept or removed whole.
type PrunedArchive struct {
	Digest registry.Digest
	// Packages have these bytes. There are none for a module, or a stray tree.
	Packages []registry.Package
	Module   bool
	// Modules have these bytes. There are none for what a branch has moved on from.
	Modules []modules.Module
	// Clients have these bytes.
	Clients []clientrelease.Archive
	// PublishedCopy is set if the folder had a copy of an archive that stays published in the bucket.
	PublishedCopy bool
	Size          int64
	LastUse       time.Time
}

// Pruned is what [Prune] did, or would do.
type Pruned struct {
	Removed []PrunedArchive
	// Linked and InUse were due for removal, and were spared.
	Linked, InUse []PrunedArchive
	// Left is the size afterwards, measured as MaxSize is.
	Left int64
}

// Prune removes the least recently used first, from the folder and the bucket. With
// an error, it still returns what it has done.
func Prune(ctx context.Context, c *cache.Cache, options PruneOptions) (result Pruned, _ error) {
	all, err := oldestFirst(ctx, c)
	if err != nil {
		return result, err
	}
	listed, err := Modules(ctx, c)
	if err != nil {
		return result, err
	}
	named := map[registry.Digest][]modules.Module{}
	for _, m := range listed {
		named[m.Digest] = append(named[m.Digest], m.Module)
	}
	for _, files := range all {
		result.Left += describe(c, files).Size
	}
	for _, files := range all {
		archive := describe(c, files)
		archive.Modules = named[files.Digest]
		due := archive.LastUse.Before(options.UnusedSince) || options.MaxSize != nil && result.Left > *options.MaxSize && archive.Size > 0
		onlyRecords := len(archive.Packages)+len(archive.Clients) == 0 && !archive.Module && !archive.PublishedCopy && !files.HasTree
		if onlyRecords {
			due = c.Store.Now().Sub(archive.LastUse) > evict.StrayAfter
		}
		if !due {
			continue
		}
		switch outcome, err := pruneOne(ctx, c, files, options); {
		case err != nil:
			return result, err
		case onlyRecords:
		case outcome == sparedLinked:
			result.Linked = append(result.Linked, archive)
		case outcome == sparedInUse:
			result.InUse = append(result.InUse, archive)
		default:
			result.Removed, result.Left = append(result.Removed, archive), result.Left-archive.Size
		}
	}
	if options.DryRun {
		return result, nil
	}
	return result, removeLeftovers(ctx, c)
}

// oldestFirst lists the disk and the bucket, least recently used first.
func oldestFirst(ctx context.Context, c *cache.Cache) ([]*evict.Files, error) {
	usage, _, err := evict.Measure(ctx, c.Store, c.Trees)
	if err == nil && c.Store.Bucket != nil {
		err = store.ListAll(ctx, c.Store.Bucket, func(info storage.Info) { usage.Add(info, true) }, layout.Providers, layout.Modules, layout.Clients)
	}
	return usage.OldestFirst(), cmp.Or(err, ctx.Err())
}

// describe measures the bucket if there is one. It gives records no size: they are
// too small to matter, and a download may be about to need them.
func describe(c *cache.Cache, files *evict.Files) PrunedArchive {
	archive := PrunedArchive{Digest: files.Digest, LastUse: files.LastUse(), Clients: clientsIn(slices.Concat(files.Disk, files.Bucket))}
	for _, file := range slices.Concat(files.Disk, files.Bucket) {
		a, kind, _ := layout.ParseArchiveKey(file.Key)
		if (kind == layout.Zip || files.HasTree && kind == layout.TreeHash) && !slices.Contains(archive.Packages, a.Package) {
			archive.Packages = append(archive.Packages, a.Package)
		}
		archive.PublishedCopy = archive.PublishedCopy || strings.HasPrefix(file.Key, layout.PublishedCopies)
		archive.Module = archive.Module || strings.HasPrefix(file.Key, layout.Modules) && evict.IsArchive(file)
	}
	counted := files.Bucket
	if c.Store.Bucket == nil {
		counted, archive.Size = files.Disk, files.TreeSize
	}
	for _, file := range counted {
		if evict.IsArchive(file) {
			archive.Size += file.Size
		}
	}
	return archive
}

type outcome int

const (
	removed outcome = iota
	sparedLinked
	sparedInUse
)

// pruneOne claims the digest, looks again, and removes it.
func pruneOne(ctx context.Context, c *cache.Cache, files *evict.Files, options PruneOptions) (outcome, error) {
	release, fate, err := claim(c, files.Digest, options.Force)
	defer release()
	if err != nil || fate != removed {
		return fate, err
	}
	if !options.Force {
		if changed, err := files.ChangedSinceListed(ctx, c.Store); changed || err != nil {
			return sparedInUse, err
		}
	}
	if options.DryRun {
		return removed, nil
	}
	return removed, removeFiles(ctx, c, files, true)
}

// claim says whether a digest's files may be removed, which holds until release.
func claim(c *cache.Cache, digest registry.Digest, force bool) (release func(), _ outcome, _ error) {
	release, unused, claimErr := c.Store.Locks.ClaimUnused(digest)
	if force {
		return release, removed, nil
	}
	// A run records its links before it lets go, so this sees them all.
	switch links, err := c.Trees.Links(digest); {
	case len(links) > 0:
		return release, sparedLinked, nil
	case !unused, err != nil:
		return release, sparedInUse, cmp.Or(claimErr, err)
	}
	return release, removed, nil
}

// removeFiles takes the tree before the archives, and those before their records,
// so a kill leaves nothing that is not whole.
func removeFiles(ctx context.Context, c *cache.Cache, files *evict.Files, withTree bool) (err error) {
	if withTree {
		err = c.Trees.Remove(ctx, files.Digest)
	}
	if err == nil {
		err = removeFromTier(ctx, c, c.Store.Disk, files.Disk)
	}
	if err != nil {
		return c.Store.Staging.Explain(err)
	}
	return removeFromTier(ctx, c, c.Store.Bucket, files.Bucket)
}

func removeFromTier(ctx context.Context, c *cache.Cache, tier storage.Blobs, files []storage.Info) error {
	for _, file := range slices.SortedStableFunc(slices.Values(files), func(a, b storage.Info) int { return trueFirst(evict.IsArchive(a), evict.IsArchive(b)) }) {
		if err := errors.Join(ctx.Err(), tier.Delete(ctx, file.Key)); err != nil {
			return err
		}
		if a, kind, _ := layout.ParseArchiveKey(file.Key); kind == layout.Evidence {
			raw, _ := store.ReadAll(ctx, tier, a.Pin())
			if pin, _ := store.ParsePin(raw); pin == a.Digest {
				if err := tier.Delete(ctx, a.Pin()); err != nil {
					return err
				}
			}
			c.Providers.Forget(a.Package.Provider)
		}
	}
	return nil
}

// noteLife is how long a note outlasts its last change. It is long, because a
// unit's stamp is what stops an unasked init that lacks its -backend-config.
const noteLife = 90 * 24 * time.Hour

// removeLeftovers removes the small files that would otherwise pile up.
func removeLeftovers(ctx context.Context, c *cache.Cache) error {
	now := c.Store.Now()
	for _, tier := range c.Store.Tiers() {
		if err := cmp.Or(removeStrayRecords(ctx, tier, now), removeStrayModules(ctx, tier, now), removeStrayClientEvidence(ctx, tier, now)); err != nil {
			return fmt.Errorf("removing stray records: %w", err)
		}
	}
	c.Trees.ForgetDeadLinks()
	for _, lock := range unchangedSince(c.Store.Files, now.Add(-evict.StrayAfter), c.Store.Disk.Path(layout.Locks)) {
		c.Store.Locks.RemoveIfIdle(lock)
	}
	// These are what others keep in [cache.Cache.Local]. A server's keys and certificate stay.
	for _, folder := range []string{"clients", "hints", "outputs", "runs", "stamps"} {
		for _, note := range unchangedSince(c.Store.Files, now.Add(-noteLife), filepath.Join(c.Store.Disk.Path(layout.Local), folder)) {
			_ = c.Store.Files.RemoveAll(note) // the next prune tries again
		}
	}
	return nil
}

func unchangedSince(files filesys.FS, then time.Time, dir string) (paths []string) {
	entries, _ := files.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().Before(then) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// removeStrayRecords removes old pins and version lists that have no package beside
// or below them, and the leases of replicas that were killed.
func removeStrayRecords(ctx context.Context, tier storage.Blobs, now time.Time) error {
	var records []storage.Info
	occupied := map[string]bool{}
	err := store.ListAll(ctx, tier, func(info storage.Info) {
		if a, _, ok := layout.ParseArchiveKey(info.Key); ok {
			occupied[a.Folder()], occupied[layout.ProviderFolder(a.Via, a.Package.Provider)] = true, true
		} else if layout.IsPin(info.Key) || layout.IsVersionList(info.Key) || strings.HasPrefix(info.Key, layout.Leases) {
			records = append(records, info)
		}
	}, layout.Providers, layout.Leases)
	if err != nil {
		return err
	}
	return removeIfStray(ctx, tier, records, occupied, now)
}

// removeStrayModules removes the records whose archive is gone, and old version
// lists that have no record below them.
func removeStrayModules(ctx context.Context, tier storage.Blobs, now time.Time) error {
	files, err := listModuleFiles(ctx, tier)
	if err != nil {
		return err
	}
	occupied := map[string]bool{}
	for _, m := range files.records {
		if _, stored := files.archives[m.Digest]; stored || !lacksArchive(ctx, tier, m.Key()) {
			occupied[path.Dir(path.Dir(m.Key()))] = true
		} else if err := tier.Delete(ctx, m.Key()); err != nil {
			return err
		}
	}
	return removeIfStray(ctx, tier, files.lists, occupied, now)
}

// lacksArchive looks at a module's record again: a fetch or an import may have
// given it an archive since the listing.
func lacksArchive(ctx context.Context, tier storage.Blobs, key string) bool {
	m, err := readModule(ctx, tier, key)
	if err != nil {
		return false
	}
	_, err = tier.Stat(ctx, m.ArchiveKey())
	return errors.Is(err, fs.ErrNotExist)
}

// removeIfStray removes the old records whose folder is not occupied.
func removeIfStray(ctx context.Context, tier storage.Blobs, records []storage.Info, occupied map[string]bool, now time.Time) error {
	for _, record := range records {
		if !occupied[path.Dir(record.Key)] && now.Sub(record.Modified) > evict.StrayAfter {
			if err := tier.Delete(ctx, record.Key); err != nil {
				return err
			}
		}
	}
	return nil
}
