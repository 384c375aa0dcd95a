package published

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// ArchiveKey is where one of the version's archives is stored.
func (r *Record) ArchiveKey(archive Archive) string {
	return layout.PublishedArchive(archive.Digest, r.Kind.archiveKind())
}

func (r *Record) damaged(archive Archive) error {
	return remedy.Add(fmt.Errorf("archive %s of %s is missing or %w", archive.Digest, r, ErrDamaged), RestoreAdvice)
}

// Open opens one of a version's archives, having checked its digest. One that is in a
// bucket is served from a copy on the disk, which is part of the cache and may be evicted.
func (s *Store) Open(ctx context.Context, record *Record, archive Archive) (*os.File, error) {
	if !s.InBucket() {
		return s.openInFolder(record, archive)
	}
	key := layout.PublishedCopy(archive.Digest, record.Kind.archiveKind())
	file, _, err := s.cache.OpenBlob(key)
	if errors.Is(err, fs.ErrNotExist) {
		defer s.cache.EvictIfOver(0) // what the hold kept from eviction may go after it
		release := s.cache.Locks.Hold(ctx, archive.Digest)
		defer release()
		if _, err := s.copying.Do(ctx, archive.Digest, func() (struct{}, error) { return struct{}{}, s.copyToDisk(ctx, record, archive, key) }); err != nil {
			return nil, err
		}
		file, _, err = s.cache.OpenBlob(key)
	}
	if err == nil {
		s.cache.Touch(layout.UsedBeside(key))
	}
	return file, err
}

// openInFolder leaves a damaged file where it is, unlike the cache.
func (s *Store) openInFolder(record *Record, archive Archive) (*os.File, error) {
	file, err := s.cache.Files.Open(s.cache.Disk.Path(record.ArchiveKey(archive)))
	if filesys.Absent(err) {
		return nil, record.damaged(archive)
	} else if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	sound := false
	if err == nil {
		sound, err = s.cache.HasDigest(file, info, archive.Digest)
	}
	if sound {
		return file.OS, nil
	}
	_ = file.Close()
	if err != nil {
		return nil, err
	}
	return nil, record.damaged(archive)
}

func (s *Store) copyToDisk(ctx context.Context, record *Record, archive Archive, key string) error {
	defer s.cache.Fill()()
	var file staging.File
	err := s.ReadArchive(ctx, record, archive, func(content io.Reader) (err error) {
		file, err = s.stage(content)
		return err
	})
	defer file.Discard()
	if err != nil {
		return err
	}
	return s.cache.Publish(key, file)
}

func (s *Store) checkArchive(ctx context.Context, record *Record, archive Archive) error {
	return s.ReadArchive(ctx, record, archive, func(io.Reader) error { return nil })
}

// ReadArchive gives use the stored archive itself, and makes no copy. It reads what use
// leaves, and only then knows whether the error is [ErrDamaged].
func (s *Store) ReadArchive(ctx context.Context, record *Record, archive Archive, use func(io.Reader) error) error {
	blob, info, err := s.vault.Get(ctx, record.ArchiveKey(archive))
	if errors.Is(err, fs.ErrNotExist) {
		return record.damaged(archive)
	} else if err != nil {
		return err
	}
	defer blob.Close()
	if info.Size != archive.Size {
		return record.damaged(archive)
	}
	hash := sha256.New()
	if err := use(io.TeeReader(blob, hash)); err != nil {
		return err
	}
	if _, err := io.Copy(hash, blob); err != nil {
		return err
	}
	if registry.Digest(hash.Sum(nil)) != archive.Digest {
		return record.damaged(archive)
	}
	return nil
}
