package storage

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"
)

// A refused write is tried this often, with at most this pause between.
const (
	writeTries = 4
	writePause = 30 * time.Millisecond
)

// Put stores size bytes from content, in place of any blob with that key. From
// an [io.ReaderAt], it starts at offset 0, buffers nothing, and can try again.
func (s *S3) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	if err := checkKey(key); err != nil {
		return err
	}
	options := s.putOptions(key)
	// The parts of an upload that was killed stay in the bucket, unseen and paid
	// for, so there are parts only where one request is not allowed.
	options.DisableMultipart = size <= 5<<30
	var err error
	if at, ok := content.(io.ReaderAt); ok {
		_, err = s.write(ctx, key, at, size, options)
	} else {
		_, err = s.client.Client.PutObject(ctx, s.bucket, s.prefix+key, io.LimitReader(content, size), size, options)
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		// The server lost its own folder, which is no miss.
		err = trimmed{err}
	}
	if err != nil {
		return s.failure("writing", key, err)
	}
	return nil
}

// Swap stores a small blob only if its [Info.Version] is still the one given,
// or, given none, only if there is no such blob. It returns the new version.
//
// A request may be sent twice, so [ErrConflict] can stem from the caller's own
// write; and some servers ignore the condition.
func (s *S3) Swap(ctx context.Context, key string, content []byte, version string) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	options := s.putOptions(key)
	options.DisableMultipart = true
	if version == "" {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(version)
	}
	upload, err := s.write(ctx, key, bytes.NewReader(content), int64(len(content)), options)
	if err == nil {
		return upload.ETag, nil
	}
	reply := minio.ToErrorResponse(err)
	if reply.StatusCode == http.StatusPreconditionFailed || reply.StatusCode == http.StatusConflict || reply.Code == minio.NoSuchKey {
		return "", fmt.Errorf("writing %s/%s: %w", s, key, ErrConflict)
	}
	return "", s.failure("writing", key, err)
}

func (s *S3) putOptions(key string) minio.PutObjectOptions {
	return minio.PutObjectOptions{ServerSideEncryption: s.encryption, ContentType: contentTypeOf(key)}
}

// write believes a refusal only when it is repeated. MinIO keeps objects in real
// folders, and a delete removes those that it empties. A write whose folder goes
// from under it is answered with AccessDenied or NoSuchKey, which the library
// takes as final. Leases come and go in one folder, so they meet this.
func (s *S3) write(ctx context.Context, key string, content io.ReaderAt, size int64, options minio.PutObjectOptions) (minio.UploadInfo, error) {
	for try := 1; ; try++ {
		upload, err := s.client.Client.PutObject(ctx, s.bucket, s.prefix+key, io.NewSectionReader(content, 0, size), size, options)
		code := minio.ToErrorResponse(err).Code
		if try == writeTries || code != minio.AccessDenied && code != minio.NoSuchKey {
			return upload, err
		}
		select {
		case <-time.After(rand.N(writePause)):
		case <-ctx.Done():
			return upload, ctx.Err()
		}
	}
}
