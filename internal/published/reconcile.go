package published

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/storage"
)

// inventory is what the keys alone say: each package's versions, and whether each is withdrawn.
type inventory map[Name]map[Version]bool

func (s *Store) scan(ctx context.Context, folder string) (inventory, error) {
	found := inventory{}
	err := store.ListAll(ctx, s.vault, func(info storage.Info) {
		parts, text, ok := layout.ParsePublishedKey(info.Key)
		if !ok {
			return
		}
		name, valid := nameOf(parts)
		version := Version(text)
		if !valid || !version.valid() {
			return
		}
		if found[name] == nil {
			found[name] = map[Version]bool{}
		}
		found[name][version] = found[name][version] || info.Key == layout.Withdrawal(parts, text)
	}, folder)
	return found, err
}

func (i inventory) names() []Name { return slices.SortedFunc(maps.Keys(i), Name.compare) }

// Reconcile brings every index into line with the records, and returns the number of
// packages. An index lags only if a process was killed between the two writes, or if
// records were put back by hand. A server calls it now and then.
func (s *Store) Reconcile(ctx context.Context) (packages int, _ error) {
	found, err := s.scan(ctx, layout.PublishedVersions)
	if err != nil || len(found) == 0 {
		return 0, err
	}
	lists, err := s.Catalog(ctx)
	if err != nil {
		return 0, err
	}
	for _, list := range lists {
		lagging := found[list.Name]
		for _, summary := range list.Versions {
			if withdrawn, ok := lagging[summary.Version]; ok && withdrawn == summary.Withdrawn {
				delete(lagging, summary.Version)
			}
		}
	}
	for name, lagging := range found {
		if len(lagging) > 0 {
			err = errors.Join(err, unlessLost(s.reindex(ctx, name, slices.Collect(maps.Keys(lagging))...)))
		}
	}
	return len(found), err
}
