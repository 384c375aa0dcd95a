// Package storage keeps blobs by key, in a folder or in a bucket of S3, Google
// Cloud Storage or Azure Blob Storage.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"
)

var (
	// ErrUnavailable is in the chain of an error when a bucket gave no usable answer,
	// so that the same request may work later.
	ErrUnavailable = errors.New("the bucket is unavailable")
	// ErrConflict is in the chain of an error when [S3.Swap] finds another
	// version than it was told to expect.
	ErrConflict = errors.New("another writer came first")
)

// contentTypeOf is what a bucket tells the reader of a signed URL. HashiCorp's
// installer takes a zip file only under its own type.
func contentTypeOf(key string) string {
	if strings.HasSuffix(key, ".zip") {
		return "application/zip"
	}
	return "application/octet-stream"
}

// Blobs is what [Disk] and every [Bucket] have in common, under one contract:
//
//   - A key is a slash-separated path with no empty, "." or ".." part. No key
//     may be the folder of another.
//   - A reader sees a whole blob or none. A failed Put leaves the old one.
//   - A missing blob is an error that matches [io/fs.ErrNotExist], and no other
//     failure does. Deleting a missing blob is no error.
//   - List yields every blob below a folder, in no set order. It ends after
//     yielding an error.
//   - Every method is safe for concurrent use.
type Blobs interface {
	Get(ctx context.Context, key string) (io.ReadCloser, Info, error)
	Stat(ctx context.Context, key string) (Info, error)
	Put(ctx context.Context, key string, content io.Reader, size int64) error
	Delete(ctx context.Context, key string) error
	List(ctx context.Context, folder string) iter.Seq2[Info, error]
}

// Bucket is what replicas share. [Open] gives one. An outage matches [ErrUnavailable].
type Bucket interface {
	Blobs
	// Swap is a conditional write, as [S3.Swap] describes.
	Swap(ctx context.Context, key string, content []byte, version string) (string, error)
	// String is the bucket's URL.
	String() string
}

// Signer is a [Bucket] that can let others read a blob.
type Signer interface {
	// SignURL returns a URL from which anyone can GET the blob, and do nothing
	// else, for the given time. It does not check that the blob is there.
	SignURL(ctx context.Context, key string, life time.Duration) (string, error)
}

// Info describes a stored blob.
type Info struct {
	Key      string
	Size     int64
	Modified time.Time
	// Version changes when the blob's bytes do. Only a bucket sets it.
	Version string
}

func checkKey(key string) error {
	if key == "." || !fs.ValidPath(key) || strings.ContainsAny(key, "\\:\x00") {
		return fmt.Errorf("%q is not a storage key", key)
	}
	return nil
}

// folderPrefix is what a bucket's keys below List's argument start with.
func folderPrefix(folder string) (string, error) {
	folder, err := checkFolder(folder)
	if folder == "" || err != nil {
		return "", err
	}
	return folder + "/", nil
}

// checkFolder returns List's argument with no final slash. Empty is the top.
func checkFolder(folder string) (string, error) {
	if folder == "" {
		return "", nil
	}
	folder = strings.TrimSuffix(folder, "/")
	return folder, checkKey(folder)
}
