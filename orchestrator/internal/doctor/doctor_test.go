package doctor

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/testbed"
)

// concludes checks the worst finding, and that every finding but "ok" has a remedy.
func concludes(t *testing.T, e *examination, level Level, words string) {
	t.Helper()
	worst := Finding{Level: OK}
	for _, f := range e.findings {
		if (f.Level == OK) != (f.Remedy == "") {
			t.Errorf("%+v", f)
		}
		if worst.Level == OK || f.Level == Problem {
			worst = f
		}
	}
	if worst.Level != level || !strings.Contains(worst.Detail+"; "+worst.Remedy, words) {
		t.Errorf("want %s with %q, got %+v", level, words, e.findings)
	}
	e.findings = nil
}

func TestServerFindings(t *testing.T) {
	t.Parallel()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/draining/readyz":
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/private/api/v1/status" && r.Header.Get("Authorization") != "Bearer right":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			_, _ = io.WriteString(w, "{}")
		}
	})
	hangUp := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	secure, plain, gone := httptest.NewUnstartedServer(handler), httptest.NewServer(handler), httptest.NewServer(hangUp)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	defer plain.Close()
	defer gone.Close()
	ends := secure.Certificate().NotAfter

	for words, c := range map[string]struct {
		level          Level
		address, token string
		change         func(*examination, *tls.Config)
	}{
		"valid until":        {OK, secure.URL + "/private", "right", nil},
		"needs a token":      {Problem, secure.URL + "/private", "", nil},
		"refuses your token": {Problem, secure.URL + "/private", "wrong", nil},
		"status 503":         {Problem, secure.URL + "/draining", "", nil},
		"does not answer":    {Problem, gone.URL, "", nil},
		"plain HTTP":         {Warning, plain.URL, "", nil},
		"does not speak TLS": {Problem, strings.Replace(plain.URL, "http", "https", 1), "", nil},
		"--offline":          {OK, gone.URL, "", func(e *examination, _ *tls.Config) { e.Offline = true }},
		"expires on":         {Warning, secure.URL, "", func(e *examination, _ *tls.Config) { e.Now = ends.Add(-time.Hour) }},
		"trust store":        {Problem, secure.URL, "", func(_ *examination, c *tls.Config) { c.RootCAs = nil }},
		"certificate's name": {Problem, secure.URL, "", func(_ *examination, c *tls.Config) { c.ServerName = "other.test" }},
		"renew the server's": {Problem, secure.URL, "", func(_ *examination, c *tls.Config) { c.Time = func() time.Time { return ends.Add(time.Hour) } }},
	} {
		server, err := url.Parse(c.address + "/")
		testbed.Must(t, err)
		transport := secure.Client().Transport.(*http.Transport).Clone()
		e := &examination{Options: Options{Server: server, Transport: transport, Now: time.Now()}}
		e.config, err = cliconfig.Load(cliconfig.Options{Env: []string{"HOME=" + t.TempDir(), "TF_TOKEN_" + server.Host + "=" + c.token}})
		testbed.Must(t, err)
		if c.change != nil {
			c.change(e, transport.TLSClientConfig)
		}
		e.checkServer(t.Context())
		concludes(t, e, c.level, words)
	}
}

func TestCacheFindings(t *testing.T) {
	t.Parallel()
	e := &examination{Options: Options{CacheDir: t.TempDir()}}
	testbed.Must(t, os.Chmod(e.CacheDir, 0o700))
	e.checkCache(t.Context())
	concludes(t, e, OK, "holds 0 packages")
	if runtime.GOOS != "windows" {
		testbed.Must(t, os.Chmod(e.CacheDir, 0o777))
		e.checkCache(t.Context())
		concludes(t, e, Warning, "chmod 700")
	}
	testbed.Must(t, os.WriteFile(filepath.Join(e.CacheDir, "format"), []byte("9"), 0o600))
	e.checkCache(t.Context())
	concludes(t, e, Problem, "upgrade tfcache")

	for free, level := range map[quantity.Size]Level{1e6: Problem, 1e9: Warning, 1e10: OK} {
		e.judgeSpace(free)
		concludes(t, e, level, free.String())
	}
}
