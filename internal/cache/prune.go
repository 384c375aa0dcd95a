package cache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// PruneOptions says what [Cache.Prune] removes: what either limit calls for.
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

// Stock is what is stored under one digest, which is kept or removed whole.
type Stock struct {
	Digest registry.Digest
	// Packages have these bytes. There are none for a module, or a stray tree.
	Packages []registry.Package
	Module   bool
	// Modules have these bytes. There are none for what a branch has moved on from.
	Modules []Module
	Size    int64
	LastUse time.Time
}

// Pruned is what [Cache.Prune] did, or would do.
type Pruned struct {
	Removed []Stock
	// Linked and InUse were due for removal, and were spared.
	Linked, InUse []Stock
	// Left is the size afterwards, measured as MaxSize is.
	Left int64
}

// lot is a tenant of the disk together with its files in the bucket.
type lot struct {
	*tenant
	remote []storage.Info
}

// Prune removes the least recently used first, from the folder and the bucket.
// Other processes may go on using both. With an error, it still returns what it
// has done.
func (c *Cache) Prune(ctx context.Context, options PruneOptions) (Pruned, error) {
	all, err := c.lots(ctx)
	if err != nil {
		return Pruned{}, err
	}
	modules, err := c.Modules(ctx)
	if err != nil {
		return Pruned{}, err
	}
	named := map[registry.Digest][]Module{}
	for _, entry := range modules {
		named[entry.Digest] = append(named[entry.Digest], entry.Module)
	}
	var result Pruned
	stocks := make([]Stock, len(all))
	for i, h := range all {
		stocks[i] = h.stock(c.bucket != nil)
		stocks[i].Modules = named[h.digest]
		result.Left += stocks[i].Size
	}
	for i, h := range all {
		stock := stocks[i]
		stray := len(stock.Packages) == 0 && !stock.Module && !h.hasTree
		due := stock.LastUse.Before(options.UnusedSince) || options.MaxSize != nil && result.Left > *options.MaxSize && stock.Size > 0
		if stray {
			due = c.now().Sub(stock.LastUse) > strayAfter
		}
		if !due {
			continue
		}
		outcome, err := c.pruneOne(ctx, h, options)
		switch {
		case err != nil:
			return result, err
		case stray:
		case outcome == sparedLinked:
			result.Linked = append(result.Linked, stock)
		case outcome == sparedInUse:
			result.InUse = append(result.InUse, stock)
		default:
			result.Removed, result.Left = append(result.Removed, stock), result.Left-stock.Size
		}
	}
	if options.DryRun {
		return result, nil
	}
	return result, c.tidy(ctx)
}

// lots lists the disk and the bucket, least recently used first.
func (c *Cache) lots(ctx context.Context) ([]*lot, error) {
	byDigest := map[registry.Digest]*lot{}
	tenants, _ := c.tenants(ctx)
	for _, t := range tenants {
		byDigest[t.digest] = &lot{tenant: t}
	}
	for _, folder := range []string{providersFolder, modulesFolder} {
		if c.bucket == nil {
			break
		}
		err := listAll(ctx, c.bucket.store, folder, func(info storage.Info) {
			digest, suffix, ok := parseBlobKey(info.Key)
			if !ok {
				return
			}
			if byDigest[digest] == nil {
				byDigest[digest] = &lot{tenant: &tenant{digest: digest}}
			}
			h := byDigest[digest]
			h.remote, h.stored = append(h.remote, info), later(h.stored, info.Modified)
			if suffix == usedSuffix || isArchiveKey(info.Key) {
				h.used = later(h.used, info.Modified)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(byDigest), func(a, b *lot) int {
		if order := a.lastUse().Compare(b.lastUse()); order != 0 {
			return order
		}
		return slices.Compare(a.digest[:], b.digest[:])
	}), ctx.Err()
}

// isArchiveKey tells a provider's or module's archive from the records beside it.
func isArchiveKey(key string) bool {
	_, suffix, ok := parseBlobKey(key)
	return ok && suffix != evidenceSuffix && suffix != hashSuffix && suffix != usedSuffix
}

// stock gives records with no archive no size: they are too small to matter,
// and a download may be about to need them.
func (h *lot) stock(ofBucket bool) Stock {
	stock := Stock{Digest: h.digest, LastUse: h.lastUse()}
	for _, file := range slices.Concat(h.files, h.remote) {
		s, suffix, isSlot := parseSlotKey(file.Key)
		if isSlot && (suffix == archiveSuffix || h.hasTree && suffix == hashSuffix) && !slices.Contains(stock.Packages, s.pkg) {
			stock.Packages = append(stock.Packages, s.pkg)
		}
		stock.Module = stock.Module || strings.HasPrefix(file.Key, modulesFolder) && isArchiveKey(file.Key)
	}
	counted := h.remote
	if !ofBucket {
		counted, stock.Size = h.files, h.tree
	}
	for _, file := range counted {
		if isArchiveKey(file.Key) {
			stock.Size += file.Size
		}
	}
	return stock
}

type pruneOutcome int

const (
	removed pruneOutcome = iota
	sparedLinked
	sparedInUse
)

// pruneOne claims, looks again and removes. The tree goes before the archives,
// and those before their records, so a kill leaves nothing that is not whole.
func (c *Cache) pruneOne(ctx context.Context, h *lot, options PruneOptions) (pruneOutcome, error) {
	release, unused := c.claimUnused(h.digest)
	defer release()
	if !options.Force {
		// A run records its links before it lets go, so this sees them all.
		if len(c.links(h.digest)) > 0 {
			return sparedLinked, nil
		}
		if !unused || c.changedSinceListed(ctx, h.tenant) {
			return sparedInUse, nil
		}
	}
	if options.DryRun {
		return removed, nil
	}
	if err := c.removeTree(ctx, h.digest); err != nil {
		return removed, c.diskError(err)
	}
	return removed, c.removeLot(ctx, h)
}

// removeLot removes the archives and records, and leaves the tree.
func (c *Cache) removeLot(ctx context.Context, h *lot) error {
	if err := c.removeFiles(ctx, c.disk, h.files); err != nil || len(h.remote) == 0 {
		return c.diskError(err)
	}
	return c.removeFiles(ctx, c.bucket.store, h.remote)
}

// changedSinceListed finds a use, or a new archive, between the listing and the claim.
func (c *Cache) changedSinceListed(ctx context.Context, t *tenant) bool {
	keys := []string{c.manifestKey(t.digest)}
	for _, file := range t.files {
		keys = append(keys, usedKey(file.Key))
	}
	return slices.ContainsFunc(keys, func(key string) bool {
		info, err := c.disk.Stat(ctx, key)
		return err == nil && info.Modified.After(t.used) && (t.hasTree || !strings.HasPrefix(key, treesFolder))
	})
}

func (c *Cache) removeFiles(ctx context.Context, from shelf, files []storage.Info) error {
	files = slices.Clone(files)
	slices.SortStableFunc(files, func(a, b storage.Info) int { return trueFirst(isArchiveKey(a.Key), isArchiveKey(b.Key)) })
	for _, file := range files {
		if err := errors.Join(ctx.Err(), from.Delete(ctx, file.Key)); err != nil {
			return err
		}
		if s, suffix, isSlot := parseSlotKey(file.Key); isSlot && suffix == evidenceSuffix {
			if pin, _ := readAll(ctx, from, s.pinKey()); strings.TrimSpace(string(pin)) == s.digest.String() {
				if err := from.Delete(ctx, s.pinKey()); err != nil {
					return err
				}
			}
			c.forget(s.pkg.Provider)
		}
	}
	return nil
}
