package published

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// Backup is all of a version but its archives, as a bundle carries it.
type Backup struct {
	// Record is as it is stored, with any fields of a later release.
	Record     json.RawMessage `json:"record"`
	Withdrawal *Withdrawal     `json:"withdrawal,omitempty"`
}

// Backup reads one version from the store itself, and not from memory.
func (s *Store) Backup(ctx context.Context, entry Entry) (Backup, *Record, error) {
	raw, record, err := s.readRaw(ctx, entry.Name, entry.Version)
	if errors.Is(err, registry.ErrNotFound) {
		err = remedy.Add(fmt.Errorf("%s %s is listed, but has lost its record and so %w", entry.Name, entry.Version, ErrDamaged), RestoreAdvice)
	}
	if err != nil {
		return Backup{}, nil, err
	}
	withdrawal, err := s.Withdrawal(ctx, entry.Name, entry.Version)
	return Backup{raw, withdrawal}, record, err
}

// Restore puts versions back from a backup. Add them all, and then Commit.
type Restore struct {
	store    *Store
	versions []restored
}

type restored struct {
	Draft
	backup Backup
	// lost is set if the store has no sound record of the version.
	lost, damaged bool
}

// NewRestore changes nothing.
func (s *Store) NewRestore() *Restore { return &Restore{store: s} }

// Add checks a version as if it were being published, except that its key or signature may have
// expired since. archives has the staged files, by digest. Add changes nothing in the store.
func (r *Restore) Add(ctx context.Context, backup Backup, archives map[registry.Digest]staging.File) (*Record, error) {
	record, err := ParseRecord(backup.Record)
	if err != nil {
		return nil, err
	}
	draft := Draft{record, map[registry.Digest]staging.File{}}
	for _, archive := range record.Archives {
		file, ok := archives[archive.Digest]
		if !ok || file.Size != archive.Size {
			return nil, fmt.Errorf("an archive of %s is missing", record)
		}
		draft.files[archive.Digest] = file
	}
	if err := draft.checkRestored(); err != nil {
		return nil, fmt.Errorf("%s: %w", record, err)
	}
	earlier, err := r.store.readRecord(ctx, record.Name, record.Version)
	if unlessLost(err) != nil {
		return nil, err
	}
	if earlier != nil && earlier.Content != record.Content {
		return nil, remedy.Add(fmt.Errorf("%s %w", record, ErrConflict), "import it into another store, or export the other packages by name")
	}
	r.versions = append(r.versions, restored{draft, backup, earlier == nil, errors.Is(err, ErrDamaged)})
	return record, nil
}

func (d Draft) checkRestored() error {
	if d.Record.Kind == Provider {
		return d.Record.checkProvider()
	}
	archive, err := d.Record.ArchiveFor(registry.Platform{})
	if err != nil {
		return err
	}
	file, err := d.files[archive.Digest].Open()
	if err != nil {
		return err
	}
	defer file.Close()
	read, err := readModule(file, io.Discard)
	if err == nil && read.content() != d.Record.Content {
		err = errors.New("its archive does not have the files that were published")
	}
	return err
}

// Commit stores what was added, durably. A version that the store has already keeps its
// record and its place on the lists, and gets its archives back if they were damaged.
func (r *Restore) Commit(ctx context.Context) error {
	s, stored, changed := r.store, map[string]bool{}, map[Name][]Version{}
	for _, version := range r.versions {
		record := version.Record
		// Versions may share an archive, whose staged file is gone once it is stored.
		maps.DeleteFunc(version.files, func(digest registry.Digest, _ staging.File) bool {
			return stored[record.ArchiveKey(Archive{Digest: digest})]
		})
		// The withdrawal comes first, so that the version is never listed by mistake.
		if version.lost && version.backup.Withdrawal != nil {
			if err := s.writeWithdrawal(ctx, record, version.backup.Withdrawal); err != nil {
				return err
			}
		}
		if version.damaged {
			if err := put(ctx, s.vault, layout.PublishedRecord(record.parts(), string(record.Version)), version.backup.Record); err != nil {
				return err
			}
		}
		kept, _, err := s.commit(ctx, version.Draft, version.backup.Record)
		if err != nil {
			return err
		}
		for _, archive := range kept.Archives {
			stored[kept.ArchiveKey(archive)] = stored[kept.ArchiveKey(archive)] || record.hasArchive(archive.Digest)
		}
		changed[record.Name] = append(changed[record.Name], record.Version)
	}
	for name, versions := range changed {
		if err := s.reindex(ctx, name, versions...); err != nil {
			return err
		}
	}
	return nil
}
