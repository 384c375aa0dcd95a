package mirror

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const petRegistry = "/v1/modules/registry.opentofu.org/acme/pet/null/"

// loopbackOnly fails a test whose tier goes past its upstream.
type loopbackOnly struct {
	t    *testing.T
	next http.RoundTripper
}

func (l loopbackOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Hostname() != "127.0.0.1" {
		l.t.Errorf("a tier asked for %s", r.URL)
	}
	return l.next.RoundTrip(r)
}

// tier prepares a server that has f as its upstream, and a token for it unless that is empty.
func (f *fixture) tier(token string) *fixture {
	below := beside(f.T, f.origin)
	below.options.Upstream, below.options.Transport = f.url, loopbackOnly{f.T, f.origin.Transport()}
	below.useUpstreamToken(token)
	return below
}

func (f *fixture) useUpstreamToken(token string) {
	_, host, _ := strings.Cut(f.options.Upstream, "://")
	if token != "" {
		f.options.Policy.OriginConfig = f.write("upstream.tfrc", fmt.Sprintf("credentials %q { token = %q }", host, token))
	}
}

type providerRecord struct {
	Archive   string `json:"download_url"`
	Sums      string `json:"shasums_url"`
	Signature string `json:"shasums_signature_url"`
	Keys      struct {
		Public []struct {
			Armor string `json:"ascii_armor"`
		} `json:"gpg_public_keys"`
	} `json:"signing_keys"`
}

// signedFiles returns all that a client checks of acme/gadget 1.0.0, from a registry's URL for it.
func (f *fixture) signedFiles(base string) string {
	f.Helper()
	r := f.get(base + "1.0.0/download/" + strings.Replace(standin.ThisPlatform, "_", "/", 1)).is(200)
	record := decode[providerRecord](r)
	files := fmt.Sprint(record.Keys)
	for _, link := range []string{record.Archive, record.Sums, record.Signature} {
		if !strings.HasPrefix(link, "https://") {
			link = r.resolve(link)
		}
		files += f.get(link).is(200).body
	}
	return files
}

func (f *fixture) petArchive(headers ...string) reply {
	f.Helper()
	r := f.get(petRegistry+"1.0.0/download", headers...).is(204)
	return f.get(r.resolve(r.header.Get("X-Terraform-Get")))
}

func TestVerifiedTheOriginsSignatureCrossesTwoTiers(t *testing.T) {
	top := prepare(t).withToken().start()
	middle := top.tier("secret").start()
	bottom := middle.tier("")
	bottom.options.Upstream += "/v1/mirror/" // as it is in a client's config
	got := bottom.start().signedFiles(gadgetRegistry)
	top.tier("secret").start().signedFiles(gadgetRegistry)
	if downloads := top.origin.Downloads("acme/gadget", "1.0.0"); downloads != 1 {
		t.Errorf("it was downloaded %v times", downloads)
	}
	if got != top.signedFiles("https://registry.opentofu.org/v1/providers/acme/gadget/") {
		t.Error("the key, archive, checksums or signature are not the origin's")
	}
	bottom.petArchive().is(200, top.petArchive(bearer...).is(200).body)
	bottom.get("/api/v1/caller").is(200, `"kind":"tfcache"`)
	bottom.get("/v1/mirror/registry.opentofu.org/acme/none/index.json").is(404)
}

func TestWorksOfflineATierRestartsWithItsUpstreamDown(t *testing.T) {
	top := prepare(t).start()
	below := top.tier("").start()
	want := below.signedFiles(gadgetRegistry)
	below.get(gadgetRegistry + "versions").is(200)
	module := below.petArchive().is(200).body
	testbed.Must(t, below.stop())
	down := "https://down.example.test"
	top.origin.Handle("down.example.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	fresh := beside(t, top.origin)
	fresh.options.Upstream = down
	fresh.start().get(gadgetRegistry+"versions").is(503, "--upstream "+down)

	below.options.Transport = failing{}
	below.ahead.Add(int64(time.Hour))
	if below.start().signedFiles(gadgetRegistry) != want {
		t.Error("the tier lost what it had fetched")
	}
	below.get(gadgetRegistry+"versions").is(200, "1.0.0")
	below.petArchive().is(200, module)
}

// failing is a network that is down.
type failing struct{}

func (failing) RoundTrip(*http.Request) (*http.Response, error) { return nil, http.ErrServerClosed }

func TestATierFillsFromAnyNetworkMirror(t *testing.T) {
	f := prepare(t)
	f.options.Upstream = "https://" + standin.MirrorHost
	f.start().get(gadgetMirror+"index.json").is(200, "1.10.0")
	f.get(f.archiveURL("1.0.0")).is(200, f.gadget("1.0.0"))
	for _, request := range f.origin.Requests() {
		if request.Host == "registry.opentofu.org" {
			t.Errorf("the origin was asked: %v", request)
		}
	}
	f.get(gadgetRegistry+"1.0.0/download/"+strings.Replace(standin.ThisPlatform, "_", "/", 1)).is(404, "it came from a mirror")
	f.get("/api/v1/packages").is(200, "acme/gadget")
	f.get("/api/v1/caller").is(200, `"kind":"mirror"`)
	f.petArchive().is(200) // a mirror has no modules

	below := f.tier("").start()
	below.get(below.archiveURL("1.0.0")).is(200, f.gadget("1.0.0"))
}

func TestATierFillsFromAServerThatKnowsNothingOfTiers(t *testing.T) {
	top := prepare(t).start()
	target, err := url.Parse(top.url)
	testbed.Must(t, err)
	old := &httputil.ReverseProxy{Transport: top.origin.Transport(), Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Path = strings.Replace(strings.TrimPrefix(r.In.URL.Path, "/below"), "/v1/tier", "/v1/none", 1)
		r.Out.Header.Del("Tfcache-Tier")
		r.SetURL(target)
	}}
	top.origin.Handle("old.example.test", old)
	below := beside(t, top.origin)
	below.options.Upstream = "https://old.example.test/below"
	if below.start().signedFiles(gadgetRegistry) != top.signedFiles(gadgetRegistry) {
		t.Error("the key, archive, checksums or signature are not the upstream's")
	}
	below.get("/api/v1/caller").is(200, `"kind":"tfcache"`)
}

func TestATierBehindAProxyThatDropsItsMarkServesNothing(t *testing.T) {
	top := prepare(t)
	top.options.Policy.TokenFile, top.options.Policy.Restrict = top.write("tokens", "branch read:acme\n"), []string{"acme"}
	target, err := url.Parse(top.start().url)
	testbed.Must(t, err)
	top.origin.Handle("proxy.example.test", &httputil.ReverseProxy{Transport: top.origin.Transport(), Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.Header.Del("Tfcache-Tier")
		r.SetURL(target)
	}})
	below := beside(t, top.origin)
	below.options.Upstream = "https://proxy.example.test"
	below.useUpstreamToken("branch")
	below.start().get(gadgetRegistry+"versions").is(503, "drops the header Tfcache-Tier")
}

func TestATierKeepsBackUsesOfWhatItAloneRestricts(t *testing.T) {
	top := prepare(t).start()
	below := top.tier("").withToken()
	below.options.Policy.Restrict = []string{"payroll"}
	packages := `[{"provider":"` + salariesProvider + `","version":"1.0.0"},{"provider":"registry.opentofu.org/acme/gadget","version":"1.0.0"}]`
	below.start().do(http.MethodPost, "/api/v1/uses", `{"units":[{"unit":"app","packages":`+packages+`}],"downloads":`+packages+`}`, bearer...).is(204)
	testbed.Must(t, below.stop())
	top.get("/api/v1/uses").is(200, "acme/gadget").lacks("payroll")
}

func TestALoopOfUpstreamsIsAnError(t *testing.T) {
	itself := prepare(t)
	itself.options.Listen = testbed.FreeAddress(t)
	itself.options.Upstream = "http://" + itself.options.Listen
	itself.start().get(gadgetMirror+"index.json").is(508, "loop", "take --upstream off")

	// This loop is closed after the second server has learnt to trust the first.
	first := beside(t, itself.origin).start()
	second := first.tier("").start()
	cached := second.archiveURL("1.0.0")
	second.get(cached).is(200)
	testbed.Must(t, first.stop())
	first.options.Listen, first.options.Upstream = strings.TrimPrefix(first.url, "http://"), second.url
	first.start().get(gadgetMirror+"index.json").is(508, "loop")
	second.get("/v1/mirror/registry.opentofu.org/hashicorp/null/index.json").is(502, "loop")
	second.get(cached).is(200)
	for _, f := range []*fixture{itself, first} {
		if !strings.Contains(f.logged(), "the upstream cannot be used") {
			t.Errorf("the log does not say so:\n%s", f.logged())
		}
	}
}

func TestATierThatItsUpstreamRefusesServesNothing(t *testing.T) {
	top := prepare(t).withToken().start()
	top.tier("").start().get(gadgetMirror+"index.json").is(503, "TF_TOKEN_")

	below := top.tier("secret").start()
	archive := below.archiveURL("1.0.0")
	below.get(archive).is(200)
	top.write("tokens", "another\n")
	top.reload()
	below.reload()
	below.get(archive).is(503, "does not accept this server's token")
	below.useUpstreamToken("another")
	below.reload()
	below.get(archive).is(200)
}

func TestATierFollowsANewRestrictionAndKeepsItInAnOutage(t *testing.T) {
	top := prepare(t)
	top.options.Policy.TokenFile = top.write("tokens", "branch read:acme\n")
	next := top.options.Policy
	top.options.Reload = func(context.Context) (Policy, error) { return next, nil }
	below := top.start().tier("branch")
	below.options.Policy.TokenFile = below.write("tokens", "secret\nreader read:acme\n")
	archive := below.start().archiveURL("1.0.0", bearer...)
	below.get(archive).is(200)
	sidecar := top.tier("branch").start()
	sidecar.get(gadgetMirror + "index.json").is(200)

	next.Restrict = []string{"ACME"}
	top.reload()
	// The tier has not asked again, and learns of it from this very request.
	below.get(petRegistry+"versions", bearer...).is(503, "try again").lacks("1.0.0")
	below.get(petRegistry+"versions", bearer...).is(404, "more rights")
	below.get(gadgetMirror+"1.0.0.json", bearer...).is(404)
	below.get(archive).is(404)
	below.get(below.archiveURL("1.0.0", as("reader")...)).is(200)
	sidecar.reload()
	sidecar.get(gadgetMirror + "index.json").is(404) // it cannot tell a reader from anybody else

	testbed.Must(t, below.stop())
	below.options.Transport = failing{}
	below.start().get(gadgetMirror+"index.json", bearer...).is(404)
	below.get(gadgetMirror+"index.json", as("reader")...).is(200)
}
