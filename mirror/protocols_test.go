package mirror

import (
	"crypto/sha256"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

func zh(archive []byte) []registry.Hash {
	return []registry.Hash{registry.Digest(sha256.Sum256(archive)).Hash()}
}

func TestTheMirrorNamesEveryPlatformFromOneRecord(t *testing.T) {
	f := prepare(t).start()
	index := f.get(gadgetMirror+"index.json").is(200, `{"versions":{"1.0.0":{},"1.10.0":{},"1.9.0":{},"2.0.0-beta1":{}}}`)
	if got := index.header.Get("Content-Type"); got != "application/json" {
		t.Errorf("clients refuse the content type %q", got)
	}
	r := f.get(gadgetMirror + "1.9.0.json").is(200)
	records := slices.DeleteFunc(f.origin.Requests(), func(r standin.Request) bool { return !strings.Contains(r.Path, "/download/") })
	if len(records) != 1 || f.origin.ArchiveBytes() != 0 || len(r.archives()) < 5 {
		t.Errorf("%d platforms cost %d archive bytes and %v", len(r.archives()), f.origin.ArchiveBytes(), records)
	}
	for platform, archive := range r.archives() {
		want := f.origin.Archive("acme/gadget", "1.9.0", platform)
		if !slices.Equal(archive.Hashes, zh(want)) {
			t.Errorf("%s has the hashes %v", platform, archive.Hashes)
		}
		f.get(r.resolve(archive.URL)).is(200, string(want))
	}
}

func TestTheMirrorFindsPlatformsThatTheOriginDoesNotList(t *testing.T) {
	f := prepare(t).start()
	testbed.Must(t, f.origin.Publish(standin.Provider{Address: "acme/gadget", Version: "3.0.0", Platforms: []string{"darwin_arm64", "freebsd_arm"}}))
	f.origin.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/versions") {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"versions":[{"version":"3.0.0"},{"version":"not-a-version"}]}`)
	})
	f.get(gadgetMirror+"index.json").is(200, `{"versions":{"3.0.0":{}}}`)
	f.get(gadgetMirror+"3.0.0.json").is(200, `"darwin_arm64"`, `"freebsd_arm"`).lacks("linux")
}

func TestWhatIsMissingSendsAClientToItsNextMethod(t *testing.T) {
	f := prepare(t).start()
	const elsewhere = "/v1/mirror/other.example.test/acme/gadget/"
	if got := f.get(elsewhere+"index.json").is(404, "--allow-host").header.Get("Tfcache-Host"); got != "unserved" {
		t.Errorf("a runner is told %q", got)
	}
	f.get(elsewhere+"1.0.0.json").is(200, `{"archives":{}}`)
	f.get("/v1/files/providers/other.example.test/acme/gadget/1.0.0/linux_amd64/default/SHA256SUMS").is(404)
	if requests := f.origin.Requests(); len(requests) > 0 {
		t.Errorf("a host that is not allowed was asked: %v", requests)
	}
	f.get("/v1/mirror/registry.opentofu.org/acme/nothing/index.json").is(404, "acme/nothing")
	f.get("/v1/mirror/registry.opentofu.org/acme/nothing/1.0.0.json").is(200, `{"archives":{}}`)
	f.get(gadgetMirror+"7.0.0.json").is(200, `{"archives":{}}`)
	f.get(gadgetRegistry + "1.0.0/download/plan9/mips").is(404)
}

func TestMalformedPathsAreRefusedBeforeAnyFetch(t *testing.T) {
	f := prepare(t).start()
	const files = "/v1/files/providers/registry.opentofu.org/acme/gadget/"
	for path, status := range map[string]int{
		gadgetMirror + "v1.0.0.json": 400, gadgetMirror + "99999999999999999999.0.0.json": 400, gadgetMirror + "1.0.0": 400,
		"/v1/mirror/registry.opentofu.org/%2e%2e/gadget/index.json": 400, "/v1/mirror/registry.opentofu.org/a%2Fb/c/index.json": 400,
		"/v1/mirror/xn--/acme/gadget/index.json": 400, "/v1/mirror/registry.opentofu.org/-/gadget/index.json": 404,
		gadgetRegistry + "1.0.0/download/Linux/..": 400, files + "1.0.0/linux_amd64/abc/SHA256SUMS": 400,
		files + "1.0.0/linux_amd64/default/pin": 404, "/v1/files/../local/tls/server.pem": 404, "/registry.opentofu.org/acme/gadget/index.json": 404,
	} {
		f.get(path).is(status, `{"errors":[`)
	}
	if requests := f.origin.Requests(); len(requests) > 0 {
		t.Errorf("the origin was asked: %v", requests)
	}
}

func TestOtherSpellingsNameTheSameProvider(t *testing.T) {
	f := prepare(t)
	f.options.Policy.AllowHosts = []string{" Bücher.example.test "}
	testbed.Must(t, f.origin.Publish(standin.Provider{Address: "acme/gadget", Version: "3.0.0+x"}))
	r := f.start().get("/v1/mirror/xn--bcher-kva.example.test/ACME/Gadget/3.0.0%2Bx.json").is(200)
	f.get(r.resolve(r.archives()[standin.ThisPlatform].URL)).is(200, f.gadget("3.0.0+x"))
}

func TestTheRegistryPassesOnTheOriginsEvidence(t *testing.T) {
	f := prepare(t).start()
	f.origin.SendPackages(true)
	const origin, record = "https://registry.opentofu.org/v1/providers/acme/gadget/", "1.0.0/download/darwin/arm64"
	f.get(gadgetRegistry+"versions").is(200, strings.TrimSpace(f.get(origin+"versions").body))

	served := f.get(gadgetRegistry + record).is(200)
	got, want := decode[map[string]json.RawMessage](served), decode[map[string]json.RawMessage](f.get(origin+record))
	for _, field := range []string{"download_url", "shasums_url", "shasums_signature_url"} {
		var ours, theirs string
		testbed.Must(t, json.Unmarshal(got[field], &ours))
		testbed.Must(t, json.Unmarshal(want[field], &theirs))
		if f.get(served.resolve(ours)).is(200).body != f.get(theirs).is(200).body {
			t.Errorf("the file at %s is not the origin's", field)
		}
		want[field] = got[field]
	}
	if diff := cmp.Diff(want, got); diff != "" || got["packages"] == nil {
		t.Errorf("the record is not the origin's:\n%s", diff)
	}
}

func TestFilesAnswerHeadRangeAndETag(t *testing.T) {
	f := prepare(t).start()
	url, archive := f.archiveURL("1.0.0"), f.gadget("1.0.0")
	head := f.do(http.MethodHead, url, "").is(200)
	tag := head.header.Get("ETag")
	if tag == "" || head.header.Get("Content-Length") != f.get(url).header.Get("Content-Length") || head.header.Get("Accept-Ranges") != "bytes" {
		t.Errorf("HEAD gave %v", head.header)
	}
	if got := f.get(url, "Range", "bytes=10-19", "If-Range", tag).is(206).body; got != archive[10:20] {
		t.Errorf("the range is %q", got)
	}
	f.get(url, "Range", "bytes=10-19", "If-Range", `"other"`).is(200, archive)
	f.get(url, "Range", "bytes=999999-").is(416)
	f.get(url, "If-None-Match", tag).is(304)
}

func TestLinksHoldBehindAPathPrefix(t *testing.T) {
	f := prepare(t).withToken().start()
	target, err := url.Parse(f.url)
	testbed.Must(t, err)
	proxy := httptest.NewServer(http.StripPrefix("/tools/tfcache", httputil.NewSingleHostReverseProxy(target)))
	defer proxy.Close()
	f.url = proxy.URL + "/tools/tfcache"
	f.get(f.archiveURL("1.0.0", bearer...)).is(200, f.gadget("1.0.0"))
}

func TestOnceForManyCallersOfAColdArchive(t *testing.T) {
	f := prepare(t).start()
	r := f.get("/v1/mirror/registry.opentofu.org/acme/widget/1.0.0.json").is(200)
	url, want := r.resolve(r.archives()[standin.ThisPlatform].URL), string(f.origin.Archive("acme/widget", "1.0.0", standin.ThisPlatform))
	asked, release := f.hold()
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if f.get(url).is(200).body != want {
				t.Error("a caller got other bytes")
			}
		})
	}
	<-asked
	// Metadata does not wait for the archive.
	f.get("/v1/providers/registry.opentofu.org/acme/widget/1.0.0/download/" + strings.Replace(standin.ThisPlatform, "_", "/", 1)).is(200)
	release()
	callers.Wait()
	if got := f.origin.Downloads("acme/widget", "1.0.0"); got != 1 {
		t.Errorf("it was downloaded %v times", got)
	}
}

func TestVerifiedBeforeAByteIsServed(t *testing.T) {
	f := prepare(t).start()
	f.origin.SetFault(standin.BadSignature)
	f.get(gadgetMirror+"1.0.0.json").is(502, "signature")
	f.get(gadgetRegistry+"1.0.0/download/linux/amd64").is(502, "signature")
	f.origin.SetFault(standin.Corrupt)
	url := f.archiveURL("1.0.0")
	f.get(url).is(502, "failed verification")
	f.get("/api/v1/packages").is(200, `"packages":[]`)
	f.origin.SetFault(standin.Healthy)
	f.get(url).is(200, f.gadget("1.0.0"))
}

func TestAnOutageIsNeverNotFound(t *testing.T) {
	f := prepare(t).start()
	f.origin.SetFault(standin.Down)
	var asks sync.WaitGroup
	for _, path := range []string{gadgetMirror + "index.json", gadgetMirror + "1.0.0.json", gadgetRegistry + "versions"} {
		asks.Go(func() { f.get(path).is(502, "registry.opentofu.org", "503").lacks("not found") })
	}
	asks.Wait()
}

func TestWorksOfflineWithOnlyWhatIsCached(t *testing.T) {
	f := prepare(t).start()
	f.get(f.archiveURL("1.9.0")).is(200)
	f.archiveURL("1.0.0") // known, but not downloaded
	testbed.Must(t, f.stop())
	f.origin.Reset()
	f.options.Offline = true
	f.start().get(gadgetMirror+"index.json").is(200, `{"versions":{"1.9.0":{}}}`)
	if archives := f.get(gadgetMirror + "1.9.0.json").archives(); len(archives) != 1 {
		t.Errorf("it offers %v", archives)
	}
	f.get(f.archiveURL("1.9.0")).is(200, f.gadget("1.9.0"))
	f.get(gadgetMirror+"1.0.0.json").is(200, `{"archives":{}}`)
	f.get("/v1/mirror/registry.opentofu.org/acme/widget/index.json").is(404, "offline")
	if requests := f.origin.Requests(); len(requests) > 0 {
		t.Errorf("it made requests: %v", requests)
	}
}

func TestANewVersionAppearsWithNoRestart(t *testing.T) {
	f := prepare(t).start()
	publish := func(version string) {
		testbed.Must(t, f.origin.Publish(standin.Provider{Address: "acme/gadget", Version: version}))
	}
	f.get(gadgetMirror + "index.json").is(200)
	publish("1.11.0")
	f.ahead.Add(int64(2 * replyLife))
	f.get(gadgetMirror + "index.json").is(200).lacks("1.11.0")
	f.ahead.Add(int64(6 * time.Minute))
	f.get(gadgetMirror+"index.json").is(200, "1.11.0")

	publish("1.12.0")
	f.ahead.Add(int64(time.Minute))
	f.get(gadgetRegistry+"versions", "Cache-Control", "no-cache").is(200, "1.12.0")
}

func TestARepublishedVersionKeepsItsFirstBytes(t *testing.T) {
	f := prepare(t).start()
	first := f.gadget("1.0.0")
	f.get(f.archiveURL("1.0.0")).is(200, first)
	testbed.Must(t, f.origin.Publish(standin.Provider{Address: "acme/gadget", Version: "1.0.0", Note: "again"}))
	f.get(gadgetRegistry + "1.0.0/download/windows/amd64").is(200) // brings the new checksums
	f.ahead.Add(int64(time.Hour))
	r := f.get(gadgetMirror + "1.0.0.json")
	if got := r.archives()[standin.ThisPlatform].Hashes; !slices.Equal(got, zh([]byte(first))) {
		t.Errorf("it now offers %v", got)
	}
	f.get(f.archiveURL("1.0.0")).is(200, first)
}

func TestRulesHideVersionsAndNameThemselves(t *testing.T) {
	f := prepare(t).start()
	early := f.archiveURL("1.9.0")
	f.get(early).is(200)
	testbed.Must(t, f.stop())
	early = strings.TrimPrefix(early, f.url)
	f.options.Policy = Policy{AllowProviders: []string{"acme/*"}, DenyProviders: []string{"acme/gadget >= 1.5, < 1.10", "acme/widget < 9"}}

	f.start().get(gadgetMirror+"index.json").is(200, "1.10.0").lacks("1.9.0")
	f.get(gadgetRegistry+"versions").is(200, "1.10.0").lacks("1.9.0")
	testbed.Until(t, "the log names the rule", func() bool { return strings.Contains(f.logged(), "deny acme/gadget") })
	for _, path := range []string{gadgetMirror + "1.9.0.json", gadgetRegistry + "1.9.0/download/linux/amd64", early} {
		f.get(path).is(403, "deny acme/gadget >= 1.5, < 1.10")
	}
	f.get("/v1/mirror/registry.opentofu.org/acme/widget/index.json").is(403, "deny acme/widget < 9")
	f.get("/v1/mirror/registry.opentofu.org/hashicorp/null/index.json").is(403, "allow acme/*")
	f.get(f.archiveURL("1.10.0")).is(200)
}

func TestAnArchiveOfManyPiecesArrivesWholeOverTLS(t *testing.T) {
	f := prepare(t)
	f.options.NoTLS = false
	f.options.Policy.TLSCert, f.options.Policy.TLSKey = f.origin.KeyPair()
	r := f.start().get("/v1/mirror/registry.opentofu.org/acme/widget/1.0.0.json").is(200)
	url, want := r.resolve(r.archives()[standin.ThisPlatform].URL), string(f.origin.Archive("acme/widget", "1.0.0", standin.ThisPlatform))
	if len(want) <= (4 << 20) {
		t.Fatal("the archive is too small for this test")
	}
	// One connection carries all three.
	if f.get(url).body != want || f.get(url, "Range", "bytes=7-").body != want[7:] || f.get(url, "Range", "bytes=-9").body != want[len(want)-9:] {
		t.Error("other bytes arrived")
	}
}
