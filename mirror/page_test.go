package mirror

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestABrowserWithNoTokenGetsAPageAndOtherCallersJSON(t *testing.T) {
	f := prepare(t).withToken().start()
	html := []string{"Accept", "text/html,*/*"}
	f.get("/", html...).is(401, "This server needs a token").lacks("did not work")
	f.get("/", append(html, as("wrong")...)...).is(401, "did not work", "not known here")
	f.get("/").is(401, `{"errors":`)
	f.get("/api/v1/status", html...).is(401, `{"errors":`)
}

func TestOnlyItsReadersHearThatARestrictedDownloadFailed(t *testing.T) {
	f := prepare(t)
	f.options.Policy.TokenFile, f.options.Policy.Restrict = f.write("tokens", "secret\nreader read:acme\n"), []string{"acme"}
	archive := f.start().archiveURL("1.0.0", as("reader")...)
	f.origin.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Host != standin.CDNHost || !strings.HasSuffix(r.URL.Path, ".zip") {
			next.ServeHTTP(w, r)
		}
	})
	f.get(archive).is(502)
	f.get("/api/v1/status", as("reader")...).is(200, `"failures":[{"provider":"registry.opentofu.org/acme/gadget"`)
	f.get("/api/v1/status", bearer...).is(200, `"failures":[]`).lacks("acme")
}

func TestOnlyItsReadersSeeWhoSignedARestrictedProvider(t *testing.T) {
	f := prepare(t)
	f.options.Policy.TokenFile, f.options.Policy.Restrict = f.write("tokens", "secret\nreader read:acme\n"), []string{"acme"}
	f.get(f.start().archiveURL("1.0.0", as("reader")...)).is(200)
	for token, want := range map[string]int{"reader": 1, "secret": 0} {
		answer := decode[struct{ Signers map[string]string }](f.get("/api/v1/signers?provider=registry.opentofu.org/acme/gadget&version=1.0.0", as(token)...))
		if len(answer.Signers) != want {
			t.Errorf("%s is told of %v", token, answer.Signers)
		}
	}
}

func TestThePageIsToldWhichRuleRefusesAVersion(t *testing.T) {
	f := prepare(t)
	f.options.Policy.DenyProviders, f.options.Policy.DenyModules = []string{"acme/gadget < 1.9 # it leaks"}, []string{"acme/pet/null"}
	f.start().get("/api/v1/verdict?provider=registry.opentofu.org/acme/gadget&version=1.0.0").is(200, "refusal", "it leaks")
	f.get("/api/v1/verdict?provider=registry.opentofu.org/acme/gadget&version=1.9.0").is(200, "{}")
	f.get("/api/v1/verdict?module=registry.opentofu.org/acme/pet/null&version=1.0.0").is(200, "refusal")
	for _, query := range []string{"", "provider=gadget", "module=", "module=a/b"} {
		f.get("/api/v1/verdict?"+query).is(400, "give ?provider=")
	}
}
