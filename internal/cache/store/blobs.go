package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
)

// A blob is a file whose key ends in its own digest and a kind: a provider's
// archive, or a module's.

// OpenBlob opens a blob that is on the disk, having checked its digest. A damaged
// one is removed. See [Store.Pull] for one that is in the bucket.
func (s *Store) OpenBlob(key string) (*os.File, fs.FileInfo, error) {
	digest, _, _ := layout.ParseDigestKey(key)
	path := s.Disk.Path(key)
	file, err := s.Files.Open(path)
	if filesys.Absent(err) {
		return nil, nil, fs.ErrNotExist
	} else if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	sound := err == nil && info.Mode().IsRegular()
	if sound {
		sound, err = s.HasDigest(file, info, digest)
	}
	if sound {
		return file.OS, info, nil
	}
	_ = file.Close()
	if err != nil {
		return nil, nil, err // what cannot be read just now is not known to be damaged
	}
	s.Log.WarnOnce(key, "a cached archive is damaged, and is being replaced", zap.String("file", path))
	// Another process may have replaced it already.
	if now, err := s.Files.Stat(path); err == nil && os.SameFile(info, now) {
		_ = s.Files.RemoveAll(path)
	}
	return nil, nil, fs.ErrNotExist
}

// checkBlob returns nil if OpenBlob would succeed.
func (s *Store) checkBlob(key string) error {
	file, _, err := s.OpenBlob(key)
	if err != nil {
		return err
	}
	return file.Close()
}

// HasDigest reports whether a file has this digest. A process reads the file to
// find out only once, and again if its size or time changes.
func (s *Store) HasDigest(file *filesys.File, info fs.FileInfo, digest registry.Digest) (bool, error) {
	if known, ok := s.hashed.Get(file.Name()); ok && Unchanged(known, info) {
		return true, nil
	}
	return s.hashing.Do(context.Background(), fmt.Sprint(file.Name(), info.Size(), info.ModTime().UnixNano()), func() (bool, error) {
		got, err := staging.DigestOf(io.NewSectionReader(file, 0, info.Size()))
		if err != nil || got != digest {
			return false, err
		}
		s.hashed.Add(file.Name(), info)
		return true, nil
	})
}

// Unchanged reports whether two looks at a path found the same file, with the same size and time.
func Unchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

// Publish renames a staged file, which the caller has verified, into place. The caller uploads it.
func (s *Store) Publish(key string, blob staging.File) error {
	s.uses.uploaded(key, s.Now())
	return s.place(key, blob)
}

func (s *Store) place(key string, blob staging.File) error {
	// The clock that dates files is coarse. With the time set back, any later write shows.
	_ = s.Files.Chtimes(blob.Path, time.Time{}, time.Now().Add(-2*time.Second))
	info, err := s.Files.Stat(blob.Path)
	if err == nil {
		s.hashed.Add(s.Disk.Path(key), info)
		err = s.Disk.Move(key, blob.Path)
	}
	// Windows will not replace an open file, but that has these same bytes.
	if err != nil && s.checkBlob(key) != nil {
		return s.Staging.Explain(err)
	}
	s.Touch(layout.UsedBeside(key))
	s.EvictIfOver(blob.Size)
	return nil
}

// Pull brings a blob from the bucket to the disk, in place of any copy there. A
// provider's archive brings its records too, for when the bucket is down. name is
// for [staging.Dir.Receive].
func (s *Store) Pull(ctx context.Context, key, name string) error {
	if s.bucket == nil {
		return fs.ErrNotExist
	}
	defer s.Fill()()
	// Asking first finds out sooner that a bucket does not answer.
	if _, err := s.bucket.Stat(ctx, key); err != nil {
		return err
	}
	archive, _, isProvider := layout.ParseArchiveKey(key)
	var blob staging.File
	object, info, err := s.Bucket.Get(ctx, key)
	if err == nil {
		defer object.Close()
		blob, err = s.Staging.Receive(name, archive.Package, staging.Stream(object, info.Size))
	}
	if err != nil {
		return err
	}
	defer blob.Discard()
	if digest, _, _ := layout.ParseDigestKey(key); blob.Digest != digest {
		s.Log.WarnOnce(key, "an archive in the bucket is damaged, and is being replaced", zap.String("key", key))
		return fs.ErrNotExist
	}
	s.outages.bytesIn.Add(blob.Size)
	if isProvider {
		_, _ = s.Evidence(ctx, archive)
		_, _ = s.Pin(ctx, archive)
	}
	return s.place(key, blob)
}

// Find returns the index of a key that OpenBlob can now open. It prefers any that is
// on the disk, and else pulls one. name is for [Store.Pull].
func (s *Store) Find(ctx context.Context, name string, keys ...string) (int, error) {
	var errs []error
	for _, find := range []func(key string) error{s.checkBlob, func(key string) error { return s.Pull(ctx, key, name) }} {
		for i, key := range keys {
			err := find(key)
			if err == nil {
				return i, nil
			}
			errs = append(errs, err)
		}
	}
	return -1, worst(errs...)
}

// Touch sets a file's time to now, and makes an empty file if there is none. A
// cache that cannot be written to does without.
func (s *Store) Touch(key string) {
	path, now := s.Disk.Path(key), s.Now()
	err := s.Files.Chtimes(path, now, now)
	if errors.Is(err, fs.ErrNotExist) {
		_ = s.Files.WriteFile(path, nil)
		_ = s.Files.Chtimes(path, now, now)
	}
}
