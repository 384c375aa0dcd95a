package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// world is a stand-in registry that holds acme/widget 1.0.0, and a client for it.
type world struct {
	*standin.Registry
	t      *testing.T
	client *Client
	origin *Origin
}

func newWorld(t *testing.T, options Options) *world {
	t.Helper()
	registry, err := standin.Start(t.TempDir())
	testbed.Must(t, err)
	t.Cleanup(registry.Close)
	if options.Transport == nil {
		options.Transport = registry.Transport()
	}
	options.RetryWait = time.Millisecond
	if options.StallTimeout == 0 {
		options.StallTimeout = time.Minute
	}
	w := &world{Registry: registry, t: t, client: NewClient(options)}
	w.origin = w.client.Origin(OriginOptions{})
	w.publish(standin.Provider{})
	return w
}

func (w *world) publish(p standin.Provider) {
	p.Address, p.Version = "acme/widget", "1.0.0"
	testbed.Must(w.t, w.Publish(p))
}

// publishLarge gives the widget an archive of several ranges.
func (w *world) publishLarge() {
	archive := make([]byte, 9<<20+123)
	_, _ = rand.NewChaCha8([32]byte{}).Read(archive)
	w.publish(standin.Provider{Archive: archive})
}

// on puts handler in front of the requests whose host and path match.
func (w *world) on(host, suffix string, handler standin.Middleware) {
	w.Use(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if (host == "" || r.Host == host) && strings.HasSuffix(r.URL.Path, suffix) {
			handler(out, r, next)
		} else {
			next.ServeHTTP(out, r)
		}
	})
}

func (w *world) answer(suffix string, status int, body string) {
	w.on("", suffix, func(out http.ResponseWriter, _ *http.Request, _ http.Handler) {
		out.Header().Set("Content-Type", "application/json")
		out.WriteHeader(status)
		_, _ = out.Write([]byte(body))
	})
}

// editRecords changes each package record on its way out.
func (w *world) editRecords(edit func(record string) string) {
	w.on("", "/"+ThisPlatform().Arch, func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		recorded := httptest.NewRecorder()
		next.ServeHTTP(recorded, r)
		_, _ = out.Write([]byte(edit(recorded.Body.String())))
	})
}

func (w *world) count(host, suffix string) (n int) {
	for _, r := range w.Requests() {
		if (host == "" || r.Host == host) && strings.HasSuffix(r.Path, suffix) {
			n++
		}
	}
	return n
}

func widget(host svchost.Hostname) Package {
	return Package{must(ParseProvider("acme/widget", host)), must(ParseVersion("1.0.0")), ThisPlatform()}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parseURL(text string) *url.URL { return must(url.Parse(text)) }

type source interface {
	Discover(context.Context, svchost.Hostname) (Services, error)
	Evidence(context.Context, Services, Package) (Evidence, error)
	Download(context.Context, Services, Evidence, Sink) error
}

func (w *world) evidence(from source, host svchost.Hostname) (Services, Evidence, error) {
	services, err := from.Discover(w.t.Context(), host)
	if err != nil {
		return services, Evidence{}, err
	}
	evidence, err := from.Evidence(w.t.Context(), services, widget(host))
	return services, evidence, err
}

// install takes the widget the whole way, and checks the bytes that arrive.
func (w *world) install(from source, host svchost.Hostname) error {
	w.t.Helper()
	services, evidence, err := w.evidence(from, host)
	if err == nil {
		_, err = evidence.Verify(Policy{})
	}
	if err != nil {
		return err
	}
	return w.download(from, services, evidence)
}

func (w *world) download(from source, services Services, evidence Evidence) error {
	w.t.Helper()
	var sink memorySink
	if err := from.Download(w.t.Context(), services, evidence, &sink); err != nil {
		return err
	}
	want := w.Archive("acme/widget", "1.0.0", standin.ThisPlatform)
	if !bytes.Equal(sink.data, want) || len(sink.totals) != 1 || sink.totals[0] != int64(len(want)) {
		w.t.Errorf("got %d bytes and totals %v; want the archive's %d, once", len(sink.data), sink.totals, len(want))
	}
	return nil
}

type memorySink struct {
	mu     sync.Mutex
	data   []byte
	totals []int64
	err    error
}

func (s *memorySink) WriteAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data = append(s.data, make([]byte, max(0, int(offset)+len(p)-len(s.data)))...)
	return copy(s.data[offset:], p), s.err
}

func (s *memorySink) Total(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totals = append(s.totals, bytes)
}

// stored is a value after a trip to the disk.
func stored[T any](t *testing.T, value T) (back T) {
	t.Helper()
	testbed.Must(t, json.Unmarshal(must(json.Marshal(value)), &back))
	return back
}

// wantError ends the test unless err is an E that says all of the texts. It
// returns the message.
func wantError[E error](t *testing.T, err error, texts ...string) string {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got %v (%T); want a %T", err, err, typed)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q does not say %q", err, text)
		}
	}
	return err.Error()
}

func tokens(byHost map[svchost.Hostname]string) func(context.Context, svchost.Hostname) (string, error) {
	return func(_ context.Context, host svchost.Hostname) (string, error) { return byHost[host], nil }
}
