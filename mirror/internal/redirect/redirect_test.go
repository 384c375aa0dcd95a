package redirect

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tfcache/tfcache/internal/cache/throttle"
)

const archive = "the archive"

var key = fmt.Sprintf("v1/%x.zip", sha256.Sum256([]byte(archive)))

// bucket is a signer, and a transport that connects to nothing.
type bucket struct {
	endpoint, content  string
	status             int
	signErr, trouble   error
	hangs, slow        bool
	signed, wholeReads int
}

func (b *bucket) SignURL(_ context.Context, key string, _ time.Duration) (string, error) {
	b.signed++
	return b.endpoint + "/" + key + "?sig=hunter2", b.signErr
}

func (b *bucket) RoundTrip(r *http.Request) (*http.Response, error) {
	if b.hangs {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	if r.Header.Get("Range") == "" {
		b.wholeReads++
		if b.slow {
			time.Sleep(2 * patience)
		}
	}
	w := httptest.NewRecorder()
	w.Header().Set("ETag", `"`+b.content+`"`)
	w.WriteHeader(b.status)
	_, _ = w.WriteString(b.content)
	return w.Result(), nil
}

type rig struct {
	*bucket
	*Redirector
	logs *observer.ObservedLogs
}

func newRig(t *testing.T) rig {
	b := &bucket{endpoint: "https://bucket.example.test", content: archive, status: http.StatusOK}
	core, logs := observer.New(zap.DebugLevel)
	d := New(Options{Bucket: b, Trouble: func() error { return b.trouble }, Transport: b, Log: throttle.NewLog(zap.New(core)), Now: time.Now})
	t.Cleanup(d.Close)
	return rig{b, d, logs}
}

func request() *http.Request {
	r := httptest.NewRequest(http.MethodGet, "https://tf.example.test/file", nil)
	r.Header.Set("User-Agent", "OpenTofu/1.12.0")
	return r
}

func (g rig) redirects(r *http.Request) bool { return g.Redirect(httptest.NewRecorder(), r, key) }

func TestWhoIsServedInstead(t *testing.T) {
	header := func(name, value string) func(*bucket, *http.Request) {
		return func(_ *bucket, r *http.Request) { r.Header.Set(name, value) }
	}
	for name, c := range map[string]struct {
		change  func(*bucket, *http.Request)
		warning string
	}{
		"a HEAD":                      {change: func(_ *bucket, r *http.Request) { r.Method = http.MethodHead }},
		"curl":                        {change: header("User-Agent", "curl/8.0")},
		"a conditional request":       {change: header("If-None-Match", `"x"`)},
		"during an outage":            {change: func(b *bucket, _ *http.Request) { b.trouble = errors.New("down") }},
		"before the upload":           {change: func(b *bucket, _ *http.Request) { b.status = http.StatusNotFound }},
		"a bucket that refuses":       {func(b *bucket, _ *http.Request) { b.status = http.StatusForbidden }, "status 403"},
		"a bucket that hangs":         {func(b *bucket, _ *http.Request) { b.hangs = true }, "deadline"},
		"a damaged copy":              {func(b *bucket, _ *http.Request) { b.content = "the archivf" }, "damaged"},
		"credentials that can't sign": {func(b *bucket, _ *http.Request) { b.signErr = errors.New("no key") }, "no key"},
		"plain HTTP":                  {func(b *bucket, _ *http.Request) { b.endpoint = "http://minio.example.test" }, "plain HTTP"},
		"a bucket on loopback":        {func(b *bucket, _ *http.Request) { b.endpoint = "https://127.0.0.1:9000" }, "only from this machine"},
		"a token that would go along": {change: func(b *bucket, r *http.Request) {
			b.endpoint = "https://s3.tf.example.test:9000"
			r.Header.Set("Authorization", "Bearer x")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, r, w := newRig(t), request(), httptest.NewRecorder()
				c.change(g.bucket, r)
				if g.Redirect(w, r, key) || len(w.Header()) > 0 {
					t.Errorf("it wrote %v", w.Header())
				}
				var logged string
				for _, entry := range g.logs.All() {
					logged += fmt.Sprint(entry.ContextMap())
				}
				if !strings.Contains(logged, c.warning) || (logged == "") != (c.warning == "") || strings.Contains(logged, "hunter2") {
					t.Errorf("it logged %q", logged)
				}
			})
		})
	}
}

func TestEachVersionOfAnObjectIsVerifiedOnce(t *testing.T) {
	g := newRig(t)
	for i, content := range []string{archive, archive, "damaged", "damaged", archive} {
		g.content = content
		if g.redirects(request()) != (content == archive) {
			t.Errorf("request %d, for %q", i, content)
		}
	}
	if g.wholeReads != 2 || g.signed != 1 {
		t.Errorf("%d reads and %d signatures", g.wholeReads, g.signed)
	}
}

func TestRedirectsResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newRig(t)
		g.slow = true
		whileHashing := g.redirects(request())
		time.Sleep(2 * patience)
		hashed := g.redirects(request())

		g.hangs = true
		g.redirects(request())
		g.hangs = false
		paused := g.redirects(request())
		time.Sleep(urlReuse)
		if later := g.redirects(request()); whileHashing || !hashed || paused || !later || g.signed != 2 {
			t.Errorf("while hashing %v, hashed %v, paused %v, later %v; %d signatures", whileHashing, hashed, paused, later, g.signed)
		}
	})
}
