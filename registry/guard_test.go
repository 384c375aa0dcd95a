package registry

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

var errDialled = errors.New("dialled")

// dialled reports where the guard would connect for a name with these
// addresses. Neither its resolver nor its dialer is real.
func dialled(guard *Guard, name string, addrs ...string) (reached []string, err error) {
	guard.resolve = func(context.Context, string, string) (found []netip.Addr, _ error) {
		for _, addr := range addrs {
			found = append(found, netip.MustParseAddr(addr))
		}
		return found, nil
	}
	_, err = guard.dial(context.Background(), func(_ context.Context, _, address string) (net.Conn, error) {
		reached = append(reached, address)
		return nil, errDialled
	}, "tcp", name+":443")
	return reached, err
}

func TestGuardRefusesNamesThatResolveInward(t *testing.T) {
	for _, addr := range []string{
		"127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "224.0.0.1",
		"::1", "::", "fe80::1%eth0", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::",
	} {
		reached, err := dialled(&Guard{}, "files.example.test", "203.0.113.7", addr)
		if _, refused := errors.AsType[*GuardError](err); !refused || reached != nil {
			t.Errorf("%s: reached %v with %v", addr, reached, err)
		}
	}
}

func TestGuardConnectsToTheAddressesThatItChecked(t *testing.T) {
	reached, err := dialled(&Guard{}, "files.example.test", "2001:db8::1", "203.0.113.7")
	if got := strings.Join(reached, " "); got != "[2001:db8::1]:443 203.0.113.7:443" || !errors.Is(err, errDialled) {
		t.Errorf("reached %s with %v", got, err)
	}
}

func TestGuardExceptions(t *testing.T) {
	guard := must(NewGuard([]string{"10.1.0.0/16", " 192.168.0.9 ", "Files.Corp.Test", "*.git.test"}))
	for _, test := range []struct {
		name, addr string
		allowed    bool
	}{
		{"a.test", "10.1.2.3", true}, {"a.test", "10.2.0.1", false}, {"a.test", "192.168.0.9", true},
		{"files.corp.test.", "10.9.9.9", true}, {"x.files.corp.test", "10.9.9.9", false},
		{"a.git.test", "10.9.9.9", true}, {"notgit.test", "10.9.9.9", false},
	} {
		if reached, _ := dialled(guard, test.name, test.addr); (reached != nil) != test.allowed {
			t.Errorf("%+v: reached %v", test, reached)
		}
	}
	for _, entry := range []string{"", "*", "10.0.0.0/99", "10.0.0", "https://a.test"} {
		if _, err := NewGuard([]string{entry}); err == nil {
			t.Errorf("%q passed as an exception", entry)
		}
	}
}

func TestGuardChecksNamesBehindAProxy(t *testing.T) {
	for name, allowed := range map[string]bool{
		"cdn.example.test": true, "203.0.113.7": true, "wiki.internal": true,
		"localhost": false, "LOCALHOST.": false, "a.localhost": false, "db.internal": false, "intranet": false,
		"127.0.0.1": false, "::1": false, "2130706433": false, "0x7f.1": false, "127.1": false, "１２７.０.０.１": false,
	} {
		if err := must(NewGuard([]string{"wiki.internal"})).checkName(name); (err == nil) != allowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestGuardCoversEveryAddressFromAnOrigin(t *testing.T) {
	var reached atomic.Int32
	inside := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		http.Redirect(out, r, "https://"+standin.ReleasesHost+r.URL.Path, http.StatusFound)
	}))
	defer inside.Close()
	for name, point := range map[string]func(*world){
		"service": func(w *world) { w.answer("terraform.json", 200, `{"providers.v1":"`+inside.URL+`/v1/providers/"}`) },
		"record": func(w *world) {
			w.editRecords(func(record string) string {
				return strings.Replace(record, "https://"+standin.ReleasesHost, inside.URL, 1)
			})
		},
		"redirect": func(w *world) {
			w.editRecords(func(record string) string {
				return strings.Replace(record, standin.ReleasesHost, "hop.example.test", 1)
			})
			w.on("hop.example.test", "", func(out http.ResponseWriter, r *http.Request, _ http.Handler) {
				http.Redirect(out, r, inside.URL+r.URL.Path, http.StatusFound)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			reached.Store(0)
			w := newWorld(t, Options{Guard: &Guard{}})
			point(w)
			if wantError[*GuardError](t, w.install(w.origin, OpenTofuHost), "127.0.0.1"); reached.Load() != 0 {
				t.Error("the private address was reached")
			}
			w = newWorld(t, Options{Guard: must(NewGuard([]string{"127.0.0.0/8"}))})
			point(w)
			testbed.Must(t, w.install(w.origin, OpenTofuHost))
		})
	}
}

func TestGuardLeavesTheOperatorsOwnMirrorAlone(t *testing.T) {
	own := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		_, _ = out.Write([]byte(`{"archives":{"` + ThisPlatform().String() + `":{"url":"a.zip"}}}`))
	}))
	defer own.Close()
	mirror := newWorld(t, Options{Guard: &Guard{}}).client.Mirror(parseURL(own.URL))
	evidence := must(mirror.Evidence(t.Context(), Services{}, widget(OpenTofuHost)))
	testbed.Must(t, mirror.Download(t.Context(), Services{}, evidence, &memorySink{}))
}
