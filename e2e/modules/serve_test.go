package modules_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const serverToken = "server-token"

// through gives a plain client the host blocks that send modules to a server.
func (w *world) through(server *testbed.Server, hosts ...string) string {
	var config strings.Builder
	for _, host := range hosts {
		fmt.Fprintf(&config, "host %[1]q {\n  services = { \"modules.v1\" = \"%[2]s/v1/modules/%[1]s/\" }\n}\n", host, server.URL)
		fmt.Fprintf(&config, "credentials %q { token = %q }\n", host, serverToken)
	}
	return "TF_CLI_CONFIG_FILE=" + w.Write("cli.tfrc", config.String())
}

func TestOnceForPlainClientsOfAServer(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		w := newWorld(t, client)
		testbed.Must(t, w.Registry.PublishModule("acme/outer/null", "1.0.0", map[string]string{"main.tf": call("inner", "acme/files/null", "~> 1.0")}))
		flags := []string{
			"--token-file", w.Write("tokens", serverToken+"\n"), "--allow-host", client.Host, "--allow-host", standin.PrivateHost,
			"--origin-config", w.Write("origins.tfrc", fmt.Sprintf("credentials %q { token = %q }\n", standin.PrivateHost, standin.PrivateToken)),
		}
		server := w.Serve(flags...)
		calls := call("in_git", "acme/net/null//alias") + call("outer", "acme/outer/null") + call("private", standin.PrivateHost+"/acme/files/null//top/sub", "2.0.0")

		var inits []*testbed.Process
		for i := range 3 {
			inits = append(inits, w.unit(fmt.Sprint("u", i), calls).With(w.through(server, client.Host, standin.PrivateHost)).Start(client.Path, "init"))
		}
		for _, init := range inits {
			if done := init.Wait(); done.Exit != 0 {
				t.Fatal(done, server.Output())
			}
		}
		if w.wantClones(1); w.Registry.ModuleDownloads("acme/files/null", "1.1.0") != 1 {
			t.Errorf("%v downloads", w.Registry.ModuleDownloads("acme/files/null", "1.1.0"))
		}
		// A client would make an empty file of a link.
		wantText(t, w.Read("u0/.terraform/modules/in_git/modules/alias/terms.tf"), "terraform {}")
		for _, r := range w.Registry.Requests() {
			if strings.Contains(r.Authorization, serverToken) {
				t.Errorf("a caller's token was passed on in %+v", r)
			}
		}

		w.Registry.SetFault(standin.Down)
		w.unit("down", calls).With(w.through(server, client.Host, standin.PrivateHost)).OK(client.Path, "init")
		server.Stop()

		w.Registry.Reset()
		offline := w.Serve(append(flags, "--offline", "--cache-dir", server.CacheDir)...)
		w.unit("offline", calls).With(w.through(offline, client.Host, standin.PrivateHost)).OK(client.Path, "init")
		if len(w.Registry.Requests()) > 0 {
			t.Errorf("offline, the server asked for %+v", w.Registry.Requests())
		}
	})
}

func TestAServersAnswersForModules(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	var reached atomic.Int32
	inside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer inside.Close()
	local := "git::file://" + w.git.Dir("net")
	w.Registry.PublishModuleAt("acme/inward/null", "1.0.0", inside.URL+"/a.zip")
	w.Registry.PublishModuleAt("acme/local/null", "1.0.0", local)
	server := w.Serve("--token-file", w.Write("tokens", serverToken+"\n"))

	const modules, files = "/v1/modules/registry.opentofu.org/acme/", "/v1/files/modules/registry.opentofu.org/acme/"
	for _, test := range []struct {
		path, token string
		status      int
		location    string
	}{
		{modules + "files/null/versions", "", 401, ""},
		{files + "files/null/1.0.0/module.tar.gz", "", 401, ""},
		{modules + "net/null/1.0.0/download", serverToken, 204, "/module.tar.gz//modules?"},
		{modules + "files/null/9.0.0/download", serverToken, 404, ""},
		{modules + "absent/null/versions", serverToken, 404, ""},
		{modules + "files/null/..%2f..%2fx/download", serverToken, 400, ""},
		{modules + "files/null%2f%2fx/versions", serverToken, 400, ""},
		{"/v1/modules/other.example.test/acme/files/null/versions", serverToken, 404, ""},
		{files + "inward/null/1.0.0/module.tar.gz", serverToken, 502, ""},
		{modules + "local/null/1.0.0/download", serverToken, 204, local},
		{files + "local/null/1.0.0/module.tar.gz", serverToken, 404, ""},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+test.path, nil)
		testbed.Must(t, err)
		if test.token != "" {
			request.Header.Set("Authorization", "Bearer "+test.token)
		}
		reply, err := w.Registry.Transport().RoundTrip(request)
		testbed.Must(t, err)
		reply.Body.Close()
		if location := reply.Header.Get("X-Terraform-Get"); reply.StatusCode != test.status || !strings.Contains(location, test.location) {
			t.Errorf("%+v: got %d and %q", test, reply.StatusCode, location)
		}
	}
	if w.wantClones(0); reached.Load() > 0 {
		t.Error("the server reached a private address")
	}
}

func TestARunnerGetsModulesFromItsServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	server := w.Serve()
	w.Shell = w.With("TFCACHE_SERVER=" + server.URL)
	w.twins("main.tf", testbed.LocalBackend+call("in_git", "acme/net/null//alias"))
	w.compare("init")

	testbed.Must(t, os.RemoveAll(w.CacheDir))
	testbed.Must(t, os.RemoveAll(w.Path("cached/.terraform")))
	if w.compare("init"); len(w.Registry.Requests()) > 0 {
		t.Errorf("the origin was asked for %+v", w.Registry.Requests())
	}

	w.publish("acme/net/null", "1.1.0")
	_, main := w.fresh(call("m", "acme/net/null", "1.1.0"))
	wantText(t, main, "1.1.0")

	// Only the user has the login for this repository, so the server fails to clone it.
	w.Registry.Handle("locked.example.test", http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusForbidden) }))
	w.Write(w.Home+"/.gitconfig", "[url \"https://"+githost.Name+"/\"]\n\tinsteadOf = https://locked.example.test/\n")
	w.Registry.PublishModuleAt("acme/locked/null", "1.0.0", "git::https://locked.example.test/net.git")
	printed, main := w.fresh(call("m", "acme/locked/null"))
	wantText(t, printed+main, "going to the origin", `"v1"`)
}

func TestWhatAServerFetchedDoesNotDefeatAnotherUsersInsteadOf(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.git.Commit("fork", map[string]string{"main.tf": output("fork")}, "v1")
	w.Registry.PublishModuleAt("acme/net/null", "2.0.0", netRepo+"?ref=v1")
	w.Write(w.Home+"/.gitconfig", fmt.Sprintf("[url \"https://%s/fork.git\"]\ninsteadOf = https://%[1]s/net.git\n", githost.Name))
	server := "--server=" + w.Serve().URL
	w.fresh(call("m", "acme/net/null"), server)
	printed, main := w.fresh(call("m", "acme/net/null"), server)
	wantText(t, printed+main, "Downloaded nothing", output("v1"))
	_, main = w.fresh(call("m", "acme/net/null"))
	wantText(t, main, output("fork"))
}

func TestOnceFromAServerThatSendsNoSource(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	target, err := url.Parse(w.Serve().URL)
	testbed.Must(t, err)
	var downloads atomic.Int32
	w.Registry.Handle("older.example.test", &httputil.ReverseProxy{Transport: w.Registry.Transport(), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.URL.RawQuery = strings.ReplaceAll(r.Out.URL.RawQuery, "source=1", "")
		if strings.HasSuffix(r.Out.URL.Path, ".tar.gz") {
			downloads.Add(1)
		}
	}})
	for range 2 {
		w.fresh(call("m", "acme/net/null//subnet"), "--server=https://older.example.test")
	}
	if downloads.Load() != 1 || w.Exists("fresh/.terraform/modules/m/.git") {
		t.Errorf("%d downloads; want one, of plain files", downloads.Load())
	}
}
