package serve

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestTheStatusPageInABrowser(t *testing.T) {
	t.Parallel()
	bed, page := testbed.New(t), openBrowser(t)
	server := bed.Serve("--token-file", bed.Write("tokens", "secret"))
	shell := through(bed, server.URL, "secret")
	page.call("Security.setIgnoreCertificateErrors", `{"ignore":true}`)
	page.visit(strings.Replace(server.URL, "://", "://anybody:secret@", 1))
	page.shows("#shown", "Nothing is cached yet")

	gate := make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	bed.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Host == standin.CDNHost && strings.HasSuffix(r.URL.Path, ".zip") {
			<-gate
		}
		next.ServeHTTP(w, r)
	})
	first := unit(shell, "first", "acme/gadget", "hashicorp/null").Start("tofu", "init")
	page.shows("#flights", standin.ThisPlatform)
	release()
	succeeds(t, first)

	// The page's own config must work as it is, given a token.
	pasted := bed.Write("pasted.tfrc", strings.Replace(page.text("#config"), "YOUR TOKEN", "secret", 1))
	unit(bed.With("TF_CLI_CONFIG_FILE="+pasted), "second", "acme/gadget", "hashicorp/null").OK("tofu", "init")
	page.shows("#hit-rate", "50%")
	page.shows("#stored-count", "2 packages")
	has(t, page.text("#packages"), "registry.opentofu.org/acme/gadget\t1.10.0", "hashicorp/null\t3.3.0")
	if saved := page.text("#saved"); saved == "0 B" || saved != page.text("#downloaded") {
		t.Errorf("it says that %s were saved", saved)
	}

	page.typeInto("#search", "NULL 3.3")
	page.shows("#shown", "1 of 2 packages")
	if rows := page.text("#packages"); strings.Contains(rows, "gadget") || !strings.Contains(rows, "null") {
		t.Errorf("the search leaves %q", rows)
	}
	page.evaluate(`document.querySelector("#copy").click()`)
	has(t, page.evaluate("getSelection()"), server.URL+"/v1/mirror/")

	if strings.Contains(page.text("body"), "secret") {
		t.Error("the page shows the password")
	}
	hosts := page.evaluate(`[...new Set(performance.getEntriesByType("resource").map((r) => new URL(r.name).origin))]`)
	if hosts != server.URL {
		t.Errorf("the page made requests to %q", hosts)
	}
	server.Stop()
	page.shows("#problem", "out of date")
}
