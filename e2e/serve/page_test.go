package serve

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// withPassword is the address at which a browser gives a token with no dialog.
func withPassword(address, token string) string {
	return strings.Replace(address, "://", "://anybody:"+token+"@", 1)
}

// onArchives runs a handler before the origin sends each provider's archive. It says whether to go on.
func onArchives(bed *testbed.Bed, before func(http.ResponseWriter) bool) {
	bed.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Host != standin.CDNHost || !strings.HasSuffix(r.URL.Path, ".zip") || before(w) {
			next.ServeHTTP(w, r)
		}
	})
}

func TestThePagesStepsLeadToAnInitWhichThePageThenShows(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only there does the step of trusting a certificate leave the system alone")
	}
	bed := testbed.New(t)
	server := bed.Shell.Serve("--token-file", bed.Write("tokens", "secret"))
	page := openBrowser(t, server.URL)
	page.visit(withPassword(server.URL, "secret"))
	page.shows("#shown", "Nothing is cached yet")
	page.shows("#quick-start", "You also need to trust its certificate, and a token")
	page.click("See every step")
	page.shows("#credentials", "YOUR TOKEN")
	page.fits("setup")

	bed.Write("tfcache.pem", page.evaluate(`decodeURIComponent(document.querySelector("#certificate").href.split(",")[1])`))
	bed.Write(".home/.tofurc", strings.Replace(page.text("#credentials"), "YOUR TOKEN", "secret", 1))
	shell, trust := bed.With("HOME="+bed.Path(".home"), "TFCACHE_TF_PATH=tofu"), page.text(".steps pre")
	unit(shell, "first", "acme/gadget", "hashicorp/null")
	pasted := page.evaluate(`document.querySelector("#config").textContent`)
	command := page.text("#command")

	gate := make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	onArchives(bed, func(http.ResponseWriter) bool { <-gate; return true })
	first := shell.Start("sh", "-ec", trust+"\n"+command+"\ncd first\ntofu init")
	page.click("Browse")
	page.shows("#flights", standin.ThisPlatform)
	release()
	succeeds(t, first)

	// The page's own config must work as it is, given a token.
	byHand := bed.With("SSL_CERT_FILE="+bed.Path("tfcache.pem"), "TF_CLI_CONFIG_FILE="+bed.Write("pasted.tfrc", strings.Replace(pasted, "YOUR TOKEN", "secret", 1)))
	unit(byHand, "second", "acme/gadget", "hashicorp/null").OK("tofu", "init")
	page.shows("#hit-rate", "50%")
	page.shows("#stored-note", "2 packages")
	if saved := page.text("#saved"); saved == "0 B" || saved != page.text("#downloaded") {
		t.Errorf("it says that %s were saved", saved)
	}
	for _, search := range []string{"NULL 3.3", "null@3.3.0", "v3.3.0"} {
		page.typeInto("#search", "no such thing")
		page.shows("#shown", "None of 2")
		page.typeInto("#search", search)
		page.shows("#shown", "1 of 2")
		has(t, page.text("#packages"), "hashicorp/null", "3.3.0")
	}

	page.lacks("body", "secret")
	hosts := page.evaluate(`[...new Set(performance.getEntriesByType("resource").map((r) => new URL(r.name).origin))]`)
	if hosts != server.URL {
		t.Errorf("the page made requests to %q", hosts)
	}
}

func TestBehindAProxysPathThePageSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	bed, bucket := testbed.New(t), minio.Start(t).Bucket(t)
	serve := func() *testbed.Server { return bed.With(bucket.Env()...).Serve(append(bucket.Flags(), "--no-tls")...) }
	server := serve()
	var target atomic.Pointer[url.URL] // nil while the server hangs
	pointAt := func(server *testbed.Server) {
		address, err := url.Parse(server.URL)
		testbed.Must(t, err)
		target.Store(address)
	}
	pointAt(server)
	proxy := httptest.NewUnstartedServer(http.StripPrefix("/tools/tf", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if address := target.Load(); address != nil {
			httputil.NewSingleHostReverseProxy(address).ServeHTTP(w, r)
		} else {
			<-r.Context().Done()
		}
	})))
	proxy.Config.ErrorLog = log.New(io.Discard, "", 0) // the browser refuses each certificate once
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	page := openBrowser(t, proxy.URL)
	page.visit(proxy.URL + "/tools/tf")
	page.shows("#quick-start", "--server "+proxy.URL+"/tools/tf")
	page.shows("#shown", "Nothing is cached yet")

	archive := server.URL + "/v1/files/providers/registry.opentofu.org/acme/gadget/1.0.0/linux_amd64/default/terraform-provider-gadget_1.0.0_linux_amd64.zip"
	var mended atomic.Bool
	onArchives(bed, func(w http.ResponseWriter) bool {
		if !mended.Load() {
			_, _ = w.Write([]byte("other bytes"))
		}
		return mended.Load()
	})
	get(bed, archive, "")
	page.shows("#failures", "1 download failed")
	has(t, page.text("#failures"), "acme/gadget 1.0.0 linux_amd64", "checksum")
	mended.Store(true)
	get(bed, strings.ReplaceAll(archive, "1.0.0", "1.9.0"), "")
	page.shows("#packages", "1.9.0")

	bucket.SetDown(true)
	page.shows("#problem", "bucket is down")
	page.fits("trouble")
	bucket.SetDown(false)

	target.Store(nil)
	page.shows("#problem", "out of date: the server gave no answer")
	server.Stop()

	// A new server has an empty disk, so it cannot know what is cached while the bucket is down.
	bucket.SetDown(true)
	pointAt(serve())
	page.shows("#shown", "More may be cached")
	page.lacks("#shown", "Nothing is cached yet")
	bucket.SetDown(false)
	page.shows("#packages", "1.9.0")
}
