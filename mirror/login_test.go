package mirror

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/internal/testbed/idp"
	"github.com/tfcache/tfcache/internal/testbed/issuer"
)

// clientRedirect is where a client would wait. These tests stop the browser before it goes there.
const clientRedirect = "http://localhost:10004/login"

// withLogin lets engineering sign in, and the platform group read acme.
func (f *fixture) withLogin(provider *idp.Provider) *fixture {
	p := &f.options.Policy
	f.options.NoTLS = false
	p.TLSCert, p.TLSKey = f.origin.KeyPair()
	p.TokenFile, p.Restrict = f.write("tokens", "root admin\nsecret\n"), []string{"acme"}
	p.LoginIssuer, p.LoginClientID, p.LoginSecretFile = provider.URL, idp.ClientID, f.write("client-secret", "\ufeff"+idp.ClientSecret+"\r\n")
	p.LoginClaims, p.OIDCGrants = []string{"groups=engineering"}, []string{"read:acme if groups=platform"}
	return f
}

func as(token string) []string { return []string{"Authorization", "Bearer " + token} }

func authorizeURL(server, redirect, verifier string) string {
	config := oauth2.Config{ClientID: "tfcache", RedirectURL: redirect, Endpoint: oauth2.Endpoint{AuthURL: server + "/oauth/authorize"}}
	return config.AuthCodeURL("the-state", oauth2.S256ChallengeOption(verifier))
}

// codeFor signs in as a client has the browser do, and returns the form that redeems the code.
func (f *fixture) codeFor(person idp.Person) url.Values {
	f.Helper()
	person.Browser.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if strings.HasPrefix(next.URL.String(), clientRedirect) {
			return http.ErrUseLastResponse
		}
		return nil
	}
	verifier := oauth2.GenerateVerifier()
	page := person.Visit(authorizeURL(f.url, clientRedirect, verifier))
	back, err := url.Parse(page.Header.Get("Location"))
	if err != nil || back.Query().Get("state") != "the-state" {
		f.Fatalf("the sign-in ended with %+v", page)
	}
	return url.Values{"grant_type": {"authorization_code"}, "code": {back.Query().Get("code")}, "redirect_uri": {clientRedirect}, "code_verifier": {verifier}}
}

func (f *fixture) redeem(form url.Values) reply {
	f.Helper()
	return f.do(http.MethodPost, "/oauth/token", form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

func (f *fixture) logIn(person idp.Person) string {
	f.Helper()
	return decode[oauth2.Token](f.redeem(f.codeFor(person)).is(200)).AccessToken
}

func TestASignInHoldsOnEveryReplicaUntilItEnds(t *testing.T) {
	f := prepare(t)
	provider, other := idp.Start(t, f.origin), beside(t, f.origin)
	next := f.withLogin(provider).options.Policy
	f.options.Reload = func(context.Context) (Policy, error) { return next, nil }
	objects := &faults.Objects{}
	f.options.Storage = new(faults.Injector).Bucket(objects)
	other.withLogin(provider).options.Storage = f.options.Storage
	provider.Register(f.start().url, other.start().url)
	maintainer, developer := provider.Person(t, idp.Maintainer), provider.Person(t, idp.Developer)

	token := decode[oauth2.Token](other.redeem(f.codeFor(maintainer)).is(200)).AccessToken
	for _, replica := range []*fixture{f, other} {
		replica.get("/api/v1/caller", as(token)...).is(200, `"login:maintainer@example.test"`, `["read:acme"]`)
		replica.get(gadgetMirror+"index.json", as(token)...).is(200)
	}
	unscoped := f.logIn(developer)
	f.get(gadgetMirror+"index.json", as(unscoped)...).is(404)

	next.OIDCGrants = []string{"read:acme if email=developer@*"}
	f.reload()
	f.get(gadgetMirror+"index.json", as(token)...).is(404)
	f.get(gadgetMirror+"index.json", as(unscoped)...).is(200)

	const revoke = "/api/v1/logins?caller=login:maintainer@example.test"
	f.get("/api/v1/logins", as(token)...).is(403)
	f.do(http.MethodDelete, revoke, "", bearer...).is(403)
	f.get("/api/v1/logins", as("root")...).is(200, "login:maintainer", "login:developer").lacks(token)
	f.do(http.MethodDelete, revoke, "", as("root")...).is(200, `"revoked":1`)
	f.get("/api/v1/caller", as(token)...).is(401, "tofu login")
	other.ahead.Add(int64(time.Minute))
	other.get("/api/v1/caller", as(token)...).is(401)

	other.get("/api/v1/caller", as(unscoped)...).is(200)
	if kept := objects.Keys("/logins/"); len(kept) != 1 || strings.Contains(kept[0], unscoped) {
		t.Errorf("the bucket has %q", kept)
	}
	other.ahead.Add(int64(24 * time.Hour))
	other.get("/api/v1/caller", as(unscoped)...).is(401, "expired")
	other.ahead.Add(int64(time.Hour))
	other.reload()
	if kept := objects.Keys("/logins/"); len(kept) != 0 {
		t.Errorf("the bucket still has %q", kept)
	}

	testbed.Must(t, f.stop())
	for _, secret := range []string{token, unscoped, idp.ClientSecret, "code_"} {
		if strings.Contains(f.logged(), secret) {
			t.Errorf("%s is in the log", secret)
		}
	}
}

func TestASignInThatGoesWrongGivesNoToken(t *testing.T) {
	f := prepare(t)
	provider, misconfigured := idp.Start(t, f.origin), beside(t, f.origin)
	misconfigured.withLogin(provider).write("client-secret", "another")
	provider.Register(f.withLogin(provider).start().url, misconfigured.start().url)
	person := provider.Person(t, idp.Developer)

	used := f.codeFor(person)
	f.get("/metrics", as(used.Get("code"))...).is(401)
	f.redeem(used).is(200)
	f.redeem(used).is(400, "invalid_grant")
	for field, value := range map[string]string{"code_verifier": oauth2.GenerateVerifier(), "redirect_uri": "http://localhost:10005/login", "code": "code_x"} {
		form := f.codeFor(person)
		form.Set(field, value)
		f.redeem(form).is(400, "invalid_grant")
	}
	late := f.codeFor(person)
	f.ahead.Add(int64(2 * time.Minute))
	f.redeem(late).is(400, "expired")

	f.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, redirect := range []string{"", "https://app.example.test/login", "http://localhost:80/login", clientRedirect + "?x", "http://localhost:10004@app.example.test/login"} {
		f.get(authorizeURL(f.url, redirect, "x")).is(400, "redirect_uri")
	}
	f.get("/oauth/callback?code=x&state=y").is(400, "start again")

	for server, want := range map[*fixture]string{f: "no --login-claim allows", misconfigured: "--login-secret-file"} {
		guest := provider.Person(t, idp.Guest)
		if page := guest.Visit(server.url + "/oauth/login"); !strings.Contains(page.Text, want) {
			t.Errorf("want %q, got %+v", want, page)
		}
		server.client = guest.Browser
		server.get("/api/v1/caller").is(401)
	}
}

func TestAPersonSignsInToThePageAndOutAgain(t *testing.T) {
	f := prepare(t)
	provider := idp.Start(t, f.origin)
	p := &f.withLogin(provider).options.Policy
	p.LoginClientID, p.LoginSecretFile = idp.PublicClientID, ""
	provider.Register(f.start().url)
	person := provider.Person(t, idp.Maintainer)
	if page := person.Visit(f.url + "/oauth/login"); page.Status != 200 || page.URL.String() != f.url+"/" {
		t.Fatalf("the sign-in ended with %+v", page)
	}
	f.client = person.Browser
	f.get("/api/v1/caller").is(200, "read:acme", `"expires"`)
	f.do(http.MethodPost, "/api/v1/warm", "{}").is(401) // the cookie only reads

	testbed.Must(t, f.stop())
	f.start().get("/api/v1/caller").is(200)
	address, err := url.Parse(f.url)
	testbed.Must(t, err)
	cookies := person.Browser.Jar.Cookies(address)
	f.do(http.MethodPost, "/oauth/logout", "", "Sec-Fetch-Site", "cross-site").is(403)
	f.get("/api/v1/caller").is(200)
	f.do(http.MethodPost, "/oauth/logout", "")
	f.get("/api/v1/caller").is(401)
	person.Browser.Jar.SetCookies(address, cookies)
	f.get("/api/v1/caller").is(401, "revoked")
}

func TestClaimsGrantScopesToAJob(t *testing.T) {
	f, signer := prepare(t), issuer.New(t)
	f.origin.Handle(issuer.Host, signer)
	p := &f.options.Policy
	p.OIDCIssuer, p.OIDCAudience, p.OIDCClaims, p.Restrict = issuer.URL, issuer.Audience, []string{"sub=*"}, []string{"acme"}
	p.OIDCGrants = []string{"read:acme if repository=acme/*", "publish:acme if repository=acme/db and ref=refs/tags/*", "admin if email=ops@example.test"}
	f.start()
	for _, c := range []struct {
		claims issuer.Claims
		scopes string
		status int
	}{
		{nil, `[]`, 404},
		{issuer.Claims{"repository": "other/acme/db", "ref": "refs/tags/v1"}, `[]`, 404},
		{issuer.Claims{"repository": "acme/db", "ref": "refs/heads/main"}, `["read:acme"]`, 200},
		{issuer.Claims{"repository": "acme/db", "ref": "refs/tags/v1"}, `["publish:acme","read:acme"]`, 200},
		{issuer.Claims{"email": "ops@example.test"}, `["admin"]`, 200},
		{issuer.Claims{"email": "ops@example.test", "email_verified": false}, `[]`, 404},
	} {
		job := as(signer.Token(c.claims))
		f.get("/api/v1/caller", job...).is(200, `"scopes":`+c.scopes)
		f.get(gadgetMirror+"index.json", job...).is(c.status)
	}
}

func TestBadAccessSettingsNameTheirCause(t *testing.T) {
	origin := prepare(t).origin
	login := func(p *Policy) {
		p.LoginIssuer, p.LoginClientID, p.LoginClaims = issuer.URL, "tfcache", []string{"sub=*"}
	}
	for want, change := range map[string]func(*fixture, *Policy){
		"--restrict needs callers":        func(_ *fixture, p *Policy) { p.Restrict = []string{"acme"} },
		`"acme/db" is not a namespace`:    func(f *fixture, p *Policy) { f.withToken(); p.Restrict = []string{"acme/db"} },
		"a scope is admin":                func(f *fixture, p *Policy) { p.TokenFile = f.write("tokens", "secret write:acme\n") },
		"--oidc-grant needs":              func(_ *fixture, p *Policy) { p.OIDCGrants = []string{"admin if sub=x"} },
		"the word if":                     func(_ *fixture, p *Policy) { login(p); p.OIDCGrants = []string{"admin"} },
		"is not name=value":               func(_ *fixture, p *Policy) { login(p); p.OIDCGrants = []string{"admin if groups"} },
		"need --login-client-id":          func(_ *fixture, p *Policy) { p.LoginIssuer = issuer.URL },
		"needs --login-issuer":            func(_ *fixture, p *Policy) { p.LoginClientID = "tfcache" },
		"needs a --login-claim":           func(_ *fixture, p *Policy) { login(p); p.LoginClaims = nil },
		"--login-issuer: it takes":        func(_ *fixture, p *Policy) { login(p); p.LoginIssuer = "login.example.test" },
		"cannot read --login-secret-file": func(f *fixture, p *Policy) { login(p); p.LoginSecretFile = f.dir + "/none" },
		"does not hold a client secret":   func(f *fixture, p *Policy) { login(p); p.LoginSecretFile = f.write("secret", "two\nlines\n") },
		"--upstream takes an https":       func(f *fixture, _ *Policy) { f.options.Upstream = "tfcache.example.test" },
		"with no login":                   func(f *fixture, _ *Policy) { f.options.Upstream = "https://me:hunter2@tfcache.example.test" },
	} {
		f := beside(t, origin)
		f.options.UntilFile = f.dir // one that does start ends at once
		change(f, &f.options.Policy)
		if err := Serve(t.Context(), f.options); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
