package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/registry"
)

// A blob is a file whose key ends in its own digest and a suffix: a provider's
// archive, or a module's.

// openBlob returns nil if the disk lacks the blob. A damaged one is removed.
func (c *Cache) openBlob(key string) (*os.File, fs.FileInfo) {
	digest, _, _ := parseBlobKey(key)
	path := c.disk.Path(key)
	file, err := os.Open(path)
	if err != nil {
		return nil, nil
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && c.sound(file, info, digest) {
		return file, info
	}
	_ = file.Close()
	c.warn(key, "a cached archive is damaged, and is being replaced", zap.String("file", path))
	// Another process may have replaced it already.
	if now, statErr := os.Stat(path); err == nil && statErr == nil && os.SameFile(info, now) {
		_ = removeAll(path)
	}
	return nil, nil
}

// hasBlob reports whether the disk has the blob, sound.
func (c *Cache) hasBlob(key string) bool {
	file, _ := c.openBlob(key)
	if file != nil {
		_ = file.Close()
	}
	return file != nil
}

// sound reports whether a file has this digest. A process reads it to find out
// only once, and again if its size or time changes.
func (c *Cache) sound(file *os.File, info fs.FileInfo, digest registry.Digest) bool {
	if known, ok := c.hashed.get(file.Name()); ok && unchanged(known, info) {
		return true
	}
	matches, _, _ := c.hashing.Do(fmt.Sprint(file.Name(), info.Size(), info.ModTime().UnixNano()), func() (any, error) {
		got, err := digestOf(io.NewSectionReader(file, 0, info.Size()))
		if err != nil || got != digest {
			return false, nil
		}
		c.hashed.put(file.Name(), info)
		return true, nil
	})
	return matches == true
}

func unchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

// publishBlob renames a staged file, which the caller has verified, into place.
func (c *Cache) publishBlob(key string, blob staged) error {
	// The clock that dates files is coarse. With the time set back, any later
	// write shows.
	_ = os.Chtimes(blob.path, time.Time{}, time.Now().Add(-2*time.Second))
	info, err := os.Stat(blob.path)
	if err == nil {
		c.hashed.put(c.disk.Path(key), info)
		err = c.disk.Move(key, blob.path)
	}
	// Windows will not replace an open file, but that has these same bytes.
	if err != nil && !c.hasBlob(key) {
		return c.diskError(err)
	}
	c.markUsed(usedKey(key))
	c.grew(blob.size)
	return nil
}

// pullBlob stages the bucket's copy of a blob, if it has a sound one. name and
// pkg are for [Cache.receive].
func (c *Cache) pullBlob(ctx context.Context, key, name string, pkg registry.Package) (blob staged, ok bool) {
	// Asking first puts a time limit on a bucket that does not answer.
	if c.bucket == nil || c.bucket.stat(ctx, key) != nil {
		return staged{}, false
	}
	object, info, err := c.bucket.store.Get(ctx, key)
	if err == nil {
		defer object.Close()
		blob, err = c.receive(name, pkg, func(sink registry.Sink) error {
			sink.Total(info.Size)
			return copyInto(object)(sink)
		})
	}
	if err != nil {
		c.bucket.observe(err, 0)
		return staged{}, false
	}
	if digest, _, _ := parseBlobKey(key); blob.digest != digest {
		blob.discard()
		c.warn(key, "an archive in the bucket is damaged, and is being replaced", zap.String("key", key))
		return staged{}, false
	}
	c.counters.bucketBytesIn.Add(blob.size)
	return blob, true
}

// touch records a use of a blob. keys are its records' and then its own.
func (c *Cache) touch(keys ...string) {
	c.markUsed(usedKey(keys[len(keys)-1]))
	c.remind(keys)
}

// markUsed sets a file's time, making an empty one if need be. A cache that
// cannot be written to does without.
func (c *Cache) markUsed(key string) {
	path, now := c.disk.Path(key), c.now()
	if errors.Is(os.Chtimes(path, now, now), fs.ErrNotExist) && os.WriteFile(path, nil, 0o600) == nil {
		_ = os.Chtimes(path, now, now)
	}
}
