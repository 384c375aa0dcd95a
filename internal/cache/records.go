package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"io"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/storage"
)

// maxRecord is above anything that the limits on a source's replies let in.
const maxRecord = 64 << 20

// getter is the disk or a bucket.
type getter interface {
	Get(ctx context.Context, key string) (io.ReadCloser, storage.Info, error)
}

// shelf is the disk or a bucket.
type shelf interface {
	getter
	lister
	Stat(ctx context.Context, key string) (storage.Info, error)
	Delete(ctx context.Context, key string) error
}

func (c *Cache) shelves() []shelf {
	if c.bucket == nil {
		return []shelf{c.disk}
	}
	return []shelf{c.disk, c.bucket.store}
}

func readAll(ctx context.Context, from getter, key string) ([]byte, error) {
	blob, info, err := from.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	raw := make([]byte, min(max(info.Size, 0), maxRecord))
	_, err = io.ReadFull(blob, raw)
	return raw, err
}

// reach is how far a look-up goes.
type reach bool

const (
	diskOnly   reach = false
	bucketAlso reach = true
)

// load gives a small file to accept: the disk's copy, and if that is missing or
// refused, the bucket's, which then replaces it.
func (c *Cache) load(ctx context.Context, key string, far reach, accept func([]byte) bool) bool {
	if raw, err := readAll(ctx, c.disk, key); err == nil {
		if accept(raw) {
			return true
		}
		c.log.Debug("ignoring a damaged record", zap.String("key", key))
	}
	if far == diskOnly || c.bucket == nil {
		return false
	}
	raw, err := c.bucket.read(ctx, key)
	if err != nil || !accept(raw) {
		return false
	}
	c.unsaved(c.put(ctx, key, raw))
	return true
}

// loadRecord is load for JSON. A record that is not sound is a miss.
func loadRecord[T any](ctx context.Context, c *Cache, key string, far reach, sound func(T) bool) (record T, ok bool) {
	ok = c.load(ctx, key, far, func(raw []byte) bool {
		var read T
		if json.Unmarshal(raw, &read) != nil || !sound(read) {
			return false
		}
		record = read
		return true
	})
	return record, ok
}

// put writes a small file to the disk. See [Cache.upload] for the bucket.
func (c *Cache) put(ctx context.Context, key string, raw []byte) error {
	return c.diskError(c.disk.Put(ctx, key, bytes.NewReader(raw), int64(len(raw))))
}

// putRecord is put for JSON.
func putRecord[T any](ctx context.Context, c *Cache, key string, record T) error {
	raw, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return c.put(ctx, key, append(raw, '\n'))
}

// unsaved takes the error of a write that the caller can do without.
func (c *Cache) unsaved(err error) {
	if err != nil {
		c.log.Debug("a record was not saved", zap.Error(err))
	}
}
