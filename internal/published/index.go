package published

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apparentlymart/go-versions/versions"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

const (
	// listLife is how soon a replica lists what another has published.
	listLife = time.Second
	// listPatience is how long the bucket is awaited when an earlier list can stand in. A client allows ten seconds.
	listPatience = 2500 * time.Millisecond
	// parallelReads bounds the small reads that one call makes at once.
	parallelReads = 16
)

// List is a package's index. It never changes, so goroutines may share it.
type List struct {
	Name Name `json:"-"`
	// Versions are newest first.
	Versions []Summary `json:"versions"`
}

// Latest is the version that a client with no constraint would choose, or else the
// newest pre-release. It is empty if all are withdrawn.
func (l *List) Latest() (latest Version) {
	for _, summary := range l.Versions {
		if summary.Withdrawn {
			continue
		}
		if summary.Version.Semantic().Prerelease == "" {
			return summary.Version
		}
		latest = cmp.Or(latest, summary.Version)
	}
	return latest
}

// checkedList is a list, and when it was last found to be the stored one.
type checkedList struct {
	*List
	stamp   string
	checked time.Time
}

// stampOf changes whenever a blob does.
func stampOf(info storage.Info) string {
	return cmp.Or(info.Version, fmt.Sprint(info.Size, info.Modified.UnixNano()))
}

func (s *Store) remembered(name Name) *checkedList {
	value, _ := s.lists.Load(name)
	known, _ := value.(*checkedList)
	return known
}

func (s *Store) lockIndex(name Name) (unlock func()) {
	lock := s.indexLocks[crc32.ChecksumIEEE([]byte(name.Address))%uint32(len(s.indexLocks))]
	lock.Lock()
	return lock.Unlock
}

// List returns a package's versions, as they were at most a second ago, or with fresh
// as they are now. It returns the same pointer for as long as they do not change. In
// an outage, the last list stands in. The error matches [registry.ErrNotFound] if
// there is no such package.
func (s *Store) List(ctx context.Context, name Name, fresh bool) (*List, error) {
	isRecent := func(known *checkedList) bool {
		return known != nil && !fresh && s.cache.Now().Sub(known.checked).Abs() < listLife
	}
	known := s.remembered(name)
	if isRecent(known) {
		return known.List, nil
	}
	type result struct {
		list *List
		err  error
	}
	done := make(chan result, 1)
	go func() {
		unlock := s.lockIndex(name)
		defer unlock()
		if known := s.remembered(name); isRecent(known) {
			done <- result{known.List, nil}
		} else {
			list, err := s.refresh(context.WithoutCancel(ctx), name, known)
			done <- result{list, err}
		}
	}()
	var tooLate <-chan time.Time
	if known != nil {
		tooLate = time.After(listPatience)
	}
	select {
	case got := <-done:
		return got.list, got.err
	case <-tooLate:
		return known.List, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// refresh goes on after its caller has left, since making a lost index again can take
// longer than any client waits. The caller holds the index's lock.
func (s *Store) refresh(ctx context.Context, name Name, known *checkedList) (*List, error) {
	list, err := s.loadIndex(ctx, name, known)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrDamaged) {
		list, err = s.rebuildIndex(ctx, name)
	}
	if known != nil && errors.Is(err, storage.ErrUnavailable) {
		return known.List, nil
	}
	return list, err
}

// loadIndex reads the index, unless it is the known one. The caller holds its lock.
func (s *Store) loadIndex(ctx context.Context, name Name, known *checkedList) (*List, error) {
	key, now := layout.PublishedIndex(name.parts()), s.cache.Now()
	if known != nil {
		info, err := s.vault.Stat(ctx, key)
		if err != nil {
			return nil, err
		}
		if stampOf(info) == known.stamp {
			s.lists.Store(name, &checkedList{known.List, known.stamp, now})
			return known.List, nil
		}
	}
	raw, info, err := readBlob(ctx, s.vault, key)
	if err != nil {
		return nil, err
	}
	list, err := parseIndex(name, raw)
	if err == nil {
		s.lists.Store(name, &checkedList{list, stampOf(info), now})
	}
	return list, err
}

func parseIndex(name Name, raw []byte) (*List, error) {
	list := &List{Name: name}
	err := json.Unmarshal(raw, list)
	if err != nil || len(list.Versions) == 0 || slices.ContainsFunc(list.Versions, func(s Summary) bool { return !s.Version.valid() }) {
		return nil, fmt.Errorf("the index of %s %w", name, ErrDamaged)
	}
	return list, nil
}

// rebuildIndex makes a lost index again from the records. The caller holds its lock.
func (s *Store) rebuildIndex(ctx context.Context, name Name) (*List, error) {
	list, err := s.changeIndex(ctx, name, nil, nil)
	if err != nil {
		return nil, err
	}
	// A folder that is read-only, or a key that may only read, can still serve.
	if err := s.writeIndex(ctx, name, list, nil); err != nil {
		s.cache.Log.WarnOnce("published index", "an index of what is published cannot be saved", zap.Error(err))
	}
	s.lists.Store(name, &checkedList{List: list, checked: s.cache.Now()})
	return list, nil
}

// reindex brings what the index says of some versions into line with their records.
func (s *Store) reindex(ctx context.Context, name Name, changed ...Version) error {
	unlock := s.lockIndex(name)
	defer unlock()
	return s.writeIndex(ctx, name, nil, changed)
}

// writeIndex starts from the stored index, or if that is lost from rebuilt, which may be nil.
// The caller holds the index's lock.
func (s *Store) writeIndex(ctx context.Context, name Name, rebuilt *List, changed []Version) error {
	var list *List
	err := s.vault.update(ctx, layout.PublishedIndex(name.parts()), func(raw []byte) (_ []byte, err error) {
		stored, _ := parseIndex(name, raw)
		// The records are read after the index, so whoever writes last has seen the latest.
		if list, err = s.changeIndex(ctx, name, cmp.Or(stored, rebuilt), changed); err != nil {
			return nil, err
		}
		return json.Marshal(list)
	})
	if err == nil {
		s.lists.Store(name, &checkedList{List: list, checked: s.cache.Now()})
	}
	return err
}

// changeIndex returns old with some versions read again, or with no old list all of them.
// A version whose record is lost stays listed, so that [Store.Verify] can report it.
func (s *Store) changeIndex(ctx context.Context, name Name, old *List, changed []Version) (*List, error) {
	summaries := map[Version]Summary{}
	if old == nil {
		found, err := s.scan(ctx, name.parts())
		if err != nil {
			return nil, err
		}
		changed = slices.Collect(maps.Keys(found[name]))
	} else {
		for _, summary := range old.Versions {
			summaries[summary.Version] = summary
		}
	}
	var mu sync.Mutex
	var damage error
	err := inParallel(ctx, changed, func(ctx context.Context, version Version) error {
		summary, err := s.readSummary(ctx, name, version)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err == nil:
			summaries[version] = summary
		case errors.Is(err, ErrDamaged):
			damage = err // it must not take the other versions with it
		case !errors.Is(err, registry.ErrNotFound):
			return err
		}
		return nil
	})
	if err == nil && len(summaries) == 0 {
		err = cmp.Or(damage, remedy.Add(fmt.Errorf("%s was %w among what is published here", name, registry.ErrNotFound), "check its source address"))
	}
	return &List{name, newestFirst(summaries)}, err
}

func (s *Store) readSummary(ctx context.Context, name Name, version Version) (Summary, error) {
	record, err := s.readRecord(ctx, name, version)
	if err != nil {
		return Summary{}, err
	}
	withdrawal, err := s.Withdrawal(ctx, name, version)
	return record.Summary(withdrawal), err
}

func newestFirst(summaries map[Version]Summary) (sorted []Summary) {
	for _, version := range slices.Backward(oldestFirst(maps.Keys(summaries))) {
		sorted = append(sorted, summaries[version])
	}
	return sorted
}

// oldestFirst parses each version once, which is most of the work.
func oldestFirst(all iter.Seq[Version]) (sorted []Version) {
	var order versions.List
	for version := range all {
		order = append(order, version.Semantic())
	}
	order.Sort()
	for _, version := range order {
		sorted = append(sorted, Version(version.String()))
	}
	return sorted
}

func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

// Catalog returns every package's list: providers and then modules, by name.
// It costs one listing, and a read for each index that has changed.
func (s *Store) Catalog(ctx context.Context) ([]*List, error) {
	var lists []*List
	var changed []Name
	err := store.ListAll(ctx, s.vault, func(info storage.Info) {
		parts, isIndex := layout.ParsePublishedIndex(info.Key)
		name, valid := nameOf(parts)
		switch known := s.remembered(name); {
		case !isIndex || !valid:
		case known != nil && known.stamp == stampOf(info):
			lists = append(lists, known.List)
		default:
			changed = append(changed, name)
		}
	}, layout.PublishedIndexes)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = inParallel(ctx, changed, func(ctx context.Context, name Name) error {
		list, err := s.List(ctx, name, true)
		if err != nil {
			return unlessLost(err)
		}
		mu.Lock()
		defer mu.Unlock()
		lists = append(lists, list)
		return nil
	})
	slices.SortFunc(lists, func(a, b *List) int { return a.Name.compare(b.Name) })
	return lists, err
}

// unlessLost returns err, or nil if it says that something is missing or damaged.
func unlessLost(err error) error {
	if errors.Is(err, registry.ErrNotFound) || errors.Is(err, ErrDamaged) {
		return nil
	}
	return err
}
