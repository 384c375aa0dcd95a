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

// scan lists the package with these parts to its name, or with none every package.
func (s *Store) scan(ctx context.Context, only []string) (inventory, error) {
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
		found.add(name, version, info.Key == layout.Withdrawal(parts, text))
	}, layout.PublishedFolders(only)...)
	return found, err
}

func (i inventory) add(name Name, version Version, withdrawn bool) {
	if i[name] == nil {
		i[name] = map[Version]bool{}
	}
	i[name][version] = i[name][version] || withdrawn
}

// Reconcile brings every index into line with the records, and returns the number of
// packages. An index lags only if a process was killed between the two writes, or if
// records were put back by hand. A server calls it now and then.
func (s *Store) Reconcile(ctx context.Context) (packages int, _ error) {
	found, err := s.scan(ctx, nil)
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
