package registry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func (w *world) mirror() *Mirror { return w.client.Mirror(parseURL("https://" + standin.MirrorHost)) }

func TestAMirrorIsAskedAloneAndWithItsOwnToken(t *testing.T) {
	w := newWorld(t, Options{Token: tokens(map[svchost.Hostname]string{standin.MirrorHost: "m", OpenTofuHost: "o"})})
	testbed.Must(t, w.install(w.mirror(), OpenTofuHost))
	want := []string{standin.MirrorHost + " Bearer m", standin.CDNHost + " "}
	for i, r := range w.Requests() {
		if i >= len(want) || r.Host+" "+r.Authorization != want[i] {
			t.Errorf("request %d is %+v", i, r)
		}
	}
	if via := w.mirror().Via(); via == w.origin.Via() || via != w.client.Mirror(parseURL("https://MIRROR.example.test:443/")).Via() ||
		via == w.client.Mirror(parseURL("https://mirror.example.test/other/")).Via() {
		t.Errorf("Via %q does not name the mirror", via)
	}
}

func TestAMirrorsBadVersionIsSkipped(t *testing.T) {
	w := newWorld(t, Options{})
	w.answer("index.json", 200, `{"versions":{"1.0.0":{},"not-a-version":{}}}`)
	list := must(w.mirror().Versions(t.Context(), Services{}, widget(OpenTofuHost).Provider))
	if got := string(list.Reply()); got != `{"versions":[{"version":"1.0.0"}]}` {
		t.Errorf("got %s", got)
	}
}

func TestAMirrorsHashes(t *testing.T) {
	one, two := Digest{1}, Digest{2}
	for hashes, want := range map[string]struct {
		digest Digest
		passes bool
	}{
		``:                                   {Digest{}, true},
		`"h1:x"`:                             {Digest{}, true},
		`"h9:x"`:                             {Digest{}, false},
		fmt.Sprintf(`"h1:x",%q`, one.Hash()): {one, true},
		fmt.Sprintf(`%q,%q`, one.Hash(), two.Hash()): {Digest{}, true},
	} {
		w := newWorld(t, Options{})
		w.answer("1.0.0.json", 200, fmt.Sprintf(`{"archives":{%q:{"url":"a.zip","hashes":[%s]}}}`, ThisPlatform(), hashes))
		evidence := stored(t, must(w.mirror().Evidence(t.Context(), Services{}, widget(OpenTofuHost))))
		if _, err := evidence.Verify(Policy{}); (err == nil) != want.passes || evidence.Digest != want.digest || !evidence.Mirrored {
			t.Errorf("[%s] gave %+v and %v", hashes, evidence, err)
		}
	}
	w := newWorld(t, Options{})
	w.answer("1.0.0.json", 200, `{"archives":{}}`)
	if err := w.install(w.mirror(), OpenTofuHost); !errors.Is(err, ErrNotFound) {
		t.Errorf("an unlisted platform gave %v", err)
	}
}

const serverHost = "tfcache.example.test"

// withServer has the stand-in answer a tfcache server's routes, below "/prefix".
func withServer(t *testing.T) (*world, *Fallback, *observer.ObservedLogs) {
	core, logs := observer.New(zap.WarnLevel)
	w := newWorld(t, Options{Log: zap.New(core), Token: tokens(map[svchost.Hostname]string{serverHost: "server", OpenTofuHost: "origin"})})
	route := regexp.MustCompile(`^/prefix(/v1/\w+)/registry\.opentofu\.org`)
	w.on(serverHost, "", func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		r.URL.Path = route.ReplaceAllString(r.URL.Path, "$1")
		next.ServeHTTP(out, r)
	})
	return w, w.client.Server(parseURL("https://" + serverHost + "/prefix")).Or(w.origin), logs
}

func TestAServerGetsItsOwnTokenAndTheOriginNoRequest(t *testing.T) {
	w, source, _ := withServer(t)
	testbed.Must(t, w.install(source, OpenTofuHost))
	if first := w.Requests()[0]; first.Host != serverHost || first.Authorization != "Bearer server" || w.count(OpenTofuHost.String(), "") != 0 {
		t.Errorf("got %+v", w.Requests())
	}
}

func TestFallingBackFromAServer(t *testing.T) {
	for name, test := range map[string]struct {
		answer   func(http.ResponseWriter)
		warnings int
		requests int // to the server, in two installs
		refusal  string
	}{
		"unreachable": {func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, 1, metadataTries, ""},
		"other host": {func(out http.ResponseWriter) {
			out.Header().Set("Tfcache-Host", "unserved")
			out.WriteHeader(http.StatusNotFound)
		}, 0, 1, ""},
		"a rule": {func(out http.ResponseWriter) {
			http.Error(out, `{"errors":["denied by acme/*"]}`, http.StatusForbidden)
		}, 0, 2, "denied by acme/*"},
		"no such package": {func(out http.ResponseWriter) { out.WriteHeader(http.StatusNotFound) }, 0, 2, "not found at " + serverHost},
	} {
		t.Run(name, func(t *testing.T) {
			w, source, logs := withServer(t)
			w.on(serverHost, "", func(out http.ResponseWriter, _ *http.Request, _ http.Handler) { test.answer(out) })
			for range 2 {
				if err := w.install(source, OpenTofuHost); (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
					t.Errorf("got %v", err)
				}
			}
			if logs.Len() != test.warnings || w.count(serverHost, "") != test.requests || (w.count(OpenTofuHost.String(), "") == 0) != (test.refusal != "") {
				t.Errorf("%d warnings, and requests %+v", logs.Len(), w.Requests())
			}
		})
	}
}

func TestTheOriginDoesNotStandInForAServerThatRedirectsTheHost(t *testing.T) {
	w, source, _ := withServer(t)
	w.on(serverHost, "", func(out http.ResponseWriter, _ *http.Request, _ http.Handler) {
		out.WriteHeader(http.StatusServiceUnavailable)
	})
	services, _ := source.Fixed(OpenTofuHost)
	services.Via = redirectPrefix + shortHash("staging")
	_, err := source.Versions(t.Context(), services, must(ParseProvider("acme/widget", OpenTofuHost)))
	if wantError[*OutageError](t, err, serverHost); w.count(OpenTofuHost.String(), "") > 0 {
		t.Errorf("the origin was asked: %+v", w.Requests())
	}
}

func TestNeverStuckOnAServerThatSwallowsPackets(t *testing.T) {
	w, source, logs := withServer(t)
	w.client.options.StallTimeout = 6 * time.Second
	transport := w.client.open.(*http.Transport)
	proxy := transport.Proxy
	transport.Proxy = func(r *http.Request) (*url.URL, error) {
		if r.URL.Host == serverHost {
			return nil, nil
		}
		return proxy(r)
	}
	var attempts atomic.Int32
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != serverHost+":443" {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		attempts.Add(1)
		<-t.Context().Done()
		return nil, net.ErrClosed
	}
	testbed.Must(t, w.install(source, OpenTofuHost))
	if attempts.Load() != 1 || logs.Len() != 1 {
		t.Errorf("%d attempts to connect, and warnings %+v", attempts.Load(), logs.All())
	}
}
