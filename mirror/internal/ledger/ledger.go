// Package ledger keeps a server's records of who uses which package.
//
// A record is a caller, a unit and a package, with the time when it was last seen.
// Each replica holds all records in memory and shares them through one file. Two
// sets of records merge by taking the later time, so a write that another replica
// overwrites is only made again, and no lock is needed.
package ledger

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/uses"
	"github.com/tfcache/tfcache/storage"
)

const (
	// Life is how long a record is kept after it was last seen.
	Life = 90 * 24 * time.Hour
	// maxSize bounds the sum of the records' sizes. It is about 100,000 usual records.
	maxSize = 24 << 20
	// recordOverhead is what a record takes beside its texts.
	recordOverhead = 128
)

// owner is whoever uses a package. A plain client's has only a caller.
type owner struct {
	Caller     string `json:"caller,omitempty"`
	Repository string `json:"repository,omitempty"`
	Unit       string `json:"unit,omitempty"`
}

// record has no package if it only says that its unit was reported.
type record struct {
	owner
	uses.Package
}

func (r record) size() int {
	return recordOverhead + len(r.Caller) + len(r.Repository) + len(r.Unit) + len(r.Provider) + len(r.Module) + len(r.Version)
}

func compareRecords(a, b record) int {
	return cmp.Or(cmp.Compare(a.Repository, b.Repository), cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Caller, b.Caller), uses.ComparePackages(a.Package, b.Package))
}

// records has the time at which each was last seen, in microseconds since 1970.
type records map[record]int64

// Ledger is safe for concurrent use.
type Ledger struct {
	blobs   storage.Blobs
	key     string
	now     func() time.Time
	maxSize int

	// syncing guards lastRead.
	syncing  flight.Mutex
	lastRead storage.Info

	mu      sync.Mutex
	records records
	size    int
	unsaved bool
	// lastAdded keeps each report's time after the one before it, on a coarse clock too.
	lastAdded int64
}

// New returns an empty ledger, whose file is at key. [Ledger.Sync] reads that.
func New(blobs storage.Blobs, key string, now func() time.Time) *Ledger {
	return &Ledger{blobs: blobs, key: key, now: now, maxSize: maxSize, syncing: flight.NewMutex(), records: records{}}
}

// Add notes that all in a report was seen just now.
func (l *Ledger) Add(caller string, report uses.Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastAdded = max(l.lastAdded+1, l.now().UnixMicro())
	for _, unit := range report.Units {
		user := owner{caller, unit.Repository, unit.Path}
		l.merge(record{owner: user}, l.lastAdded)
		for _, pkg := range unit.Packages {
			l.merge(record{user, pkg}, l.lastAdded)
		}
		l.unsaved = true
	}
	for _, pkg := range report.Downloads {
		l.merge(record{owner{Caller: caller}, pkg}, l.lastAdded)
		l.unsaved = true
	}
	if l.size > l.maxSize {
		l.trim()
	}
}

func (l *Ledger) merge(r record, seen int64) {
	before, known := l.records[r]
	if !known {
		l.size += r.size()
	}
	l.records[r] = max(before, seen)
}

// expired reports whether a record that was last seen then is too old to keep.
func (l *Ledger) expired(seen int64) bool { return seen < l.now().Add(-Life).UnixMicro() }

// trim drops the records that have expired. If the rest are too many, it then drops
// the oldest of whichever callers have the most, so that one caller cannot push out
// the records of others.
func (l *Ledger) trim() {
	oldest, sizes := l.now().Add(-Life).UnixMicro(), map[string]int{}
	for r, seen := range l.records {
		if seen < oldest {
			l.drop(r)
		} else {
			sizes[r.Caller] += r.size()
		}
	}
	if l.size <= l.maxSize {
		return
	}
	share := fairShare(slices.Sorted(maps.Values(sizes)), l.maxSize*9/10)
	type dated struct {
		record
		seen int64
	}
	var candidates []dated
	for r, seen := range l.records {
		if sizes[r.Caller] > share {
			candidates = append(candidates, dated{r, seen})
		}
	}
	// Ties are broken alike on every replica, so that all drop the same records.
	slices.SortFunc(candidates, func(a, b dated) int {
		if a.seen != b.seen {
			return cmp.Compare(a.seen, b.seen)
		}
		return compareRecords(a.record, b.record)
	})
	for _, c := range candidates {
		if sizes[c.Caller] > share && l.size > l.maxSize*9/10 {
			sizes[c.Caller] -= c.size()
			l.drop(c.record)
		}
	}
}

func (l *Ledger) drop(r record) {
	delete(l.records, r)
	l.size -= r.size()
}

// fairShare returns the most that any one may keep, so that the sorted sizes fit in room.
func fairShare(sizes []int, room int) int {
	for i, size := range sizes {
		if share := room / (len(sizes) - i); size > share {
			return share
		}
		room -= size
	}
	return room
}

// Uses lists every use, in no order. full says that older ones may have been
// dropped to make room.
func (l *Ledger) Uses() (all []uses.Use, full bool) {
	l.mu.Lock()
	held, full := maps.Clone(l.records), l.size > l.maxSize*8/10
	l.mu.Unlock()
	for r, seen := range held {
		if r.Package == (uses.Package{}) || l.expired(seen) {
			continue
		}
		all = append(all, uses.Use{
			Caller: r.Caller, Repository: r.Repository, Unit: r.Unit, Package: r.Package, LastSeen: time.UnixMicro(seen).UTC().Truncate(time.Second),
			Download: r.Unit == "", Superseded: seen < held[record{owner: r.owner}],
		})
	}
	return all, full
}

// Since returns what was last seen after a time, as a tier reports it to its upstream,
// and the time to give when next asking.
func (l *Ledger) Since(after time.Time) (report uses.Report, latest time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	units, newest := map[owner][]uses.Package{}, after.UnixMicro()
	for r, seen := range l.records {
		newest = max(newest, seen)
		switch {
		case seen <= after.UnixMicro() || r.Package == (uses.Package{}):
		case r.Unit == "":
			report.Downloads = append(report.Downloads, r.Package)
		case seen == l.records[record{owner: r.owner}]:
			units[r.owner] = append(units[r.owner], r.Package)
		}
	}
	for user, packages := range units {
		report.Units = append(report.Units, uses.Unit{Repository: user.Repository, Path: user.Unit, Packages: packages})
	}
	return report, time.UnixMicro(newest)
}
