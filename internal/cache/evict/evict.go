// Package evict keeps the cache folder under its size limit, by removing what was
// least recently used. It never removes anything from a bucket.
package evict

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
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

// ChangedSinceListed finds a use, or a new archive, between the listing and a claim.
func (f *Files) ChangedSinceListed(ctx context.Context, s *store.Store) (bool, error) {
	var keys []string
	if f.HasTree {
		keys = append(keys, layout.Manifest(f.Digest))
	}
	for _, file := range f.Disk {
		keys = append(keys, layout.UsedBeside(file.Key))
	}
	for _, key := range keys {
		if info, err := s.Disk.Stat(ctx, key); store.Failure(err) != nil || info.Modified.After(f.Used) {
			return true, err
		}
	}
	return false, nil
}

// StrayAfter is how old records with no archive must be to count as stray. An
// archive is published, and uploaded, after its records.
const StrayAfter = time.Hour

func (f *Files) onlyRecords() bool { return !f.HasTree && !slices.ContainsFunc(f.Disk, IsArchive) }

func (f *Files) size() int64 {
	size := f.TreeSize
	for _, file := range f.Disk {
		size += file.Size
	}
	return size
}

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

// Measure lists what is on the disk, and adds up its bytes. With an error, that is
// what could be seen.
func Measure(ctx context.Context, s *store.Store, t *trees.Trees) (usage Usage, total int64, _ error) {
	usage = Usage{}
	filesErr := store.ListAll(ctx, s.Disk, func(info storage.Info) {
		total += info.Size
		usage.Add(info, false)
	}, layout.PublishedCopies, layout.Providers, layout.Modules, layout.Clients)
	unpacked, treesErr := t.List(ctx)
	for digest, tree := range unpacked {
		f := usage.of(digest)
		f.HasTree, f.TreeSize, f.Used = true, tree.Size, store.Later(f.Used, tree.Used)
		total += tree.Size
	}
	return usage, total, cmp.Or(filesErr, treesErr)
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

	evictions  atomic.Int64
	over       atomic.Bool
	makingRoom flight.Group[struct{}, bool]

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
	usage, total, err := Measure(ctx, l.Store, l.Trees)
	if err != nil && ctx.Err() == nil {
		l.Store.Log.WarnOnce("measure", "part of the cache folder cannot be read, so nothing is evicted and --max-size is not kept to", zap.Error(err))
	}
	if total <= l.Max || err != nil { // a listing with gaps would make the wrong things look unused
		l.over.Store(total > l.Max)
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
	sent := l.withoutUnsent(ctx, oldestFirst)
	total -= l.evictUntil(ctx, sent, total-(l.Max-l.Max/10))
	l.over.Store(total > l.Max)
	if total > l.Max && len(sent) == len(oldestFirst) && ctx.Err() == nil {
		l.Store.Log.WarnOnce("limit", "the cache folder is over --max-size, and what is left is in use or linked by a unit",
			zap.Stringer("size", quantity.Size(total)), zap.Stringer("max", quantity.Size(l.Max)))
	}
	return total
}

// Stats says what eviction has done.
type Stats struct {
	// Evictions counts the packages removed.
	Evictions int64
	// OverMaxSize is set if the last round left the folder too large.
	OverMaxSize bool
}

// Stats returns the counts so far.
func (l *Limit) Stats() Stats { return Stats{l.evictions.Load(), l.over.Load()} }

// withoutUnsent leaves out what has yet to reach the bucket, or may have.
func (l *Limit) withoutUnsent(ctx context.Context, all []*Files) []*Files {
	jobs, err := l.Store.Unsent(ctx)
	if err != nil {
		return nil
	}
	unsent := slices.Concat(jobs...)
	return slices.DeleteFunc(slices.Clone(all), func(f *Files) bool {
		// On a full disk, an upload may have no record.
		return slices.ContainsFunc(f.Disk, func(file storage.Info) bool { return slices.Contains(unsent, file.Key) || l.Store.Uploading(file.Key) })
	})
}

// evictUntil removes from the front until it has freed the bytes wanted.
func (l *Limit) evictUntil(ctx context.Context, candidates []*Files, wanted int64) (freed int64) {
	for _, f := range candidates {
		if freed >= wanted || ctx.Err() != nil {
			break
		}
		if release, ok := l.claim(ctx, f); ok {
			freed += l.remove(ctx, f)
			release()
		}
	}
	return freed
}

// claim reports whether no process uses the files and no unit links them, which then
// holds until release. A linked tree keeps its archive, because a client that has
// no lock file asks for that.
func (l *Limit) claim(ctx context.Context, f *Files) (release func(), ok bool) {
	if f.onlyRecords() && l.Store.Now().Sub(f.LastUse()) < StrayAfter {
		return nil, false
	}
	release, ok, _ = l.Store.Locks.ClaimUnused(f.Digest)
	if ok {
		changed, _ := f.ChangedSinceListed(ctx, l.Store) // if it cannot tell, they count as changed
		ok = !changed
	}
	if ok && f.HasTree {
		links, err := l.Trees.Links(f.Digest)
		ok = err == nil && len(links) == 0
	}
	if !ok {
		release()
	}
	return release, ok
}

// remove returns the bytes freed. It stops at a failure, so that no archive or tree
// outlives its records.
func (l *Limit) remove(ctx context.Context, f *Files) (freed int64) {
	if f.HasTree {
		if err := l.Trees.Remove(ctx, f.Digest); err != nil {
			return 0
		}
		freed += f.TreeSize
	}
	// Backwards, an archive goes before its records.
	for _, file := range slices.Backward(f.Disk) {
		if err := l.Store.Disk.Delete(ctx, file.Key); err != nil {
			return freed
		}
		freed += file.Size
		if archive, kind, _ := layout.ParseArchiveKey(file.Key); kind == layout.Zip {
			if pin, _ := l.Store.Near.Pin(ctx, archive); pin == f.Digest {
				l.Store.Optional(l.Store.Disk.Delete(ctx, archive.Pin()))
			}
			l.Removed(archive.Package.Provider)
		}
	}
	l.evictions.Add(1)
	return freed
}

// IsArchive tells an archive from the records that are named after it.
func IsArchive(file storage.Info) bool {
	_, kind, _ := layout.ParseDigestKey(file.Key)
	return kind.IsArchive()
}
