package cache

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// lister is the disk or a bucket.
type lister interface {
	List(ctx context.Context, folder string) iter.Seq2[storage.Info, error]
}

func listAll(ctx context.Context, from lister, folder string, each func(storage.Info)) error {
	for info, err := range from.List(ctx, folder) {
		if err != nil {
			return err
		}
		each(info)
	}
	return nil
}

// holding is what a listing shows of one slot.
type holding struct {
	slot
	onDisk, inBucket bool // the archive
	size             int64
	stored           time.Time // of the archive, or zero
	described        time.Time // of the evidence, or zero
	used             time.Time // or zero
	hashed           bool
}

// inventory gathers listings into holdings.
type inventory map[slot]*holding

func (inv inventory) addFrom(bucket bool) func(storage.Info) {
	return func(info storage.Info) {
		s, suffix, ok := parseSlotKey(info.Key)
		if !ok {
			return
		}
		h := inv[s]
		if h == nil {
			h = &holding{slot: s}
			inv[s] = h
		}
		switch suffix {
		case archiveSuffix:
			h.onDisk, h.inBucket = h.onDisk || !bucket, h.inBucket || bucket
			h.size, h.stored = info.Size, info.Modified
		case evidenceSuffix:
			h.described = later(h.described, info.Modified)
		case usedSuffix:
			h.used = later(h.used, info.Modified)
		case hashSuffix:
			h.hashed = true
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (inv inventory) sorted() []*holding {
	return slices.SortedFunc(maps.Values(inv), func(a, b *holding) int {
		if p, q := a.pkg.Provider, b.pkg.Provider; p != q {
			return cmp.Or(cmp.Compare(p.Hostname, q.Hostname), cmp.Compare(p.Namespace, q.Namespace), cmp.Compare(p.Type, q.Type))
		}
		if a.pkg.Version.LessThan(b.pkg.Version) {
			return -1
		} else if a.pkg.Version.GreaterThan(b.pkg.Version) {
			return 1
		}
		return cmp.Or(cmp.Compare(a.pkg.Version.Metadata, b.pkg.Version.Metadata), cmp.Compare(a.pkg.Platform.String(), b.pkg.Platform.String()),
			cmp.Compare(a.via, b.via), slices.Compare(a.digest[:], b.digest[:]))
	})
}

// survey lists the slots below one provider's or package's folder, as far as they
// can be seen just now.
func (c *Cache) survey(ctx context.Context, folder string, far reach) []*holding {
	inv := inventory{}
	_ = listAll(ctx, c.disk, folder, inv.addFrom(false))
	if far == bucketAlso && c.bucket != nil {
		_ = c.bucket.list(ctx, folder, inv.addFrom(true))
	}
	return inv.sorted()
}

// installable reports whether the package's files are at hand: as an archive, or
// as a tree that outlived it.
func (c *Cache) installable(h *holding) bool {
	if h.onDisk || h.inBucket || !h.hashed {
		return h.onDisk || h.inBucket
	}
	_, err := os.Stat(c.treeDir(h.digest))
	return err == nil
}

// Entry is a stored package.
type Entry struct {
	Package registry.Package
	Via     string
	Digest  registry.Digest
	// Size is the archive's, or 0 if only a tree is left.
	Size    int64
	LastUse time.Time
	// OnDisk and InBucket say where the archive is.
	OnDisk, InBucket bool
	// TreeSize is the bytes of the unpacked files, or 0 if there is no tree.
	// Entries with one digest share one tree.
	TreeSize int64
}

// Packages lists what is stored, in order of address, version and platform. If
// the bucket fails, it returns what the disk has along with the error.
func (c *Cache) Packages(ctx context.Context) ([]Entry, error) {
	inv := inventory{}
	err := listAll(ctx, c.disk, providersFolder, inv.addFrom(false))
	if err == nil && c.bucket != nil {
		err = listAll(ctx, c.bucket.store, providersFolder, inv.addFrom(true))
	}
	trees := c.trees(ctx)
	var entries []Entry
	for _, h := range inv.sorted() {
		if !c.installable(h) {
			continue
		}
		used := h.used
		if used.IsZero() {
			used = h.stored
		}
		tree := trees[h.digest]
		entries = append(entries, Entry{
			Package: h.pkg, Via: h.via, Digest: h.digest, Size: h.size, LastUse: later(used, tree.used),
			OnDisk: h.onDisk, InBucket: h.inBucket, TreeSize: tree.size,
		})
	}
	return entries, err
}
