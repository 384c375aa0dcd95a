// Package evict keeps the cache folder under its size limit, by removing what was
// least recently used. It never removes anything from a bucket.
package evict

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/trees"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Files are all that is stored under one digest, which is kept or removed together.
type Files struct {
	Digest registry.Digest
	// Disk and Bucket are archives, and the records that are named after them.
	Disk, Bucket []storage.Info
	HasTree      bool
	TreeSize     int64
	Used, Stored time.Time // Used may be zero
}

// LastUse counts storing as a use if there was no other.
func (f *Files) LastUse() time.Time { return cmp.Or(f.Used, f.Stored) }

// Usage is what is stored, by digest.
type Usage map[registry.Digest]*Files

func (u Usage) of(digest registry.Digest) *Files {
	if u[digest] == nil {
		u[digest] = &Files{Digest: digest}
	}
	return u[digest]
}

// Add takes a listed file, if it is named after a digest.
func (u Usage) Add(info storage.Info, inBucket bool) {
	digest, kind, ok := layout.ParseDigestKey(info.Key)
	if !ok {
		return
	}
	f := u.of(digest)
	if inBucket {
		f.Bucket = append(f.Bucket, info)
	} else {
		f.Disk = append(f.Disk, info)
	}
	f.Stored = store.Later(f.Stored, info.Modified)
	// In a bucket, an archive's upload stands for its first use.
	if kind == layout.Used || inBucket && kind.IsArchive() {
		f.Used = store.Later(f.Used, info.Modified)
	}
}

// OldestFirst is in order of last use.
func (u Usage) OldestFirst() []*Files {
	return slices.SortedFunc(maps.Values(u), func(a, b *Files) int {
		return cmp.Or(a.LastUse().Compare(b.LastUse()), slices.Compare(a.Digest[:], b.Digest[:]))
	})
}

// Measure lists what can be seen on the disk, and adds up its bytes.
func Measure(ctx context.Context, s *store.Store, t *trees.Trees) (usage Usage, total int64) {
	usage = Usage{}
	for _, folder := range []string{layout.Providers, layout.Modules} {
		_ = s.Near.List(ctx, folder, func(info storage.Info, _ bool) {
			total += info.Size
			usage.Add(info, false)
		})
	}
	for digest, tree := range t.List(ctx) {
		f := usage.of(digest)
		f.HasTree, f.TreeSize, f.Used = true, tree.Size, store.Later(f.Used, tree.Used)
		total += tree.Size
	}
	return usage, total
}

// Limit evicts in the background. It measures the folder only when a running
// total says that it may be over.
type Limit struct {
	// Max is in bytes. Zero is no limit.
	Max   int64
	Store *store.Store
	Trees *trees.Trees
	Tasks *flight.Tasks
	// Removed is told of each provider that loses an archive.
	Removed func(tfaddr.Provider)

	mu       sync.Mutex
	measured bool
	size     int64 // as last measured, plus what this process has added
	added    int64 // since the present measuring began
	running  bool
	again    bool
}

// EvictIfOver notes added bytes, and starts an eviction if the folder may be too large.
func (l *Limit) EvictIfOver(added int64) {
	if l.Max <= 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.size, l.added = l.size+added, l.added+added
	if l.measured && l.size <= l.Max {
		return
	}
	l.again = true
	if !l.running {
		l.running = l.Tasks.Go(l.run)
	}
}

func (l *Limit) run(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.again && ctx.Err() == nil {
		l.again, l.added = false, 0
		l.mu.Unlock()
		size := l.Evict(ctx)
		l.mu.Lock()
		l.measured, l.size = ctx.Err() == nil, size+l.added
		l.again = l.again && l.size > l.Max
	}
	l.running = false
}

// Close is the last round of eviction. Call it once the tasks and uploads have ended.
func (l *Limit) Close() {
	if l.Max > 0 && (!l.measured || l.size > l.Max) {
		l.Evict(context.Background())
	}
}

// Evict is one round, and returns the size left. It goes a tenth below the limit,
// so that not every download sets it off.
func (l *Limit) Evict(ctx context.Context) int64 {
	usage, total := Measure(ctx, l.Store, l.Trees)
	if total <= l.Max {
		return total
	}
	oldestFirst := usage.OldestFirst()
	// The last one used stays in any case, or an archive larger than the limit would be
	// fetched anew for every request.
	for i, f := range slices.Backward(oldestFirst) {
		if !f.Used.IsZero() {
			oldestFirst = slices.Delete(oldestFirst, i, i+1)
			break
		}
	}
	unsent := slices.Concat(l.Store.Unsent(ctx)...)
	for _, f := range oldestFirst {
		if total <= l.Max-l.Max/10 || ctx.Err() != nil {
			break
		}
		if !slices.ContainsFunc(f.Disk, func(file storage.Info) bool { return slices.Contains(unsent, file.Key) }) {
			total -= l.evictOne(ctx, f)
		}
	}
	if total > l.Max && len(unsent) == 0 && ctx.Err() == nil {
		l.Store.Log.WarnOnce("limit", "the cache folder is over --max-size, and what is left is in use or linked by a unit",
			zap.Stringer("size", quantity.Size(total)), zap.Stringer("max", quantity.Size(l.Max)))
	}
	return total
}

// evictOne returns the bytes freed. Of a linked tree it takes only the archive.
func (l *Limit) evictOne(ctx context.Context, f *Files) (freed int64) {
	release, unused := l.Store.Locks.ClaimUnused(f.Digest)
	defer release()
	if !unused {
		return 0
	}
	linked := f.HasTree && len(l.Trees.Links(f.Digest)) > 0
	if f.HasTree && !linked {
		if err := l.Trees.Remove(ctx, f.Digest); err == nil {
			freed += f.TreeSize
		}
	}
	// Backwards, an archive goes before its records.
	for _, file := range slices.Backward(f.Disk) {
		archive, kind, _ := layout.ParseArchiveKey(file.Key)
		if linked && kind != layout.Zip {
			continue
		}
		if err := l.Store.Disk.Delete(ctx, file.Key); err != nil {
			continue
		}
		freed += file.Size
		if kind == layout.Zip {
			if pin, _ := l.Store.Near.Pin(ctx, archive); pin == f.Digest && !linked {
				l.Store.Optional(l.Store.Disk.Delete(ctx, archive.Pin()))
			}
			l.Removed(archive.Package.Provider)
		}
	}
	return freed
}
