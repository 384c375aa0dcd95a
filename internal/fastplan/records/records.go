// Package records remembers what is slow to find out about a provider or a
// client, such as a package's hash or its schema, in a folder on this machine.
// Any record may be lost at any time, which only costs the work again.
//
// Records stand in for checks that the client would have made. So a record is
// believed only if it is whole and belongs to the user who is reading it.
package records

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tfcache/tfcache/internal/atomicfile"
)

const (
	// maxTotalSize and maxUnused bound the folder. The AWS provider's schema takes 7 MB.
	maxTotalSize = 200 << 20
	maxUnused    = 30 * 24 * time.Hour

	// maxWait is how long to wait for another process's answer. That one may have been suspended.
	maxWait    = 30 * time.Second
	retryEvery = 10 * time.Millisecond
)

// Key is a digest of all that a record depends on.
type Key string

// KeyOf makes a key from any number of texts.
func KeyOf(parts ...string) Key {
	return Key(fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\x00")))))
}

// Folder holds one user's records.
type Folder struct{ files atomicfile.Folder }

// In returns this user's records inside a folder that other users may share.
func In(parent atomicfile.Folder) Folder {
	return Folder{parent.In(fmt.Sprint("fastplan-", os.Getuid()))}
}

// Get returns a record, if there is one that can be believed.
func (f Folder) Get(key Key) (value []byte, found bool) {
	file, err := os.Open(f.files.Path(string(key)))
	if err != nil {
		return nil, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !isOwn(info) || info.Size() < crc32.Size || info.Size() > maxTotalSize {
		return nil, false
	}
	content := make([]byte, info.Size())
	if _, err := io.ReadFull(file, content); err != nil {
		return nil, false
	}
	check, value := content[:crc32.Size], content[crc32.Size:]
	if !bytes.Equal(check, checksum(key, value)) {
		return nil, false
	}
	_ = os.Chtimes(file.Name(), time.Time{}, time.Now()) // This keeps it from eviction.
	return value, true
}

// checksum covers the key too, so that a record is of no use under another name.
func checksum(key Key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE([]byte(key)), crc32.IEEETable, value))
}

// Put stores a record, if the folder can be written to.
func (f Folder) Put(key Key, value []byte) {
	if f.files.Write(string(key), append(checksum(key, value), value...), 0o600) == nil {
		f.evict()
	}
}

// Once returns a record, or calls find for it and stores the value if find says
// to keep it. Goroutines and processes that miss together take turns, so that
// usually only the first calls find.
func (f Folder) Once(ctx context.Context, key Key, find func() (value []byte, keep bool, err error)) ([]byte, error) {
	if value, found := f.Get(key); found {
		return value, nil
	}
	unlock := f.lock(ctx, key)
	defer unlock()
	if value, found := f.Get(key); found {
		return value, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	value, keep, err := find()
	if err == nil && keep {
		f.Put(key, value)
	}
	return value, err
}

// lock ignores every failure: without the lock, the work is at worst done twice.
func (f Folder) lock(ctx context.Context, key Key) (unlock func()) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	_ = os.MkdirAll(f.files.Dir, 0o700)
	lock := flock.New(f.files.Path(string(key) + ".lock"))
	_, _ = lock.TryLockContext(ctx, retryEvery)
	return func() { _ = lock.Close() }
}

// evict removes the files that were used longest ago, down to the folder's bounds.
func (f Folder) evict() {
	entries, _ := os.ReadDir(f.files.Dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, file := range files {
		total += file.Size()
		if total > maxTotalSize || time.Since(file.ModTime()) > maxUnused {
			_ = os.Remove(f.files.Path(file.Name()))
		}
	}
}
