// Package dates knows when each version of a provider or module was released: from
// its registry or a tfcache server if they say, and else from when it was first listed.
package dates

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/storage"
)

// Dates are one package's, by version. They never change once they are shared.
type Dates struct {
	// Published has the dates that a registry gave.
	Published map[string]time.Time `json:"published,omitempty"`
	// Seen says when each version was first listed. The time is zero for one that was
	// already there at the first sight of the package.
	Seen map[string]time.Time `json:"seen,omitempty"`
}

// Of returns a version's date, which is zero if it has none.
func (d Dates) Of(version string) time.Time {
	if date, published := d.Published[version]; published {
		return date
	}
	return d.Seen[version]
}

// record is what is stored.
type record struct {
	Dates
	// Recheck, if set, is when to ask again for dates that were missing.
	Recheck time.Time `json:"recheck,omitzero"`
}

func (r record) exists() bool { return len(r.Seen) > 0 }

// Book keeps the dates of one cache. It is safe for concurrent use.
type Book struct {
	store   *store.Store
	offline bool
	recent  *lru.Cache[string, record]
}

// NewBook makes no request.
func NewBook(s *store.Store, offline bool) *Book {
	recent, _ := lru.New[string, record](2048) // only a size of zero fails
	return &Book{s, offline, recent}
}

// suffices reports whether a record can answer for a list without anybody being asked.
func (b *Book) suffices(r record, listed []string) bool {
	isNew := func(version string) bool { _, seen := r.Seen[version]; return !seen }
	return !slices.ContainsFunc(listed, isNew) && (r.Recheck.IsZero() || b.offline || b.store.Now().Before(r.Recheck))
}

// Dates returns the dates of the listed versions. It makes a request only for a version that
// is new to it. The error says that the record of an earlier sight could not be read.
func (b *Book) Dates(ctx context.Context, from Sources, pkg Package, listed []string) (Dates, error) {
	key := layout.DatesOf(pkg.folder())
	if known, _ := b.recent.Get(key); b.suffices(known, listed) {
		return known.Dates, nil
	}
	defer b.store.Locks.Lock(ctx, key)()
	known, err := store.Load(ctx, b.store.Near, key, record.exists)
	if err := store.Failure(err); err != nil {
		return Dates{}, err
	}
	if remembered, _ := b.recent.Get(key); !known.exists() { // the folder may be read-only, or deleted
		known = remembered
	}
	if !b.suffices(known, listed) {
		if known, err = b.update(ctx, from, pkg, known, listed); err != nil {
			return Dates{}, err
		}
		b.store.Optional(store.Save(ctx, b.store, key, known))
	}
	b.recent.Add(key, known)
	return known.Dates, nil
}

func (b *Book) update(ctx context.Context, from Sources, pkg Package, known record, listed []string) (record, error) {
	told, askErr := b.ask(ctx, from, pkg)
	if ctx.Err() != nil {
		return record{}, context.Cause(ctx)
	}
	if askErr != nil {
		b.store.Log.WarnOnce(pkg.String(), "no release dates could be had; going by when each version was first seen", zap.Stringer("package", pkg), zap.Error(askErr))
	}
	now := b.store.Now().UTC().Truncate(time.Second)
	var firstSight bool
	next, err := b.agree(ctx, layout.DatesOf(pkg.folder()), func(shared record) record {
		merged := record{Dates: merge(known.Dates, shared.Dates, told)}
		firstSight = !merged.exists()
		merged.noteSeen(listed, now)
		return merged
	})
	if err != nil && firstSight && len(next.Published) == 0 {
		return record{}, err // the bucket may well know better, and unknown is not old
	}
	if firstSight && len(next.Published) == 0 {
		b.store.Log.Warn("no release date is known for " + pkg.String() + ", so the versions that it has today count as old enough; later ones will wait")
	}
	if b.offline {
		next.Recheck = now // nobody was asked
	} else if err != nil || askErr != nil || next.awaitsDate(now) {
		next.Recheck = now.Add(source.FreshFor)
	}
	return next, nil
}

// merge joins dates. Where two arguments have one version, the later argument wins.
func merge(all ...Dates) Dates {
	merged := Dates{map[string]time.Time{}, map[string]time.Time{}}
	for _, d := range all {
		maps.Copy(merged.Published, d.Published)
		maps.Copy(merged.Seen, d.Seen)
	}
	return merged
}

// noteSeen dates the versions that are listed for the first time. At the first sight of a
// package nothing says which are new, so all count as old, except those that come
// after the last one that the registry has dated: its dates may lag behind its list.
func (r record) noteSeen(listed []string, now time.Time) {
	isNew := func(string) bool { return true }
	if !r.exists() {
		isNew = laterThanAll(slices.Collect(maps.Keys(r.Published)))
	}
	for _, version := range listed {
		if _, seen := r.Seen[version]; seen {
			continue
		}
		r.Seen[version] = time.Time{}
		if isNew(version) {
			r.Seen[version] = now
		}
	}
}

// awaitsDate reports whether a registry that gives dates has yet to give that of a version from the last day.
func (r record) awaitsDate(now time.Time) bool {
	for version, seen := range r.Seen {
		if _, published := r.Published[version]; len(r.Published) > 0 && !published && now.Sub(seen) < 24*time.Hour {
			return true
		}
	}
	return false
}

// agree changes the bucket's record by a conditional write, so that the first replica to
// see a version dates it for all. With an error, the result is for this machine alone.
func (b *Book) agree(ctx context.Context, key string, change func(shared record) record) (next record, err error) {
	if b.store.Bucket == nil {
		return change(record{}), nil
	}
	const tries = 5
	for range tries {
		shared, version, readErr := b.readShared(ctx, key)
		next = change(shared)
		if readErr != nil {
			return next, readErr
		}
		if maps.EqualFunc(next.Seen, shared.Seen, time.Time.Equal) && maps.EqualFunc(next.Published, shared.Published, time.Time.Equal) {
			return next, nil
		}
		raw, _ := json.Marshal(next) // it holds only times, which were parsed or are now
		if _, err = b.store.Bucket.Swap(ctx, key, raw, version); !errors.Is(err, storage.ErrConflict) {
			break
		}
	}
	b.store.Optional(err) // a machine may have only the right to read
	return next, nil
}

// readShared takes a damaged record for none, but returns its version, so that it is replaced.
func (b *Book) readShared(ctx context.Context, key string) (shared record, version string, _ error) {
	blob, info, err := b.store.Bucket.Get(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, "", nil
	} else if err != nil {
		return record{}, "", err
	}
	defer blob.Close()
	raw, err := io.ReadAll(io.LimitReader(blob, maxReplySize))
	if err != nil || json.Unmarshal(raw, &shared) != nil {
		return record{}, info.Version, err
	}
	return shared, info.Version, nil
}
