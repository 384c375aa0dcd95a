package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestDiscoveryKeepsEveryURLAndMakesItAbsolute(t *testing.T) {
	w := newWorld(t, Options{})
	w.answer("/moved/doc.json", 200, `{"providers.v1":"p/","tfe.v2":"https://api.example.test/v2/","login.v1":{"client":"x"},"modules.v1":"https://u:p@x.test/"}`)
	w.on("", "terraform.json", func(out http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(out, r, "https://other.example.test/moved/doc.json", http.StatusFound)
	})
	services := stored(t, must(w.origin.Discover(t.Context(), "example.test")))
	if services.URLs[ProvidersService] != "https://other.example.test/moved/p/" || services.URLs["tfe.v2"] == "" || len(services.URLs) != 3 {
		t.Errorf("got %+v", services)
	}
	if _, err := services.URL(ModulesService); err == nil || strings.Contains(err.Error(), "u:p") {
		t.Errorf("a service URL with a password gave %v", err)
	}
	if _, err := services.URL("absent.v1"); !errors.Is(err, ErrNotFound) {
		t.Errorf("an absent service gave %v", err)
	}
}

func TestWhatIsMissingIsNotFound(t *testing.T) {
	w := newWorld(t, Options{})
	services := must(w.origin.Discover(t.Context(), OpenTofuHost))
	_, noProvider := w.origin.Versions(t.Context(), services, must(ParseProvider("acme/absent", OpenTofuHost)))
	pkg := widget(OpenTofuHost)
	pkg.Platform = Platform{"plan9", "mips"}
	_, noPlatform := w.origin.Evidence(t.Context(), services, pkg)
	w.answer("terraform.json", 404, "")
	_, noRegistry := w.origin.Discover(t.Context(), "example.test")
	for name, err := range map[string]error{"acme/absent": noProvider, "plan9_mips": noPlatform, "example.test": noRegistry} {
		if !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnOutageIsNeverNotFound(t *testing.T) {
	for name, test := range map[string]struct {
		fail func(*world)
		says string
	}{
		"down":           {func(w *world) { w.SetFault(standin.Down) }, "registry.opentofu.org is unavailable: it answered 503"},
		"lost checksums": {func(w *world) { w.answer("SHA256SUMS", 404, "") }, "releases.example.test"},
		"lost archive":   {func(w *world) { w.answer(".zip", 404, "") }, "status 404"},
		"captive portal": {func(w *world) { w.answer("terraform.json", 200, "<html>") }, "not a JSON object"},
		"redirect loop": {func(w *world) {
			w.on("", ".sig", func(out http.ResponseWriter, r *http.Request, _ http.Handler) {
				http.Redirect(out, r, r.URL.Path, http.StatusFound)
			})
		}, "redirects more than"},
		"geo-block": {func(w *world) {
			w.Use(func(out http.ResponseWriter, _ *http.Request, _ http.Handler) {
				out.Header().Set("x-amzn-waf-reason", "geo")
				out.WriteHeader(http.StatusNotFound)
			})
		}, "firewall"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, Options{})
			test.fail(w)
			err := w.install(w.origin, OpenTofuHost)
			wantError[*OutageError](t, err, test.says)
			if errors.Is(err, ErrNotFound) || strings.Contains(strings.ToLower(err.Error()), "not found") {
				t.Errorf("%v reads as not found", err)
			}
		})
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRetriesObeyRetryAfter(t *testing.T) {
	for name, test := range map[string]struct {
		status   int
		header   string
		atLeast  time.Duration
		requests int
	}{
		"seconds":      {429, "7", 7 * time.Second, 2},
		"date":         {503, "Sat, 01 Jan 2000 00:00:30 GMT", 30 * time.Second, 2},
		"stray 403":    {403, "", 0, 2},
		"far too long": {429, "3600", 0, 1},
		"bad request":  {400, "", 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			// The bubble's clock is not the machine's, and starts in 2000.
			synctest.Test(t, func(t *testing.T) {
				start, requests := time.Now(), 0
				client := NewClient(Options{Transport: transportFunc(func(*http.Request) (*http.Response, error) {
					reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader("{}"))}
					if requests++; requests == 1 {
						reply.StatusCode = test.status
						reply.Header.Set("Retry-After", test.header)
					}
					return reply, nil
				})})
				_, err := client.Origin(OriginOptions{}).Discover(t.Context(), OpenTofuHost)
				if requests != test.requests || (err == nil) != (requests == 2) || time.Since(start) < test.atLeast {
					t.Errorf("%d requests in %s gave %v", requests, time.Since(start), err)
				}
			})
		})
	}
}

func TestATokenGoesToItsHostAlone(t *testing.T) {
	w := newWorld(t, Options{Token: tokens(map[svchost.Hostname]string{standin.PrivateHost: standin.PrivateToken})})
	w.on(standin.PrivateHost, "/"+ThisPlatform().Arch, func(out http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(out, r, "https://elsewhere.example.test"+r.URL.Path, http.StatusTemporaryRedirect)
	})
	testbed.Must(t, w.install(w.origin, standin.PrivateHost))
	for _, r := range w.Requests() {
		if (r.Authorization != "") != (r.Host == standin.PrivateHost) {
			t.Errorf("%+v", r)
		}
	}
}

func TestARefusalSaysWhetherATokenWasSentAndNeverShowsIt(t *testing.T) {
	w := newWorld(t, Options{Token: tokens(map[svchost.Hostname]string{OpenTofuHost: "s3cret"})})
	wantError[*DeniedError](t, w.install(w.origin, standin.PrivateHost), "401", "no token was sent")
	w.answer("/"+ThisPlatform().Arch, 401, `{"errors":["s3cret has\u001b[2J expired"]}`)
	said := wantError[*DeniedError](t, w.install(w.origin, OpenTofuHost), "expired", "check that the token")
	if strings.Contains(said, "s3cret") || strings.Contains(said, "\x1b") {
		t.Errorf("got %q", said)
	}
}

func TestArchivesGetTheNetrcLogin(t *testing.T) {
	netrc := filepath.Join(t.TempDir(), "netrc")
	testbed.Must(t, os.WriteFile(netrc, []byte("machine "+standin.ReleasesHost+" login a password b\n"), 0o600))
	w := newWorld(t, Options{NetrcFile: netrc})
	testbed.Must(t, w.install(w.origin, TerraformHost))
	for _, r := range w.Requests() {
		if (r.Authorization == "Basic YTpi") != (r.Host == standin.ReleasesHost && strings.HasSuffix(r.Path, ".zip")) {
			t.Errorf("%+v", r)
		}
	}
}

func TestTheNetrcLoginFollowsNoRedirectToAnotherHost(t *testing.T) {
	netrc := filepath.Join(t.TempDir(), "netrc")
	testbed.Must(t, os.WriteFile(netrc, []byte("default login a password b\n"), 0o600))
	w := newWorld(t, Options{NetrcFile: netrc})
	w.publishLarge()
	testbed.Must(t, w.install(w.origin, OpenTofuHost))
	if w.count(standin.CDNHost, ".zip") < 2 {
		t.Fatalf("the ranges were not redirected: %+v", w.Requests())
	}
	for _, r := range w.Requests() {
		if strings.HasSuffix(r.Path, ".zip") && (r.Authorization == "") != (r.Host == standin.CDNHost) {
			t.Errorf("%+v", r)
		}
	}
}

func TestRepliesPastTheLimitsAreRefused(t *testing.T) {
	for _, suffix := range []string{"terraform.json", "/" + ThisPlatform().Arch, "SHA256SUMS", ".sig"} {
		w := newWorld(t, Options{})
		w.on("", suffix, func(out http.ResponseWriter, _ *http.Request, _ http.Handler) {
			out.Header().Set("Content-Type", "application/json")
			for endless := make([]byte, 1<<20); ; {
				if _, err := out.Write(endless); err != nil {
					return
				}
			}
		})
		if err := w.install(w.origin, OpenTofuHost); !errors.Is(err, ErrTooLarge) || w.count("", suffix) != 1 {
			t.Errorf("an endless %s gave %v after %d requests", suffix, err, w.count("", suffix))
		}
	}
}

func TestACallerThatLeavesCausesNoOutage(t *testing.T) {
	w := newWorld(t, Options{})
	ctx, cancel := context.WithCancel(t.Context())
	w.Use(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		cancel()
		<-r.Context().Done()
	})
	_, err := w.origin.Discover(ctx, OpenTofuHost)
	if _, outage := errors.AsType[*OutageError](err); outage || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestHostBlockReplacesDiscovery(t *testing.T) {
	w := newWorld(t, Options{})
	w.Use(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		r.URL.Path = strings.Replace(r.URL.Path, "/repo/tf/", "/v1/providers/", 1)
		next.ServeHTTP(out, r)
	})
	block := map[string]string{ProvidersService: "/repo/tf/"}
	origin := w.client.Origin(OriginOptions{Hosts: map[svchost.Hostname]map[string]string{"example.test": block}})
	testbed.Must(t, w.install(origin, "example.test"))
	if first := w.Requests()[0]; !strings.HasPrefix(first.Path, "/repo/tf/acme/widget/") {
		t.Errorf("the first request was %+v", first)
	}
	if _, fixed := origin.Fixed("example.test"); !fixed {
		t.Error("the user's block could be stored as the host's discovery document")
	}
}

func TestRelativeURLsResolveAgainstTheRecord(t *testing.T) {
	w := newWorld(t, Options{})
	w.editRecords(func(record string) string { return strings.ReplaceAll(record, "https://"+standin.ReleasesHost+"/", "") })
	beside := "/v1/providers/acme/widget/1.0.0/download/" + ThisPlatform().OS + "/files/"
	w.Use(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if name, ok := strings.CutPrefix(r.URL.Path, beside); ok {
			r.Host, r.URL.Path = standin.CDNHost, "/"+name
		}
		next.ServeHTTP(out, r)
	})
	testbed.Must(t, w.install(w.origin, OpenTofuHost))
}

func TestProxyAndNoProxyAreObeyed(t *testing.T) {
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect && r.Host == "example.test:443" {
			tunnels.Add(1)
		}
		out.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	for _, name := range []string{"https_proxy", "http_proxy", "HTTP_PROXY", "no_proxy"} {
		t.Setenv(name, "")
	}
	t.Setenv("HTTPS_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", ".near.test")
	client := NewClient(Options{RetryWait: time.Millisecond, Guard: &Guard{}})
	_, err := client.Origin(OriginOptions{}).Discover(t.Context(), "example.test")
	if wantError[*OutageError](t, err, "example.test"); tunnels.Load() != metadataTries {
		t.Errorf("the proxy saw %d of %d requests", tunnels.Load(), metadataTries)
	}
	for host, direct := range map[string]bool{"registry.near.test": true, "cdn.example.test": false} {
		if client.guarded.(*guardedTransport).connectsDirectly(&http.Request{URL: parseURL("https://" + host)}) != direct {
			t.Errorf("%s: want direct = %t", host, direct)
		}
	}
}

func TestConnectionsAreKeptAlive(t *testing.T) {
	w := newWorld(t, Options{})
	peers := make(chan string, 3)
	w.Use(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		peers <- r.RemoteAddr
		next.ServeHTTP(out, r)
	})
	services := must(w.origin.Discover(t.Context(), OpenTofuHost))
	_, _ = w.origin.Versions(t.Context(), services, must(ParseProvider("acme/absent", OpenTofuHost)))
	must(w.origin.Versions(t.Context(), services, widget(OpenTofuHost).Provider))
	if distinct := slices.Compact([]string{<-peers, <-peers, <-peers}); len(distinct) != 1 {
		t.Errorf("three requests used the connections %v", distinct)
	}
}
