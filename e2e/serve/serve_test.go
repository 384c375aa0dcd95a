// Package serve tests the long-running server with real clients.
package serve

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/issuer"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestScripts(t *testing.T) { testbed.Scripts(t, "testdata") }

// through is a shell whose clients use the server at url as their mirror.
func through(bed *testbed.Bed, url, token string) testbed.Shell {
	config := bed.OK("tfcache", "config", "--server", url).Stdout
	host := strings.TrimPrefix(url, "https://")
	if token != "" {
		config += fmt.Sprintf("credentials %q { token = %q }\n", host, token)
	}
	return bed.With("TF_CLI_CONFIG_FILE=" + bed.Write(fmt.Sprintf("%x.tfrc", host), config))
}

// unit writes a new root module, and returns the shell in it.
func unit(shell testbed.Shell, name string, providers ...string) testbed.Shell {
	shell.Write(name+"/main.tf", testbed.Requires(providers...))
	return shell.In(name)
}

// get returns a status of 0 if there was no answer.
func get(bed *testbed.Bed, url string, token string) (status int, body string) {
	transport := bed.Registry.Transport()
	defer transport.CloseIdleConnections()
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, err.Error()
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	raw, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(raw)
}

func succeeds(t *testing.T, inits ...*testbed.Process) {
	t.Helper()
	for _, init := range inits {
		if result := init.Wait(); result.Exit != 0 {
			t.Error(result)
		}
	}
}

func has(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestOnceForEightPlainClientsAndWorksOfflineForANinth(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		shell := through(bed, bed.Serve().URL, "")
		var inits []*testbed.Process
		for i := range 8 {
			inits = append(inits, unit(shell, fmt.Sprint("unit", i), "acme/widget ~> 1.2").Start(client.Path, "init"))
		}
		succeeds(t, inits...)
		if got := bed.Registry.Downloads("acme/widget", "1.3.0"); got != 1 {
			t.Errorf("it was downloaded %v times", got)
		}

		bed.Registry.SetFault(standin.Down)
		ninth := unit(shell, "ninth", "acme/widget ~> 1.2")
		ninth.Write("thing.tf", `resource "widget_thing" "a" { name = "a" }`)
		ninth.OK(client.Path, "init")
		has(t, ninth.OK(client.Path, "plan", "-no-color").Stdout, "1 to add")
	})
}

func TestInvisibleAsARegistry(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		server := bed.Serve("--no-tls")
		config := bed.Write("rc", fmt.Sprintf("host %q {\n  services = { \"providers.v1\" = \"%s/v1/providers/%[1]s/\" }\n}\n", client.Host, server.URL))
		served, plain := unit(bed.With("TF_CLI_CONFIG_FILE="+config), "served", "acme/gadget"), unit(bed.Shell, "plain", "acme/gadget")
		if got, want := served.OK(client.Path, "init").Stdout, plain.OK(client.Path, "init").Stdout; got != want {
			t.Errorf("the client printed\n%s\nnot\n%s", got, want)
		}
		if got, want := served.Read(".terraform.lock.hcl"), plain.Read(".terraform.lock.hcl"); got != want {
			t.Errorf("the lock file is\n%s\nnot\n%s", got, want)
		}
		has(t, server.Stop().Stderr, "SHA256SUMS.sig")
	})
}

func TestAPlainClientInstallsWithATokenOrAnIDToken(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed, signer := testbed.New(t), issuer.New(t)
		bed.Registry.Handle(issuer.Host, signer)
		server := bed.Serve("--token-file", bed.Write("tokens", "\ufeffthe-secret  # laptops\r\n"),
			"--oidc-issuer", issuer.URL, "--oidc-audience", issuer.Audience, "--oidc-claim", "owner=acme")
		idToken := signer.Token(issuer.Claims{"owner": "acme"})
		for i, token := range []string{"", "wrong", signer.Token(issuer.Claims{"owner": "other"}), "the-secret", idToken} {
			result := unit(through(bed, server.URL, token), fmt.Sprint("unit", i), "acme/gadget").Run(client.Path, "init")
			if admitted := i >= 3; (result.Exit == 0) != admitted {
				t.Errorf("token %d: %s", i, result)
			}
		}
		log := server.Stop().Stderr
		has(t, log, `"caller": "laptops"`, `"caller": "oidc:job"`)
		if strings.Contains(log, "the-secret") || strings.Contains(log, idToken) || strings.Contains(log, "signature=") {
			t.Errorf("a secret is in the log:\n%s", log)
		}
	})
}

func TestVerifiedBeforeAPlainClientGetsIt(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.Serve()
	root := unit(through(bed, server.URL, ""), "unit", "acme/gadget")
	for _, fault := range []standin.Fault{standin.BadSignature, standin.Corrupt} {
		bed.Registry.SetFault(fault)
		if result := root.Run("terraform", "init"); result.Exit == 0 {
			t.Errorf("%s: %s", fault, result)
		}
	}
	bed.Registry.SetFault(standin.Healthy)
	root.OK("terraform", "init")
	has(t, server.Stop().Stderr, "signature", "the archive has checksum")
}

func TestAPrivateOriginsTokenStaysOnTheServer(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	holder := *bed
	holder.Shell = bed.With("TF_TOKEN_private_example_test=" + standin.PrivateToken)
	has(t, holder.Run("tfcache", "serve", "--listen", "127.0.0.1:0", "--allow-host", standin.PrivateHost, "--until-file", ".").Stderr, "which any caller could then use")

	server := holder.Serve("--allow-host", standin.PrivateHost, "--token-file", bed.Write("tokens", "mine"))
	bed.Shell = bed.With("TFCACHE_ALLOW_HOST=" + standin.PrivateHost)
	unit(through(bed, server.URL, "mine"), "unit", standin.PrivateHost+"/acme/gadget").OK("tofu", "init")
	if log := server.Stop().Stderr; strings.Contains(log, standin.PrivateToken) {
		t.Errorf("the token is in the log:\n%s", log)
	}
}

func TestOriginsAreReachedThroughTheProxyUnlessExempt(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	// The stand-in is a proxy, and the only way to any origin.
	proxied := bed.With("HTTP_PROXY=").Serve("--no-tls")
	if status, body := get(bed, proxied.URL+"/v1/mirror/registry.opentofu.org/acme/gadget/1.0.0.json", ""); status != 200 || len(bed.Registry.Requests()) == 0 {
		t.Errorf("through the proxy: %d %s", status, body)
	}

	// Go exempts loopback from proxies by itself, except under the name 0.0.0.0.
	var direct atomic.Int32
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		direct.Add(1)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"versions":[{"version":"8.8.8"}]}`)
	}))
	defer origin.Close()
	config := bed.Write("origins.tfrc", `host "registry.opentofu.org" {
  services = { "providers.v1" = "`+strings.Replace(origin.URL, "127.0.0.1", "0.0.0.0", 1)+`/v1/providers/" }
}`)
	for exempt, want := range map[string]string{"other.example.test": "1.10.0", "other.example.test,0.0.0.0": "8.8.8"} {
		server := bed.With("NO_PROXY="+exempt).Serve("--no-tls", "--origin-config", config)
		_, body := get(bed, server.URL+"/v1/mirror/registry.opentofu.org/acme/gadget/index.json", "")
		has(t, body, want)
	}
	if direct.Load() != 1 {
		t.Errorf("%d requests went around the proxy", direct.Load())
	}
}

func TestSIGHUPRereadsARemoteConfigAndABadOneIsIgnored(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	var config atomic.Value
	config.Store(`deny_provider = ["acme/gadget > 1.0, < 2"]`)
	bed.Registry.Handle("config.example.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, config.Load().(string))
	}))
	server := bed.Serve("--config", "https://config.example.test/server.hcl")
	shell := through(bed, server.URL, "")
	change := func(text, logged string) {
		config.Store(text)
		testbed.Must(t, server.Signal(syscall.SIGHUP))
		server.Until("it logs "+logged, func() bool { return strings.Contains(server.Output(), logged) })
	}
	installs := func(name string) string { return unit(shell, name, "acme/gadget").OK("tofu", "init").Stdout }

	has(t, installs("first"), "v1.0.0")
	change(`deny_providers = []`, "keeping the old ones")
	has(t, installs("second"), "v1.0.0")
	change("max_flights = 2\ndeny_provider = [\"acme/gadget 1.10.0\"]", "reloaded the settings")
	has(t, installs("third"), "v1.9.0")
	if log := server.Stop().Stderr; strings.Count(log, "only at a restart") != 1 || !strings.Contains(log, "max-flights") {
		t.Errorf("the log should name one setting that needs a restart:\n%s", log)
	}
}

func TestASidecarsLife(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		waiting := bed.Start("tfcache", "wait", "--timeout", "0", "ready")
		sidecar := bed.Start("tfcache", "serve", "--listen", "127.0.0.1:0", "--export-cert", "cert.pem", "--ready-file", "ready", "--until-file", "done")
		succeeds(t, waiting)
		url := strings.TrimSpace(bed.Read("ready"))
		bed.OK("tfcache", "wait", url)
		unit(through(bed, url, ""), "unit", "acme/gadget").With("SSL_CERT_FILE="+bed.Path("cert.pem")).OK(client.Path, "init")

		bed.Write("done", "")
		succeeds(t, sidecar)
		has(t, sidecar.Output(), "to trust it: ")
		if bed.Exists("ready") {
			t.Error("the ready file is still there")
		}
	})
}

func TestADrainingServerIsNotReadyButStillServes(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.Serve("--drain-delay", "1h")
	testbed.Must(t, server.Signal(syscall.SIGTERM))
	server.Until("it is not ready", func() bool {
		status, _ := get(bed, server.URL+"/readyz", "")
		return status == http.StatusServiceUnavailable
	})
	unit(through(bed, server.URL, ""), "unit", "acme/gadget").OK("tofu", "init")
	if result := bed.Run("tfcache", "wait", "--timeout", "200ms", server.URL); result.Exit != 1 {
		t.Error(result)
	}
	testbed.Must(t, server.Signal(syscall.SIGTERM)) // a second one does not wait
	server.Wait()
}
