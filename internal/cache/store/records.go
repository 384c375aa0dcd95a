package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/storage"
)

// maxRecord is above anything that the limits on a source's replies let in.
const maxRecord = 64 << 20

// ReadAll reads a small file from one tier.
func ReadAll(ctx context.Context, tier storage.Blobs, key string) ([]byte, error) {
	raw, _, err := readWithInfo(ctx, tier, key)
	return raw, err
}

func readWithInfo(ctx context.Context, tier storage.Blobs, key string) ([]byte, storage.Info, error) {
	blob, info, err := tier.Get(ctx, key)
	if err != nil {
		return nil, info, err
	}
	defer blob.Close()
	raw := make([]byte, min(max(info.Size, 0), maxRecord))
	_, err = io.ReadFull(blob, raw)
	return raw, info, err
}

// ListAll calls each for every file below some folders of one tier.
func ListAll(ctx context.Context, tier storage.Blobs, each func(storage.Info), folders ...string) error {
	for _, folder := range folders {
		for info, err := range tier.List(ctx, folder) {
			if err != nil {
				return err
			}
			each(info)
		}
	}
	return nil
}

// List calls each for the files below a folder that is no larger than one
// provider's. A file that is both near and remote is named twice. After an
// error, each has still had what could be seen.
func (r Reader) List(ctx context.Context, folder string, each func(info storage.Info, remote bool)) error {
	err := ListAll(ctx, r.store.Disk, func(info storage.Info) { each(info, false) }, folder)
	if r.bucket == nil {
		return err
	}
	return cmp.Or(err, ListAll(ctx, r.bucket, func(info storage.Info) { each(info, true) }, folder))
}

// read parses a small file: the disk's copy, and if that is missing or does not
// parse, the bucket's, which then replaces it.
func read[T any](ctx context.Context, r Reader, key string, parse func([]byte) (T, error)) (none T, _ error) {
	raw, diskErr := ReadAll(ctx, r.store.Disk, key)
	if diskErr == nil {
		record, err := parse(raw)
		if err == nil {
			return record, nil
		}
		r.store.Log.Debug("ignoring a damaged record", zap.String("key", key))
	}
	if r.bucket == nil {
		return none, worst(diskErr)
	}
	raw, err := ReadAll(ctx, r.bucket, key)
	if err != nil {
		return none, worst(diskErr, err)
	}
	record, err := parse(raw)
	if err != nil {
		return none, worst(diskErr)
	}
	if Failure(diskErr) == nil { // or else the disk may have a good copy of its own
		r.store.Optional(r.store.put(ctx, key, raw))
	}
	return record, nil
}

// Load reads a JSON record. One that is not valid is a miss.
func Load[T any](ctx context.Context, from Reader, key string, valid func(T) bool) (T, error) {
	return read(ctx, from, key, func(raw []byte) (record T, _ error) {
		if json.Unmarshal(raw, &record) != nil || !valid(record) {
			return record, ErrUnreadable
		}
		return record, nil
	})
}

// ErrUnreadable says that a record is damaged.
var ErrUnreadable = errors.New("the record cannot be read")

// Save writes a JSON record to the disk. [Store.Upload] takes it to the bucket.
func Save[T any](ctx context.Context, s *Store, key string, record T) error {
	raw, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return s.put(ctx, key, append(raw, '\n'))
}

// Share saves and uploads a record that the caller can do without.
func Share[T any](ctx context.Context, s *Store, key string, record T) {
	err := Save(ctx, s, key, record)
	if err == nil {
		s.Upload(key)
	}
	s.Optional(err)
}

func (s *Store) put(ctx context.Context, key string, raw []byte) error {
	err := s.Disk.Put(ctx, key, bytes.NewReader(raw), int64(len(raw)))
	if errors.Is(err, fs.ErrNotExist) { // the cache was deleted just now, and is made again
		err = s.Disk.Put(ctx, key, bytes.NewReader(raw), int64(len(raw)))
	}
	return s.Staging.Explain(err)
}

// Optional logs the error of a write that the caller can do without.
func (s *Store) Optional(err error) {
	if err != nil {
		s.Log.Debug("a record was not saved", zap.Error(err))
	}
}
