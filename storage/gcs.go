package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strconv"
	"time"

	"cloud.google.com/go/auth"
	gcs "cloud.google.com/go/storage"
	"github.com/cenkalti/backoff/v5"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"

	"github.com/tfcache/tfcache/internal/remedy"
)

// gcsService is a bucket of Google Cloud Storage. An object's version is its generation.
type gcsService struct {
	bucket *gcs.BucketHandle
	// signing lacks only an end. It is nil if nothing can sign.
	signing *gcs.SignedURLOptions
}

func describeGCS(object *gcs.ObjectAttrs) Info {
	return Info{Key: object.Name, Size: object.Size, Modified: object.Updated, Version: strconv.FormatInt(object.Generation, 10)}
}

func (s *gcsService) probe(ctx context.Context, prefix string) error {
	objects := s.bucket.Objects(ctx, &gcs.Query{Prefix: prefix})
	objects.PageInfo().MaxSize = 1
	if _, err := objects.Next(); !errors.Is(err, iterator.Done) {
		return err
	}
	return nil
}

func (s *gcsService) get(ctx context.Context, name string) (io.ReadCloser, Info, error) {
	body, err := s.bucket.Object(name).NewReader(ctx)
	if err != nil {
		return nil, Info{}, err
	}
	return body, Info{Size: body.Attrs.Size, Modified: body.Attrs.LastModified, Version: strconv.FormatInt(body.Attrs.Generation, 10)}, nil
}

func (s *gcsService) stat(ctx context.Context, name string) (Info, error) {
	object, err := s.bucket.Object(name).Attrs(ctx)
	if err != nil {
		return Info{}, err
	}
	return describeGCS(object), nil
}

// put tries again by itself, since the library can do so only from a buffer of its own.
func (s *gcsService) put(ctx context.Context, name string, content io.Reader, size int64, only condition) (string, error) {
	object := s.bucket.Object(name).Retryer(gcs.WithPolicy(gcs.RetryNever))
	if only != (condition{}) {
		generation, _ := strconv.ParseInt(only.version, 10, 64)
		if !only.absent && generation == 0 {
			return "", ErrConflict // no object has such a version
		}
		object = object.If(gcs.Conditions{DoesNotExist: only.absent, GenerationMatch: generation})
	}
	at, repeatable := content.(io.ReaderAt)
	if !repeatable {
		return uploadToGCS(ctx, object, exactly(content, size))
	}
	return backoff.Retry(ctx, func() (string, error) {
		version, err := uploadToGCS(ctx, object, exactly(io.NewSectionReader(at, 0, size), size))
		if err != nil && !gcs.ShouldRetry(err) {
			return "", backoff.Permanent(err)
		}
		return version, err
	}, backoff.WithMaxTries(cloudTries), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: cloudFirstPause, Multiplier: 2, RandomizationFactor: 0.2, MaxInterval: time.Second,
	}))
}

func uploadToGCS(ctx context.Context, object *gcs.ObjectHandle, content io.Reader) (version string, err error) {
	// Closing the writer would store what it has so far. Only ending its context abandons it.
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	w := object.NewWriter(ctx)
	w.ChunkSize, w.ContentType = 0, contentTypeOf(object.ObjectName()) // one request, and no buffer
	if _, err = io.Copy(w, content); err == nil {
		err = w.Close()
	}
	if reply, ok := errors.AsType[*googleapi.Error](err); ok && reply.Code == http.StatusNotFound {
		return "", gcs.ErrBucketNotExist
	} else if err != nil {
		return "", err
	}
	return describeGCS(w.Attrs()).Version, nil
}

func (s *gcsService) delete(ctx context.Context, name string) error {
	return s.bucket.Object(name).Delete(ctx)
}

func (s *gcsService) list(ctx context.Context, prefix string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		query := &gcs.Query{Prefix: prefix}
		_ = query.SetAttrSelection([]string{"Name", "Size", "Updated", "Generation"}) // only an unknown name fails
		for objects := s.bucket.Objects(ctx, query); ; {
			object, err := objects.Next()
			switch {
			case errors.Is(err, iterator.Done):
				return
			case err != nil:
				yield(Info{}, err)
				return
			case !yield(describeGCS(object), nil):
				return
			}
		}
	}
}

// sign does not wait beyond ctx for the library, which asks Google with no context
// when the credentials hold no private key.
func (s *gcsService) sign(ctx context.Context, name string, until time.Time) (string, error) {
	const advice = "use a service account's key, or a service account that has the role Service Account Token Creator on itself"
	if s.signing == nil {
		return "", remedy.Add(errors.New("there are no credentials to sign with"), advice)
	}
	options := *s.signing
	options.Expires = until
	var signed string
	done := make(chan error, 1)
	go func() {
		var err error
		signed, err = s.bucket.SignedURL(name, &options)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return "", remedy.Add(oneLine(err.Error()), advice)
		}
		return signed, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (s *gcsService) explain(err error) error {
	status, cause := 0, oneLine(err.Error())
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		status = reply.Code
		cause = oneLine(fmt.Sprint("status ", status, ": ", cmp.Or(reply.Message, http.StatusText(status))))
	}
	tokenErr, noToken := errors.AsType[*auth.Error](err)
	switch {
	case noToken && tokenErr.Response != nil && !isOutage(tokenErr.Response.StatusCode):
		return remedy.Add(fmt.Errorf("the Google credentials are refused: %w", cause), googleLoginAdvice)
	case errors.Is(err, gcs.ErrBucketNotExist):
		return remedy.Add(fmt.Errorf("the bucket %q does not exist", s.bucket.BucketName()), "create it, or check its name")
	case errors.Is(err, gcs.ErrObjectNotExist):
		return fs.ErrNotExist
	case status == http.StatusPreconditionFailed, errors.Is(err, ErrConflict):
		return ErrConflict
	case status == http.StatusUnauthorized:
		return remedy.Add(cause, googleLoginAdvice)
	case status == http.StatusForbidden:
		return remedy.Add(cause, "give the account the role Storage Object User on the bucket")
	case isOutage(status):
		return fmt.Errorf("%w: %w", ErrUnavailable, cause)
	default:
		return cause
	}
}
