package published

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

const readme = `This folder is not a cache. It holds the only copy of the providers and modules
that were published to a tfcache server. Do not delete it, or let it expire.

To back it up: tfcache export --published FILE.tar
`

// Draft is a version whose files have arrived and passed every check.
type Draft struct {
	Record *Record
	files  map[registry.Digest]staging.File
}

// Discard removes what is left of the staged files.
func (d Draft) Discard() {
	for _, file := range d.files {
		file.Discard()
	}
}

// stage takes a stream to the disk, and hashes it on the way.
func (s *Store) stage(content io.Reader) (staging.File, error) {
	return s.cache.Staging.Receive("", registry.Package{}, staging.Stream(content, 0))
}

// Publish makes a draft a version, durably. If that version is there already with the same
// bytes, it returns the earlier record and false; with others, the error is [ErrConflict].
func (s *Store) Publish(ctx context.Context, draft Draft, publisher string) (_ *Record, created bool, _ error) {
	draft.Record.Published, draft.Record.Publisher = s.cache.Now().UTC().Truncate(time.Millisecond), publisher
	raw, err := draft.Record.Encode()
	if err != nil {
		return nil, false, err
	}
	record, created, err := s.commit(ctx, draft, raw)
	if record == nil {
		return nil, false, err
	}
	// After a conflict too, since whoever stored that record may have been killed before this step.
	if listErr := s.reindex(context.WithoutCancel(ctx), record.Name, record.Version); listErr != nil && err == nil {
		err = remedy.Add(fmt.Errorf("%s is stored, but not yet listed: %w", record, listErr), "publish it again")
	}
	if err == nil {
		err = s.checkUnsent(ctx, record, draft)
	}
	return record, created, err
}

// checkUnsent reads the archives of an earlier record that a draft could not store again,
// since it has the same files packed in another way. Success must mean that they install.
func (s *Store) checkUnsent(ctx context.Context, record *Record, draft Draft) error {
	for _, archive := range record.Archives {
		if draft.Record.hasArchive(archive.Digest) {
			continue
		}
		if err := s.checkArchive(ctx, record, archive); errors.Is(err, ErrDamaged) {
			return remedy.Add(fmt.Errorf("the stored archive of %s %w, and these files are packed in another way", record, ErrDamaged),
				"import a backup, or publish with the tool that first did")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// commit looks, stores the archives, creates the record, and reads it back. It returns
// whichever record the version has, even with [ErrConflict]. raw is the draft's record in JSON.
func (s *Store) commit(ctx context.Context, draft Draft, raw []byte) (_ *Record, created bool, _ error) {
	mine := draft.Record
	earlier, err := s.readRecord(ctx, mine.Name, mine.Version)
	if err != nil && !errors.Is(err, registry.ErrNotFound) {
		return nil, false, err
	}
	if earlier != nil && earlier.Content != mine.Content {
		return earlier, false, conflict(earlier)
	}

	if _, err := s.vault.Stat(ctx, layout.PublishedReadme); errors.Is(err, fs.ErrNotExist) {
		if err := put(ctx, s.vault, layout.PublishedReadme, []byte(readme)); err != nil {
			return nil, false, err
		}
	}
	// An archive's key is its digest, so storing it again changes nothing, unless it was damaged.
	for digest, file := range draft.files {
		if earlier != nil && !earlier.hasArchive(digest) {
			continue // a module's files, in another order or compression
		}
		if err := s.vault.keep(ctx, layout.PublishedArchive(digest, mine.Kind.archiveKind()), file); err != nil {
			return nil, false, err
		}
	}

	// This one write publishes the version. Of several that race, one is kept.
	if err := s.vault.create(ctx, layout.PublishedRecord(mine.parts(), string(mine.Version)), raw); err != nil {
		return nil, false, err
	}
	kept, err := s.readRecord(context.WithoutCancel(ctx), mine.Name, mine.Version)
	if err != nil {
		return nil, false, err
	}
	if kept.Content != mine.Content {
		return kept, false, conflict(kept)
	}
	return kept, earlier == nil && kept.Published.Equal(mine.Published), nil
}

func conflict(with *Record) error {
	return remedy.Add(fmt.Errorf("%s %w", with, ErrConflict), "publish these files as a new version")
}

func (r *Record) hasArchive(digest registry.Digest) bool {
	return slices.ContainsFunc(r.Archives, func(archive Archive) bool { return archive.Digest == digest })
}

// SetWithdrawal takes a version off the lists, or with nil puts it back.
func (s *Store) SetWithdrawal(ctx context.Context, name Name, version Version, withdrawal *Withdrawal) (*Record, error) {
	record, err := s.Get(ctx, name, version)
	if err == nil {
		err = s.writeWithdrawal(ctx, record, withdrawal)
	}
	if err == nil {
		err = s.reindex(context.WithoutCancel(ctx), name, version)
	}
	return record, err
}

func (s *Store) writeWithdrawal(ctx context.Context, record *Record, withdrawal *Withdrawal) error {
	key := layout.Withdrawal(record.parts(), string(record.Version))
	if withdrawal == nil {
		return s.vault.Delete(ctx, key)
	}
	raw, err := json.Marshal(withdrawal)
	if err != nil {
		return err
	}
	return put(ctx, s.vault, key, raw)
}
