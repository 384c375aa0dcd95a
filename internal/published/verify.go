package published

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/registry"
)

// Entry names one published version.
type Entry struct {
	Name    Name
	Version Version
}

// Entries lists, in order, every version that has a record or that an index says should have one. It changes nothing.
func (s *Store) Entries(ctx context.Context) ([]Entry, error) {
	found, err := s.scan(ctx, nil)
	if err != nil {
		return nil, err
	}
	for info, err := range s.vault.List(ctx, layout.PublishedIndexes) {
		if err != nil {
			return nil, err
		}
		parts, isIndex := layout.ParsePublishedIndex(info.Key)
		name, valid := nameOf(parts)
		if !isIndex || !valid {
			continue
		}
		list, err := s.loadIndex(ctx, name, nil)
		if errors.Is(err, ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
			continue // it is made again when next needed
		} else if err != nil {
			return nil, err
		}
		for _, summary := range list.Versions {
			found.add(name, summary.Version, summary.Withdrawn)
		}
	}
	var entries []Entry
	for _, name := range slices.SortedFunc(maps.Keys(found), Name.compare) {
		for _, version := range oldestFirst(maps.Keys(found[name])) {
			entries = append(entries, Entry{name, version})
		}
	}
	return entries, nil
}

// Damage is one stored thing that is not as it was published.
type Damage struct {
	Entry
	// Place is a path, or a bucket's URL for it.
	Place, Problem string
}

// Audit is the result of [Store.Verify].
type Audit struct {
	Versions int
	// Bytes were read and hashed.
	Bytes  int64
	Damage []Damage
}

// Verify hashes every archive again, and checks every signature. It changes nothing. What
// cannot be read, as in an outage, is an error and not damage.
func (s *Store) Verify(ctx context.Context) (Audit, error) {
	entries, err := s.Entries(ctx)
	if err != nil {
		return Audit{}, err
	}
	audit := Audit{Versions: len(entries)}
	var mu sync.Mutex
	err = inParallel(ctx, entries, func(ctx context.Context, entry Entry) error {
		bytes, damage, err := s.verify(ctx, entry)
		mu.Lock()
		defer mu.Unlock()
		audit.Bytes, audit.Damage = audit.Bytes+bytes, append(audit.Damage, damage...)
		return err
	})
	slices.SortFunc(audit.Damage, func(a, b Damage) int { return cmp.Compare(a.Place, b.Place) })
	return audit, err
}

func (s *Store) verify(ctx context.Context, entry Entry) (bytes int64, damage []Damage, _ error) {
	report := func(key, problem string) { damage = append(damage, Damage{entry, s.vault.place(key), problem}) }
	recordKey := layout.PublishedRecord(entry.Name.parts(), string(entry.Version))
	record, err := s.readRecord(ctx, entry.Name, entry.Version)
	switch {
	case errors.Is(err, registry.ErrNotFound):
		report(recordKey, "its record is missing")
	case errors.Is(err, ErrDamaged):
		report(recordKey, "its record is damaged")
	}
	if err != nil {
		return 0, damage, unlessLost(err)
	}
	if record.Kind == Provider {
		if err := record.checkProvider(); err != nil {
			report(recordKey, "its record does not hold: "+err.Error())
		}
	}
	for _, archive := range record.Archives {
		err := s.checkArchive(ctx, record, archive)
		if errors.Is(err, ErrDamaged) {
			report(record.ArchiveKey(archive), "its archive is missing, or has another checksum")
		} else if err != nil {
			return bytes, damage, err
		}
		bytes += archive.Size
	}
	return bytes, damage, nil
}
