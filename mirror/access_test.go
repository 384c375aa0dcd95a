package mirror

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/certs"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/issuer"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/mirror/internal/access"
)

func TestEveryRouteButHealthAndDiscoveryNeedsAToken(t *testing.T) {
	f := prepare(t).withToken()
	routes := f.startListingRoutes()
	for _, route := range routes {
		if slices.Contains([]string{"/healthz", "/readyz", "/.well-known/terraform.json"}, route.pattern) {
			continue
		}
		path := routeParameter.ReplaceAllString(route.pattern, "x")
		f.do(route.method, path, "").is(401)
		f.do(route.method, path+"?signature=x&expires=9999999999", "", "Authorization", "Bearer wrong").is(401)
	}
	if len(routes) < 20 {
		t.Errorf("only %d routes were found", len(routes))
	}
	f.get("/.well-known/terraform.json").is(200).lacks("login.v1")
	f.get("/healthz").is(200)
	f.get("/readyz").is(200)
	f.get("/healthz/../metrics").is(401)
	if got := f.get("/").header.Values("WWW-Authenticate"); len(got) != 2 || !strings.HasPrefix(got[1], "Basic ") {
		t.Errorf("a browser is told %q", got)
	}
	f.get(strings.Replace(f.url, "://", "://anybody:secret@", 1)+"/").is(200, "<title>tfcache")
}

func TestAnArchiveURLCarriesItsOwnProof(t *testing.T) {
	f := prepare(t).withToken().start()
	signed := f.archiveURL("1.0.0", bearer...)
	bare, proof, _ := strings.Cut(signed, "?")
	other, _, _ := strings.Cut(f.archiveURL("1.9.0", bearer...), "?")

	f.get(signed).is(200, f.gadget("1.0.0"))
	f.get(signed, "Authorization", "Basic bmV0cmM6bG9naW4=").is(200) // Terraform adds what .netrc has
	f.get(bare+"%3F"+proof).is(200, f.gadget("1.0.0"))               // as Terragrunt's provider cache sends it
	f.get(other + "%3F" + proof).is(401)
	f.get(bare+url.PathEscape(url.QueryEscape("?"+proof)), bearer...).is(404)
	f.get(gadgetMirror+proof, append([]string{"User-Agent", signed, "X-Forwarded-For", proof, "X-Request-Id", proof}, bearer...)...).is(400)
	f.get(bare).is(401)
	f.get(bare, bearer...).is(200)
	f.get(other + "?" + proof).is(401)
	f.get(gadgetMirror + "1.0.0.json?" + proof).is(401)

	testbed.Must(t, f.stop())
	signed = strings.TrimPrefix(signed, f.url)
	f.start().get(signed).is(200)
	f.ahead.Add(int64(access.URLLife + time.Minute))
	f.get(signed).is(401, "expired")

	testbed.Must(t, f.stop())
	_, signature, _ := strings.Cut(proof, "signature=")
	if log := f.logged(); strings.Contains(log, "secret") || strings.Contains(log, signature) {
		t.Errorf("a secret is in the log:\n%s", log)
	}
}

func TestTheLogSaysWhoFetchedWhat(t *testing.T) {
	f := prepare(t).withToken()
	signer := issuer.New(t)
	f.origin.Handle(issuer.Host, signer)
	p := &f.options.Policy
	p.OIDCIssuer, p.OIDCAudience, p.OIDCClaims = issuer.URL, issuer.Audience, []string{"sub=repo:acme/*"}
	f.start().get(gadgetMirror+"index.json", "Authorization", "Bearer "+signer.Token(nil)).is(403, `claim \"sub\"`)

	job := []string{"Authorization", "Bearer " + signer.Token(issuer.Claims{"sub": "repo:acme/app"})}
	ids := map[string]string{
		"ci":                 f.get(f.archiveURL("1.0.0", bearer...)).is(200).header.Get("X-Request-Id"),
		"oidc:repo:acme/app": f.get(f.archiveURL("1.0.0", job...), "X-Request-Id", "the-proxys").is(200).header.Get("X-Request-Id"),
	}
	testbed.Must(t, f.stop())
	for _, entry := range f.logs.FilterMessage("request").All() {
		fields := entry.ContextMap()
		caller, _ := fields["caller"].(string)
		if ids[caller] == fields["id"] && strings.Contains(fields["path"].(string), "acme/gadget/1.0.0") && fields["bytes"] == int64(len(f.gadget("1.0.0"))) {
			delete(ids, caller)
		}
	}
	if len(ids) > 0 || !strings.Contains(f.logged(), "the-proxys") {
		t.Errorf("no line for %v in:\n%s", ids, f.logged())
	}
}

func TestAPrivateOriginGetsTheServersTokenAndNeverACallers(t *testing.T) {
	f := prepare(t).withToken()
	f.options.Policy.AllowHosts = []string{standin.PrivateHost}
	f.options.Policy.OriginConfig = f.write("origins.tfrc", "")
	f.write("tokens", standin.PrivateToken+"\nsecret\n")
	const provider = "/v1/mirror/" + standin.PrivateHost + "/acme/gadget/"
	f.start().get(provider+"index.json", "Authorization", "Bearer "+standin.PrivateToken).is(502, "401")

	f.write("origins.tfrc", `credentials "`+standin.PrivateHost+`" { token = "`+standin.PrivateToken+`" }`)
	f.reload()
	r := f.get(provider+"1.0.0.json", bearer...).is(200)
	f.get(r.resolve(r.archives()[standin.ThisPlatform].URL), bearer...).is(200, f.gadget("1.0.0"))
	for _, request := range f.origin.Requests() {
		if request.Authorization != "" && (request.Host != standin.PrivateHost || request.Authorization != "Bearer "+standin.PrivateToken) {
			t.Errorf("a token went astray: %v", request)
		}
	}
}

func TestAnOriginCannotLeadToLoopbackUnlessAllowed(t *testing.T) {
	f := prepare(t)
	var reached atomic.Int32
	inside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(f.gadget("1.0.0")))
	}))
	defer inside.Close()
	f.origin.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".zip") {
			next = http.RedirectHandler(inside.URL, http.StatusFound)
		}
		next.ServeHTTP(w, r)
	})
	f.options.Reload = func(context.Context) (Policy, error) { return Policy{AllowPrivate: []string{"127.0.0.1"}}, nil }
	url := f.start().archiveURL("1.0.0")
	f.get(url).is(502, "private network")
	if reached.Load() != 0 {
		t.Error("the server went there")
	}
	f.reload()
	f.get(url).is(200, f.gadget("1.0.0"))
}

// newCertificate gives the server another one, and has the test's client trust that alone.
func (f *fixture) newCertificate() *fixture {
	dir := testbed.TempDir(f)
	_, err := certs.Keep(atomicfile.Folder{Dir: dir}, nil, time.Now())
	testbed.Must(f, err)
	pair, err := os.ReadFile(filepath.Join(dir, "server.pem"))
	testbed.Must(f, err)
	path := f.write("pair.pem", "\ufeff"+strings.ReplaceAll(string(pair), "\n", "\r\n"))
	f.options.NoTLS, f.options.Policy.TLSCert, f.options.Policy.TLSKey = false, path, path
	f.trust(certs.PublicFile(dir))
	return f
}

func TestAReloadChangesRulesTokensAndCertificateUnderATransfer(t *testing.T) {
	f := prepare(t).withToken().newCertificate()
	next := f.options.Policy
	next.DenyProviders = []string{"acme/gadget 1.0.0"}
	f.options.Reload = func(context.Context) (Policy, error) { return next, nil }
	asked, release := f.start().hold()
	url, got := f.archiveURL("1.0.0", bearer...), make(chan reply)
	go func() { got <- f.get(url) }()
	<-asked

	f.newCertificate()
	f.write("tokens", "another\n")
	f.reload()
	f.get(gadgetMirror+"index.json", bearer...).is(401)
	f.get(gadgetMirror+"1.0.0.json", "Authorization", "Bearer another").is(403)
	release()
	(<-got).is(200, f.gadget("1.0.0"))
}

func TestABadReloadKeepsTheOldPolicyAndStillRevokes(t *testing.T) {
	origin := prepare(t).origin
	for want, failure := range map[string]error{"cannot fetch": errors.New("cannot fetch"), "is not a host name": nil} {
		f := beside(t, origin).withToken()
		f.options.Reload = func(context.Context) (Policy, error) { return Policy{AllowHosts: []string{"*"}}, failure }
		f.options.reloadEvery = 10 * time.Millisecond
		f.start().write("tokens", "another\n")
		testbed.Until(t, "the token is revoked", func() bool { return f.get("/metrics", bearer...).status == 401 })
		testbed.Until(t, "the cause is logged", func() bool { return strings.Contains(f.logged(), want) })
		f.get("/metrics", "Authorization", "Bearer another").is(200, "tfcache_reload_success 0")
	}
}

func TestAReloadOpensAServerOnlyIfItSaysSo(t *testing.T) {
	f, next := prepare(t).withToken(), Policy{}
	f.options.Reload = func(context.Context) (Policy, error) { return next, nil }
	f.start().reload()
	f.get("/metrics").is(401)
	next.AllowAnonymous = true
	f.reload()
	f.get("/metrics").is(200)
}

func TestACertificateIsRenewedWhileTheTokenFileIsBad(t *testing.T) {
	f := prepare(t).withToken().newCertificate().start()
	f.write("tokens", "two words\nsecret\n")
	f.newCertificate().reload()
	f.get("/metrics", bearer...).is(200, "tfcache_reload_success 0")
}

func TestARemovalCountsWhateverElseIsWrongWithTheTokenFile(t *testing.T) {
	f := prepare(t)
	f.options.Policy.TokenFile = f.write("tokens", "removed\nsecret\n")
	f.start().write("tokens", "a slip\nsecret\nadded\n")
	f.reload()
	f.get("/metrics", "Authorization", "Bearer removed").is(401)
	f.get("/metrics", "Authorization", "Bearer a").is(401)
	f.get("/metrics", "Authorization", "Bearer added").is(200)
	f.get("/metrics", bearer...).is(200, "tfcache_reload_success 0", "tfcache_tokens 2")
	if log := f.logged(); !strings.Contains(log, "keeping the old ones, except for tokens") {
		t.Errorf("the log does not say that the tokens changed:\n%s", log)
	}

	testbed.Must(t, os.Remove(f.options.Policy.TokenFile))
	f.reload()
	f.get("/metrics", bearer...).is(401)
	f.get("/metrics").is(401)
	f.withToken().reload()
	f.get("/metrics", bearer...).is(200, "tfcache_reload_success 1")
}

func TestANameWithNoSpaceBeforeItIsPointedOutOnce(t *testing.T) {
	f := prepare(t).withToken().start()
	f.write("tokens", "secret\nhunter2#alice\nwith#name # bob\n")
	f.reload()
	f.reload()
	f.get("/metrics", "Authorization", "Bearer hunter2#alice").is(200)
	warnings := f.logs.FilterMessageSnippet("TOKEN # name")
	if warnings.Len() != 1 || warnings.FilterField(zap.Ints("lines", []int{2})).Len() != 1 || strings.Contains(f.logged(), "hunter2") {
		t.Errorf("the log has:\n%s", f.logged())
	}
}

func TestAPipeIsReadOnceAndKept(t *testing.T) {
	f := prepare(t).newCertificate()
	p := &f.options.Policy
	key, err := os.ReadFile(p.TLSKey)
	testbed.Must(t, err)
	p.TokenFile, p.TLSKey = testbed.Pipe(t, "secret\n"), testbed.Pipe(t, string(key))
	p.OriginConfig = testbed.Pipe(t, `credentials "registry.opentofu.org" { token = "own" }`)
	f.origin.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/versions") && r.Header.Get("Authorization") != "Bearer own" {
			t.Error("the server has lost its token for the origin")
		}
		next.ServeHTTP(w, r)
	})
	f.start().reload()
	f.get(gadgetMirror+"index.json", bearer...).is(200)
	f.get("/metrics", bearer...).is(200, "tfcache_reload_success 1")
}

func TestATokenIsRevokedWhileAnotherFileIsBad(t *testing.T) {
	f := prepare(t).withToken()
	f.options.Policy.OriginConfig = f.write("origins", "")
	f.start().write("origins", "credentials {")
	f.write("tokens", "another\n")
	f.reload()
	f.get("/metrics", bearer...).is(401)
	f.get("/metrics", "Authorization", "Bearer another").is(200, "tfcache_reload_success 0")
}
