package storage

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
)

// A request that meets an outage is tried this often, with pauses that double
// from the first. That outlasts the second for which Google refuses another write
// to one object. Longer outages are for the caller to wait out.
const (
	cloudTries      = 5
	cloudFirstPause = 100 * time.Millisecond
)

// credentialsTimeout is how long opening a bucket waits for a first token.
const credentialsTimeout = 15 * time.Second

// service is one bucket, as its cloud's library reaches it. It takes and gives
// objects' full names, and returns the library's own errors.
type service interface {
	// probe lists at most one object.
	probe(ctx context.Context, prefix string) error
	get(ctx context.Context, name string) (io.ReadCloser, Info, error)
	stat(ctx context.Context, name string) (Info, error)
	// put returns the new version. It leaves the old object unless all size bytes arrive.
	put(ctx context.Context, name string, content io.Reader, size int64, only condition) (string, error)
	delete(ctx context.Context, name string) error
	list(ctx context.Context, prefix string) iter.Seq2[Info, error]
	sign(ctx context.Context, name string, until time.Time) (string, error)
	// explain returns [fs.ErrNotExist], [ErrConflict], or an error for a person.
	explain(err error) error
}

// condition is what a write expects to find. The zero value is anything.
type condition struct {
	absent  bool
	version string
}

// cloudBucket gives a [service] the contract of [Bucket].
type cloudBucket struct {
	address
	service service
	// exists is set once the bucket is known to. Google answers for a missing
	// bucket as for a missing object, so a miss is believed only after that.
	exists atomic.Bool
}

func (b *cloudBucket) Get(ctx context.Context, key string) (io.ReadCloser, Info, error) {
	if err := checkKey(key); err != nil {
		return nil, Info{}, err
	}
	reading, cancel := context.WithCancel(ctx)
	body, info, err := b.service.get(reading, b.prefix+key)
	if err := b.outcome(ctx, "reading", key, err); err != nil {
		cancel()
		return nil, Info{}, err
	}
	info.Key = key
	return &objectReader{failure: b.failure, key: key, body: body, cancel: cancel}, info, nil
}

func (b *cloudBucket) Stat(ctx context.Context, key string) (Info, error) {
	if err := checkKey(key); err != nil {
		return Info{}, err
	}
	info, err := b.service.stat(ctx, b.prefix+key)
	if err := b.outcome(ctx, "reading", key, err); err != nil {
		return Info{}, err
	}
	info.Key = key
	return info, nil
}

func (b *cloudBucket) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	if err := checkKey(key); err != nil {
		return err
	}
	_, err := b.service.put(ctx, b.prefix+key, content, size, condition{})
	return b.failure("writing", key, err)
}

func (b *cloudBucket) Swap(ctx context.Context, key string, content []byte, version string) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	next, err := b.service.put(ctx, b.prefix+key, bytes.NewReader(content), int64(len(content)), condition{version == "", version})
	return next, b.failure("writing", key, err)
}

func (b *cloudBucket) Delete(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	if err := b.outcome(ctx, "deleting", key, b.service.delete(ctx, b.prefix+key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (b *cloudBucket) List(ctx context.Context, folder string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		folder, err := folderPrefix(folder)
		if err != nil {
			yield(Info{}, err)
			return
		}
		for info, err := range b.service.list(ctx, b.prefix+folder) {
			if err != nil {
				yield(Info{}, b.failure("listing", folder, err))
				return
			}
			info.Key = strings.TrimPrefix(info.Key, b.prefix)
			// Consoles make objects that stand for folders.
			if checkKey(info.Key) == nil && !yield(info, nil) {
				return
			}
		}
	}
}

func (b *cloudBucket) SignURL(ctx context.Context, key string, life time.Duration) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	signed, err := b.service.sign(ctx, b.prefix+key, time.Now().Add(life))
	return signed, b.failure("signing a URL for", key, err)
}

// outcome is [cloudBucket.failure] for a request that can miss.
func (b *cloudBucket) outcome(ctx context.Context, doing, key string, err error) error {
	err = b.failure(doing, key, err)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err != nil && !b.exists.Load() {
		if err := b.service.probe(ctx, b.prefix); err != nil {
			return b.failure(doing, key, err)
		}
	}
	b.exists.Store(true)
	return err
}

// failure explains a service's error, if there is one, and says where it struck.
func (b *cloudBucket) failure(doing, key string, err error) error {
	untrusted, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	own, isOwn := errors.AsType[*remedy.Error](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		err = context.Canceled
	case isOwn:
		err = own
	case isUntrusted:
		err = remedy.Add(untrusted, "add the authority that signed it to the system's trust store, or to a file that SSL_CERT_FILE names")
	case errors.Is(err, http.ErrSchemeMismatch):
		err = remedy.Add(errors.New("the server speaks plain HTTP"), "begin its endpoint with http://")
	default:
		err = b.service.explain(err)
	}
	return fmt.Errorf("%s %s: %w", doing, strings.TrimSuffix(b.String()+"/"+key, "/"), err)
}

// isOutage reports whether a request that got this status may work later. Zero is no reply.
func isOutage(status int) bool {
	return status == 0 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// oneLine is a library's message on one line, with no chain and no signed URL's query.
func oneLine(message string) error {
	return trimmed{errors.New(strings.Join(strings.Fields(redact.Text(message)), " "))}
}

// errShort is not [io.ErrUnexpectedEOF], which libraries take for a proper end.
var errShort = errors.New("the content ended early")

// exactly reads the next size bytes of content, and fails if there are fewer.
func exactly(content io.Reader, size int64) io.Reader {
	return &exactReader{io.LimitedReader{R: content, N: size}}
}

type exactReader struct{ rest io.LimitedReader }

func (r *exactReader) Read(p []byte) (int, error) {
	n, err := r.rest.Read(p)
	if r.rest.N > 0 && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
		err = errShort
	}
	return n, err
}

// isNetworkFailure reports whether a server could not be reached, or took too long.
func isNetworkFailure(err error) bool {
	_, failed := errors.AsType[*net.OpError](err)
	return failed || errors.Is(err, context.DeadlineExceeded)
}
