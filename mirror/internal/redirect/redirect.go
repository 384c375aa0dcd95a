// Package redirect sends a caller to the bucket for an archive, with a signed URL. It
// does so only when it has seen that URL work and the caller is likely to get through.
// In any doubt it leaves the request to be served as usual.
package redirect

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/throttle"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/storage"
)

const (
	// A URL is given out for urlReuse, since signing may cost a request to the cloud.
	urlLife, urlReuse = 15 * time.Minute, 5 * time.Minute
	// patience is how long a caller waits for the bucket before it is served instead.
	patience = 4 * time.Second
	// pause is how long a bucket that could not sign, or gave no answer, is left alone.
	pause = 10 * time.Second
	// remembered bounds the URLs and the verdicts that are kept.
	remembered = 1 << 13
)

// Options are what a [Redirector] needs.
type Options struct {
	Bucket storage.Signer
	// Trouble returns what is known to be wrong with the bucket now, or nil.
	Trouble func() error
	// Transport reaches the bucket as a caller would, with no credentials.
	Transport http.RoundTripper
	Log       throttle.Log
	Now       func() time.Time
}

// Redirector is safe for concurrent use.
type Redirector struct {
	options     Options
	urls        *lru.Cache[string, signedURL] // by key
	sound       *lru.Cache[object, bool]
	hashing     flight.Group[object, bool]
	tasks       *flight.Tasks
	pausedUntil atomic.Int64 // in Unix nanoseconds
}

type signedURL struct {
	*url.URL
	signed time.Time
}

// New makes no request.
func New(options Options) *Redirector {
	d := &Redirector{options: options, tasks: flight.NewTasks(context.Background())}
	d.urls, _ = lru.New[string, signedURL](remembered) // only a size of zero fails
	d.sound, _ = lru.New[object, bool](remembered)
	return d
}

// Close ends the work in the background.
func (d *Redirector) Close() { d.tasks.Stop() }

// Redirect answers a request for the archive at key, or writes nothing and reports
// false. The caller has checked that the request may have that archive.
func (d *Redirector) Redirect(w http.ResponseWriter, r *http.Request, key string) bool {
	if !follows(r) || d.options.Trouble() != nil || d.options.Now().UnixNano() < d.pausedUntil.Load() {
		return false
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	target, err := d.sign(ctx, key)
	if err == nil && bringsToken(r, target) {
		return false
	}
	if err == nil {
		err = checkEndpoint(r, target)
	}
	if err == nil {
		err = d.check(ctx, key, target)
	}
	if err != nil {
		d.note(r.Context(), key, err)
		return false
	}
	header := w.Header()
	header.Set("Location", target.String())
	header.Set("Cache-Control", "no-store")
	header.Set(route.BucketHeader, "signed")
	w.WriteHeader(http.StatusTemporaryRedirect)
	return true
}

// Destination returns the scheme and host to which a caller is sent, or why it is sent to none.
func (d *Redirector) Destination(r *http.Request) (string, error) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	target, err := d.sign(ctx, layout.Format)
	if err == nil {
		err = checkEndpoint(r, target)
	}
	if err != nil {
		return "", err
	}
	return target.Scheme + "://" + target.Host, nil
}

func (d *Redirector) sign(ctx context.Context, key string) (*url.URL, error) {
	now := d.options.Now()
	if known, ok := d.urls.Get(key); ok && now.Sub(known.signed) < urlReuse {
		return known.URL, nil
	}
	text, err := d.options.Bucket.SignURL(ctx, key, urlLife)
	if err != nil {
		return nil, lasting{err}
	}
	target, err := url.Parse(text)
	if err != nil {
		return nil, errors.New("the signed URL is not valid") // the error would quote it
	}
	d.urls.Add(key, signedURL{target, now})
	return target, nil
}

// lasting is a failure that the next request would meet too, and might wait for.
type lasting struct{ error }

// note takes note of why a request gets no redirect.
func (d *Redirector) note(request context.Context, key string, err error) {
	// An archive that has just been fetched is still on its way to the bucket.
	if request.Err() != nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, errStillHashing) {
		return
	}
	if _, lasts := errors.AsType[lasting](err); lasts {
		d.pausedUntil.Store(d.options.Now().Add(pause).UnixNano())
	}
	subject := ""
	if errors.Is(err, errDamaged) {
		subject = key
	}
	d.options.Log.WarnOnce(subject, "cannot redirect to the bucket; serving the archive instead", zap.String("key", key), zap.Error(err))
}
