package cache

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// bound keeps the disk under [Options.MaxSize]. It measures the folder only when
// a running total says that it may be over.
type bound struct {
	max int64

	mu       sync.Mutex
	measured bool
	size     int64 // as last measured, plus what this process has added
	added    int64 // since the present measuring began
	running  bool
	again    bool
}

// grew notes added bytes, and evicts in the background if they are too many.
func (c *Cache) grew(bytes int64) {
	b := &c.bound
	if b.max <= 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.size, b.added = b.size+bytes, b.added+bytes
	if b.measured && b.size <= b.max {
		return
	}
	if b.again = true; !b.running {
		b.running = c.tasks.start(c.enforceBound)
	}
}

func (c *Cache) enforceBound(ctx context.Context) {
	b := &c.bound
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.again && ctx.Err() == nil {
		b.again, b.added = false, 0
		b.mu.Unlock()
		size := c.evict(ctx)
		b.mu.Lock()
		b.measured, b.size = ctx.Err() == nil, size+b.added
		b.again = b.again && b.size > b.max
	}
	b.running = false
}

// settleBound is the last round of eviction, for a process that is ending.
func (c *Cache) settleBound() {
	if b := &c.bound; b.max > 0 && (!b.measured || b.size > b.max) {
		c.evict(context.Background())
	}
}

// tenant is everything on the disk that belongs to one digest.
type tenant struct {
	digest       registry.Digest
	files        []storage.Info // blobs and their records
	tree         int64
	hasTree      bool
	used, stored time.Time
}

func (t *tenant) lastUse() time.Time {
	if t.used.IsZero() {
		return t.stored
	}
	return t.used
}

// tenants measures the disk, least recently used first.
func (c *Cache) tenants(ctx context.Context) (tenants []*tenant, total int64) {
	byDigest := map[registry.Digest]*tenant{}
	of := func(digest registry.Digest) *tenant {
		if byDigest[digest] == nil {
			byDigest[digest] = &tenant{digest: digest}
		}
		return byDigest[digest]
	}
	for _, folder := range []string{providersFolder, modulesFolder} {
		_ = listAll(ctx, c.disk, folder, func(info storage.Info) {
			total += info.Size
			if digest, suffix, ok := parseBlobKey(info.Key); ok {
				t := of(digest)
				t.files, t.stored = append(t.files, info), later(t.stored, info.Modified)
				if suffix == usedSuffix {
					t.used = later(t.used, info.Modified)
				}
			}
		})
	}
	for digest, usage := range c.trees(ctx) {
		t := of(digest)
		t.hasTree, t.tree, t.used = true, usage.size, later(t.used, usage.used)
		total += usage.size
	}
	return slices.SortedFunc(maps.Values(byDigest), func(a, b *tenant) int { return a.lastUse().Compare(b.lastUse()) }), total
}

// evict removes what was least recently used from the disk, never from the
// bucket, and returns the size left. It goes a tenth below the bound, so that not
// every download sets it off.
func (c *Cache) evict(ctx context.Context) int64 {
	tenants, total := c.tenants(ctx)
	if total <= c.bound.max {
		return total
	}
	unsent := map[string]bool{}
	for _, keys := range c.unsent(ctx) {
		for _, key := range keys {
			unsent[key] = true
		}
	}
	// The last one used stays in any case, or an archive larger than the bound would be
	// fetched anew for every request.
	for i, t := range slices.Backward(tenants) {
		if !t.used.IsZero() {
			tenants = slices.Delete(tenants, i, i+1)
			break
		}
	}
	for _, t := range tenants {
		if total <= c.bound.max-c.bound.max/10 || ctx.Err() != nil {
			break
		}
		if !slices.ContainsFunc(t.files, func(file storage.Info) bool { return unsent[file.Key] }) {
			total -= c.evictOne(ctx, t)
		}
	}
	if total > c.bound.max && len(unsent) == 0 && ctx.Err() == nil {
		c.warn("bound", "the cache folder is over --max-size, and what is left is in use or linked by a unit",
			zap.Stringer("size", quantity.Size(total)), zap.Stringer("max", quantity.Size(c.bound.max)))
	}
	return total
}

// evictOne returns the bytes freed. Of a linked tree it takes only the archive.
func (c *Cache) evictOne(ctx context.Context, t *tenant) (freed int64) {
	release, unused := c.claimUnused(t.digest)
	if !unused {
		return 0
	}
	defer release()
	linked := t.hasTree && len(c.links(t.digest)) > 0
	if t.hasTree && !linked && c.removeTree(ctx, t.digest) == nil {
		freed += t.tree
	}
	// Backwards, an archive goes before its records.
	for _, file := range slices.Backward(t.files) {
		s, suffix, isSlot := parseSlotKey(file.Key)
		if linked && suffix != archiveSuffix || c.disk.Delete(ctx, file.Key) != nil {
			continue
		}
		freed += file.Size
		if isSlot && suffix == archiveSuffix {
			if pin, _ := c.loadPin(ctx, s, diskOnly); pin == s.digest && !linked {
				c.unsaved(c.disk.Delete(ctx, s.pinKey()))
			}
			c.forget(s.pkg.Provider)
		}
	}
	return freed
}
