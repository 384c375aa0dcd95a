// Package publish tests a server as the registry of an organisation's own providers and modules.
package publish

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const (
	host     = "tf.example.test"
	address  = "https://" + host
	lockFile = ".terraform.lock.hcl"
)

// world has a proxy at address, in front of the server that was started last. Its
// programs have the token that may publish to corp.
type world struct {
	*testbed.Bed
	t      *testing.T
	signer *standin.Signer
	behind atomic.Pointer[testbed.Server]
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{Bed: testbed.New(t), t: t}
	var err error
	w.signer, err = standin.NewSigner()
	testbed.Must(t, err)
	w.Shell = w.With(token("release-token"))
	w.Write("tokens", "release-token publish:corp # release\nbare-token # anyone\n")
	transport := w.Registry.Transport()
	w.Registry.Handle(host, http.HandlerFunc(func(writer http.ResponseWriter, r *http.Request) {
		target, _ := url.Parse(w.behind.Load().URL)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport = transport
		proxy.ServeHTTP(writer, r)
	}))
	return w
}

func token(text string) string { return "TF_TOKEN_tf_example_test=" + text }

func (w *world) serve(flags ...string) *testbed.Server {
	server := w.Serve(append([]string{"--no-tls", "--token-file", "tokens"}, flags...)...)
	w.behind.Store(server)
	return server
}

// provider returns the arguments that publish a version of corp/db.
func (w *world) provider(version string) []string {
	return append(w.WriteDist("dist/"+version, standin.Provider{Address: "corp/db", Version: version, Signer: w.signer}), "--server", address)
}

// module returns the arguments that publish a version of corp/network/aws.
func (w *world) module(version string) []string {
	w.Write("network/"+version+"/main.tf", fmt.Sprintf("output \"version\" { value = %q }\n", version))
	return []string{"publish", "module", "corp/network/aws", version, w.Path("network/" + version), "--server", address}
}

func (w *world) publish(versions ...string) {
	for _, version := range versions {
		w.OK("tfcache", w.provider(version)...)
		w.OK("tfcache", w.module(version)...)
	}
}

// unit makes a root module that needs the provider and the module.
func (w *world) unit(dir, providerConstraint, moduleConstraint string) testbed.Shell {
	w.Write(dir+"/main.tf", testbed.LocalBackend+testbed.Requires(host+"/corp/db "+providerConstraint)+
		fmt.Sprintf("module \"network\" {\nsource = %q\nversion = %q\n}\n", host+"/corp/network/aws", moduleConstraint))
	return w.In(dir).With("TFCACHE_CACHE_DIR=" + w.Path(dir+"-cache"))
}

var versionText = regexp.MustCompile(`\d+\.\d+\.\d+`)

// wantInstalled compares the provider's and the module's versions, like "1.0.0 1.1.0".
func (w *world) wantInstalled(unit testbed.Shell, want string) {
	w.t.Helper()
	got := versionText.FindString(unit.Read(lockFile)) + " " + versionText.FindString(unit.Read(".terraform/modules/network/main.tf"))
	if got != want {
		w.t.Errorf("%s has %s, and not %s", unit.Dir, got, want)
	}
}

// want checks a command's exit code, and that it printed some words.
func (w *world) want(result testbed.Result, exit int, words ...string) {
	w.t.Helper()
	for _, word := range words {
		if result.Exit != exit || !strings.Contains(result.Output(), word) {
			w.t.Errorf("want exit %d and %q: %s", exit, word, result)
		}
	}
}

func (w *world) get(path string) (status int, body string) {
	w.t.Helper()
	request, err := http.NewRequestWithContext(w.t.Context(), http.MethodGet, address+path, nil)
	testbed.Must(w.t, err)
	request.Header.Set("Authorization", "Bearer bare-token")
	request.Header.Set("Cache-Control", "no-cache")
	response, err := (&http.Client{Transport: w.Registry.Transport()}).Do(request)
	testbed.Must(w.t, err)
	defer response.Body.Close()
	raw, err := io.ReadAll(response.Body)
	testbed.Must(w.t, err)
	return response.StatusCode, string(raw)
}
