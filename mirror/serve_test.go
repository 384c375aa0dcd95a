package mirror

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

const (
	gadgetMirror   = "/v1/mirror/registry.opentofu.org/acme/gadget/"
	gadgetRegistry = "/v1/providers/registry.opentofu.org/acme/gadget/"
)

// fixture is a server in this process, in front of a stand-in registry.
type fixture struct {
	*testing.T
	dir     string
	origin  *standin.Registry
	options Options
	logs    *observer.ObservedLogs
	ahead   atomic.Int64 // how far the server's clock has been moved
	signals chan os.Signal

	url    string
	client *http.Client
	stop   func() error
}

// prepare returns a fixture whose options may still be changed.
func prepare(t *testing.T) *fixture {
	t.Parallel()
	return beside(t, testbed.Registry(t))
}

// beside prepares another server for the same origin.
func beside(t *testing.T, origin *standin.Registry) *fixture {
	core, logs := observer.New(zap.DebugLevel)
	f := &fixture{T: t, dir: testbed.TempDir(t), origin: origin, logs: logs, signals: make(chan os.Signal)}
	f.options = Options{
		Listen: "127.0.0.1:0", NoTLS: true, CacheDir: filepath.Join(f.dir, "cache"), ReadyFile: filepath.Join(f.dir, "ready"),
		Transport: origin.Transport(), Log: zap.New(core), ReloadNow: f.signals,
		now: func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) },
	}
	f.client = &http.Client{Transport: origin.Transport()}
	return f
}

func (f *fixture) start() *fixture {
	f.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- Serve(ctx, f.options) }()
	stop := sync.OnceValue(func() error {
		cancel()
		f.client.CloseIdleConnections()
		return <-ended
	})
	f.stop = stop
	f.Cleanup(func() { testbed.Must(f, stop()) })
	testbed.Until(f, "the server is ready", func() bool {
		url, err := os.ReadFile(f.options.ReadyFile)
		f.url = strings.TrimSpace(string(url))
		return err == nil || len(ended) > 0
	})
	if f.url == "" {
		f.FailNow() // the clean-up gives the cause
	}
	return f
}

func (f *fixture) write(name, text string) string {
	f.Helper()
	path := filepath.Join(f.dir, name)
	testbed.Must(f, os.WriteFile(path+".new", []byte(text), 0o600))
	testbed.Must(f, os.Rename(path+".new", path))
	return path
}

// withToken makes "secret" the one token, that of the caller "ci".
func (f *fixture) withToken() *fixture {
	f.options.Policy.TokenFile = f.write("tokens", "secret # ci\n")
	return f
}

var bearer = []string{"Authorization", "Bearer secret"}

// reload returns when a reload has ended, which a second signal being taken shows.
func (f *fixture) reload() {
	f.signals <- syscall.SIGHUP
	f.signals <- syscall.SIGHUP
}

// trust makes the client trust only the certificates in a file.
func (f *fixture) trust(file string) {
	f.Helper()
	pem, err := os.ReadFile(file)
	testbed.Must(f, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	f.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

// hold keeps the origin's archives back. It returns a channel that is closed
// when one has been asked for, and the function that lets them go.
func (f *fixture) hold() (asked <-chan struct{}, release func()) {
	reached, gate := make(chan struct{}), make(chan struct{})
	reach, release := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(gate) })
	f.Cleanup(release)
	f.origin.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Host == standin.CDNHost && strings.HasSuffix(r.URL.Path, ".zip") {
			reach()
			<-gate
		}
		next.ServeHTTP(w, r)
	})
	return reached, release
}

// logged is all that the server has logged, as text.
func (f *fixture) logged() string {
	var text strings.Builder
	for _, entry := range f.logs.All() {
		fields, _ := json.Marshal(entry.ContextMap())
		text.WriteString(entry.Message + " " + string(fields) + "\n")
	}
	return text.String()
}

type reply struct {
	t      *testing.T
	url    string
	status int
	header http.Header
	body   string
}

// do sends a request for a path or a URL. Headers come as name, value, name, value.
// It may be called from any goroutine.
func (f *fixture) do(method, target, body string, headers ...string) reply {
	f.Helper()
	if strings.HasPrefix(target, "/") {
		target = f.url + target
	}
	request, err := http.NewRequest(method, target, strings.NewReader(body))
	var response *http.Response
	if err == nil {
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		response, err = f.client.Do(request)
	}
	if err != nil {
		f.Error(err)
		return reply{t: f.T, url: target}
	}
	defer response.Body.Close()
	raw, err := io.ReadAll(response.Body)
	if err != nil {
		f.Error(err)
	}
	return reply{f.T, target, response.StatusCode, response.Header, string(raw)}
}

func (f *fixture) get(target string, headers ...string) reply {
	f.Helper()
	return f.do(http.MethodGet, target, "", headers...)
}

// is checks the status, and that the body has each text.
func (r reply) is(status int, texts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Errorf("%s: status %d, want %d: %.400s", r.url, r.status, status, r.body)
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.t.Errorf("%s: no %q in: %.2000s", r.url, text, r.body)
		}
	}
	return r
}

func (r reply) lacks(text string) {
	r.t.Helper()
	if strings.Contains(r.body, text) {
		r.t.Errorf("%s: %q is in: %.2000s", r.url, text, r.body)
	}
}

func decode[T any](r reply) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &value); err != nil {
		r.t.Fatalf("%s: %v in: %.400s", r.url, err, r.body)
	}
	return value
}

// resolve follows a link as a client does. Links must be relative.
func (r reply) resolve(link string) string {
	r.t.Helper()
	request, err := http.NewRequest(http.MethodGet, r.url, nil)
	testbed.Must(r.t, err)
	target, err := request.URL.Parse(link)
	if err != nil || !strings.HasPrefix(link, "../") {
		r.t.Fatalf("%s: %q is no relative URL in: %.400s", r.url, link, r.body)
	}
	return target.String()
}

type mirrorArchive struct {
	URL    string
	Hashes []registry.Hash
}

func (r reply) archives() map[string]mirrorArchive {
	r.t.Helper()
	return decode[struct{ Archives map[string]mirrorArchive }](r).Archives
}

// archiveURL asks the mirror where this platform's archive of acme/gadget is.
func (f *fixture) archiveURL(version string, headers ...string) string {
	f.Helper()
	r := f.get(gadgetMirror+version+".json", headers...).is(200)
	return r.resolve(r.archives()[standin.ThisPlatform].URL)
}

func (f *fixture) gadget(version string) string {
	return string(f.origin.Archive("acme/gadget", version, standin.ThisPlatform))
}

func TestABadStartNamesItsCauseAndRemedy(t *testing.T) {
	running := prepare(t).start()
	cert, key := running.origin.KeyPair()
	for want, change := range map[string]func(*fixture, *Policy){
		"--listen: ":                     func(f *fixture, _ *Policy) { f.options.Listen = "8443" },
		"choose another address":         func(f *fixture, _ *Policy) { f.options.Listen = strings.TrimPrefix(running.url, "http://") },
		"or --allow-anonymous":           func(f *fixture, _ *Policy) { f.options.Listen = ":0" },
		"a-file":                         func(f *fixture, _ *Policy) { f.options.CacheDir = filepath.Join(f.write("a-file", ""), "cache") },
		"cannot write --ready-file":      func(f *fixture, _ *Policy) { f.options.ReadyFile = filepath.Join(f.dir, "no", "ready") },
		"is not a host name":             func(_ *fixture, p *Policy) { p.AllowHosts = []string{"https://registry.example.test"} },
		`--allow-provider "aws"`:         func(_ *fixture, p *Policy) { p.AllowProviders = []string{"aws"} },
		"--allow-private: ":              func(_ *fixture, p *Policy) { p.AllowPrivate = []string{"10.0.0.0/99"} },
		"check --token-file":             func(f *fixture, p *Policy) { p.TokenFile = filepath.Join(f.dir, "none") },
		"has no token":                   func(f *fixture, p *Policy) { p.TokenFile = f.write("tokens", "# soon\n") },
		"need --oidc-issuer":             func(_ *fixture, p *Policy) { p.OIDCAudience = "tfcache" },
		"takes an https URL":             func(_ *fixture, p *Policy) { p.OIDCIssuer = "issuer.example.test" },
		"needs --oidc-audience":          func(_ *fixture, p *Policy) { p.OIDCIssuer = "https://issuer.example.test" },
		"needs an --oidc-claim":          func(_ *fixture, p *Policy) { p.OIDCIssuer, p.OIDCAudience = "https://issuer.example.test", "a" },
		"check --origin-config":          func(f *fixture, p *Policy) { p.OriginConfig = filepath.Join(f.dir, "none") },
		"--no-tls cannot go with":        func(_ *fixture, p *Policy) { p.TLSCert, p.TLSKey = cert, key },
		"go together":                    func(f *fixture, p *Policy) { f.options.NoTLS, p.TLSCert = false, cert },
		"not a certificate and its key,": func(f *fixture, p *Policy) { f.options.NoTLS, p.TLSCert, p.TLSKey = false, key, cert },
		"which any caller could then use": func(f *fixture, p *Policy) {
			p.OriginConfig, p.AllowAnonymous = f.write("rc", `credentials "registry.opentofu.org" { token = "x" }`), true
		},
	} {
		f := beside(t, running.origin)
		f.options.UntilFile = f.dir // one that does start ends at once
		change(f, &f.options.Policy)
		if err := Serve(t.Context(), f.options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestALocalCertificateIsMadeKeptAndExplained(t *testing.T) {
	f := prepare(t)
	f.options.NoTLS, f.options.ExportCert = false, filepath.Join(f.dir, "my cert.pem")
	f.start().trust(f.options.ExportCert)
	f.get("/healthz").is(200)
	if !strings.Contains(f.logged(), "my cert.pem") {
		t.Errorf("the log does not say what to trust:\n%s", f.logged())
	}
	testbed.Must(t, f.stop())
	f.start().get("/readyz").is(200) // still trusting the first run's
}

func TestADrainFinishesTransfers(t *testing.T) {
	f := prepare(t)
	f.options.UntilFile = filepath.Join(f.dir, "done")
	asked, release := f.start().hold()
	url, got := f.archiveURL("1.0.0"), make(chan reply)
	go func() { got <- f.get(url) }()
	<-asked
	f.write("done", "")
	testbed.Until(t, "it takes no more connections", func() bool {
		response, err := f.client.Get(f.url + "/healthz")
		if err == nil {
			response.Body.Close()
		}
		return err != nil
	})
	if _, err := os.Stat(f.options.ReadyFile); err == nil {
		t.Error("the ready file outlived readiness")
	}
	release()
	(<-got).is(200, f.gadget("1.0.0"))
}

func TestADrainGivesUpOnATransferAtItsTimeout(t *testing.T) {
	f := prepare(t)
	f.options.DrainTimeout = time.Millisecond
	asked, _ := f.start().hold()
	url, failed := f.archiveURL("1.0.0"), make(chan error)
	go func() {
		response, err := f.client.Get(url)
		if err == nil {
			response.Body.Close()
		}
		failed <- err
	}()
	<-asked
	testbed.Must(t, f.stop())
	if <-failed == nil {
		t.Error("the transfer was answered although its archive never came")
	}
}
