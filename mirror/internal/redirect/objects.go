package redirect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/remedy"
)

// hashTimeout ends the reading of an object that has stalled.
const hashTimeout = 10 * time.Minute

var (
	errStillHashing = errors.New("the bucket's copy is still being checked")
	errDamaged      = remedy.Add(errors.New("the bucket's copy is damaged"), `run "tfcache verify" on the bucket`)
)

// object is one version of what the bucket holds at a key.
type object struct{ key, etag, modified string }

// check returns nil if target gives the archive now. Each call asks for one byte, as a caller
// would. Each version of an object is also read whole, once, to see that it has its digest.
func (d *Redirector) check(ctx context.Context, key string, target *url.URL) error {
	body, found, err := d.get(ctx, key, target, http.Header{"Range": {"bytes=0-0"}})
	if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, body, 2) // reaching its end keeps the connection
	_ = body.Close()
	sound, known := d.sound.Get(found)
	if !known {
		call, _ := d.hashing.Start(d.tasks, found, func(ctx context.Context) (bool, error) { return d.hash(ctx, key, target) })
		sound, err = call.Wait(ctx)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return errStillHashing
	case err == nil && !sound:
		return errDamaged
	}
	return err
}

// hash reports whether an object has the digest that is in its key.
func (d *Redirector) hash(ctx context.Context, key string, target *url.URL) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, hashTimeout)
	defer cancel()
	body, found, err := d.get(ctx, key, target, http.Header{"Accept-Encoding": {"identity"}})
	if err != nil {
		return false, err
	}
	defer body.Close()
	got, err := staging.DigestOf(body)
	if err != nil {
		return false, err
	}
	want, _, _ := layout.ParseDigestKey(key)
	d.sound.Add(found, got == want)
	return got == want, nil
}

// get uses no [http.Client], which would put the signed URL in its errors.
func (d *Redirector) get(ctx context.Context, key string, target *url.URL, header http.Header) (io.ReadCloser, object, error) {
	header.Set("User-Agent", "tfcache-check") // tells these requests from callers' in the bucket's log
	request := &http.Request{Method: http.MethodGet, URL: target, Header: header}
	reply, err := d.options.Transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, object{}, lasting{fmt.Errorf("trying a signed URL at %s: %w", target.Host, err)}
	}
	if reply.StatusCode == http.StatusOK || reply.StatusCode == http.StatusPartialContent {
		return reply.Body, object{key, reply.Header.Get("ETag"), reply.Header.Get("Last-Modified")}, nil
	}
	_ = reply.Body.Close()
	if reply.StatusCode == http.StatusNotFound {
		return nil, object{}, fs.ErrNotExist
	}
	d.urls.Remove(key) // the credentials that signed it may have ended
	return nil, object{}, fmt.Errorf("%s answers a signed URL with status %d", target.Host, reply.StatusCode)
}
