package storage

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"

	"github.com/tfcache/tfcache/internal/remedy"
)

// S3 keeps each blob as an object, at its key below one prefix of a bucket.
type S3 struct {
	client     minio.Core
	bucket     string
	prefix     string // empty, or ends in a slash
	encryption encrypt.ServerSide
}

// String is the address, as "s3://bucket/prefix".
func (s *S3) String() string { return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix, "/") }

// Get opens a blob. A read fails if no bytes arrive for thirty seconds.
func (s *S3) Get(ctx context.Context, key string) (io.ReadCloser, Info, error) {
	if err := checkKey(key); err != nil {
		return nil, Info{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	body, object, _, err := s.client.GetObject(ctx, s.bucket, s.prefix+key, minio.GetObjectOptions{})
	if err != nil {
		cancel()
		return nil, Info{}, s.failure("reading", key, err)
	}
	return &objectReader{failure: s.failure, key: key, body: body, cancel: cancel}, describe(key, object), nil
}

// Stat describes a blob.
func (s *S3) Stat(ctx context.Context, key string) (Info, error) {
	if err := checkKey(key); err != nil {
		return Info{}, err
	}
	object, err := s.client.StatObject(ctx, s.bucket, s.prefix+key, minio.StatObjectOptions{})
	if err != nil {
		return Info{}, s.failure("reading", key, err)
	}
	return describe(key, object), nil
}

func describe(key string, object minio.ObjectInfo) Info {
	return Info{Key: key, Size: object.Size, Modified: object.LastModified, Version: object.ETag}
}

// Delete removes a blob.
func (s *S3) Delete(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	err := s.client.RemoveObject(ctx, s.bucket, s.prefix+key, minio.RemoveObjectOptions{})
	if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		return s.failure("deleting", key, err)
	}
	return nil
}

// List yields the blobs below a folder. The empty folder is the top.
func (s *S3) List(ctx context.Context, folder string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		folder, err := folderPrefix(folder)
		if err != nil {
			yield(Info{}, err)
			return
		}
		for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix + folder, Recursive: true}) {
			if object.Err != nil {
				yield(Info{}, s.failure("listing", folder, object.Err))
				return
			}
			// Consoles make objects that stand for folders.
			if key := strings.TrimPrefix(object.Key, s.prefix); checkKey(key) == nil && !yield(describe(key, object), nil) {
				return
			}
		}
		// The library ends quietly when its context does.
		if err := ctx.Err(); err != nil {
			yield(Info{}, s.failure("listing", folder, err))
		}
	}
}

// SignURL makes S3 a [Signer]. A URL ends early if the temporary keys that signed it do.
func (s *S3) SignURL(ctx context.Context, key string, life time.Duration) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	signed, err := s.client.PresignedGetObject(ctx, s.bucket, s.prefix+key, life, nil)
	if err != nil {
		return "", s.failure("signing a URL for", key, err)
	}
	return signed.String(), nil
}

// failure sorts the library's error into a miss, an outage or a refusal.
func (s *S3) failure(doing, key string, err error) error {
	var untrusted *tls.CertificateVerificationError
	switch reply := minio.ToErrorResponse(err); {
	case reply.Code == minio.NoSuchKey:
		err = fs.ErrNotExist
	case reply.Code == minio.NoSuchBucket:
		err = remedy.Add(fmt.Errorf("the bucket %q does not exist at %s", s.bucket, s.client.EndpointURL().Host), "create it, or check its name")
	case reply.StatusCode == http.StatusForbidden || reply.StatusCode == http.StatusUnauthorized:
		err = remedy.Add(fmt.Errorf("%s: %w", reply.Code, trimmed{err}), "check the access key, its secret, and that it may list, read, write and delete here")
	case reply.Code == "ExpiredToken", reply.Code == "TokenRefreshRequired", reply.Code == "InvalidToken":
		err = remedy.Add(fmt.Errorf("%s: %w", reply.Code, trimmed{err}), "renew the AWS credentials")
	case errors.As(err, &untrusted):
		err = remedy.Add(untrusted, "give the certificate of the authority that signed it as the S3 CA file")
	case errors.Is(err, http.ErrSchemeMismatch):
		err = remedy.Add(fmt.Errorf("%s speaks plain HTTP", s.client.EndpointURL().Host), "begin the endpoint with http://")
	case errors.Is(err, context.Canceled):
	case isOutage(reply.StatusCode):
		err = fmt.Errorf("%w: %w", ErrUnavailable, trimmed{err})
	default:
		err = fmt.Errorf("%s: %w", reply.Code, trimmed{err})
	}
	return fmt.Errorf("%s %s: %w", doing, strings.TrimSuffix(s.String()+"/"+key, "/"), err)
}

// trimmed is a server's message with no full stop, to go inside a sentence. It
// hides its chain, in which a missing credentials file would pass for a missing blob.
type trimmed struct{ err error }

func (t trimmed) Error() string { return strings.TrimSuffix(t.err.Error(), ".") }
