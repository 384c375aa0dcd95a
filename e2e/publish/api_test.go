package publish

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// manualBlock returns the block of code in docs/publishing.md that holds some text.
func manualBlock(t *testing.T, text string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testbed.Checkout(t), "docs", "publishing.md"))
	testbed.Must(t, err)
	for i, part := range strings.Split(string(page), "```") {
		if _, code, _ := strings.Cut(part, "\n"); i%2 == 1 && strings.Contains(code, text) {
			return code
		}
	}
	t.Fatalf("the manual has no block with %q", text)
	return ""
}

// follow runs a block of the manual.
func (w *world) follow(text string, env ...string) testbed.Result {
	w.t.Helper()
	return w.With(env...).OK("sh", "-ec", strings.ReplaceAll(manualBlock(w.t, text), "tf.example.com", host))
}

func TestTheManualsCommandsAndRequestsAgree(t *testing.T) {
	w := newWorld(t)
	server := w.serve()
	w.WriteDist("dist", standin.Provider{Address: "corp/db", Version: "1.4.0"})
	w.Write("key.asc", "\uFEFF"+strings.ReplaceAll(w.Read("dist/key.asc"), "\n", "\r\n"))
	w.Write("dist/artifacts.json", "[]")
	w.Write("dist/terraform-provider-db_linux_amd64_v1/terraform-provider-db_v1.4.0", "unpacked")
	w.Write("network/main.tf", `variable "cidr" {}`)
	w.Write("network/terraform.tfstate", "secret")

	w.want(w.follow("curl", "TOKEN=release-token", "CURL_CA_BUNDLE="+w.Registry.CAFile()), 0, `"protocols":["6.0"]`, `"name":"cidr"`)
	again := w.follow("tfcache publish provider")
	w.want(again, 0, "same bytes: "+host+"/corp/db 1.4.0", "same bytes: "+host+"/corp/network/aws 2.0.0", "Left out: terraform.tfstate", "no longer only a cache")
	server.Until("it says that its folder must be kept", func() bool { return strings.Contains(server.Output(), "no longer only a cache") })

	w.Write("network/more.tf", "")
	w.want(w.Run("tfcache", "publish", "module", "corp/network/aws", "2.0.0", "network", "--server", address), 1, "a version never changes")
}

func TestOnlyTheNamespacesScopePublishesOrWithdraws(t *testing.T) {
	w := newWorld(t)
	w.serve()
	w.publish("1.0.0")
	bare := w.With(token("bare-token"))
	w.want(bare.Run("tfcache", w.provider("1.1.0")...), 1, "TOKEN publish:corp")
	w.want(bare.Run("tfcache", "withdraw", "provider", "corp/db", "1.0.0", "--server", address), 1, "TOKEN publish:corp")
	w.want(w.With(token("")).Run("tfcache", w.module("1.1.0")...), 1, "token")
	w.want(w.Run("tfcache", "publish", "module", "other/network/aws", "1.0.0", "network/1.0.0", "--server", address), 1, "TOKEN publish:other")
	w.want(w.Run("tfcache", "withdraw", "provider", "corp/db", "1.1.0", "--server", address), 1, "not found")
	if _, catalog := w.get("/api/v1/published"); strings.Count(catalog, `"latest":"1.0.0","versions":1`) != 2 || strings.Contains(catalog, "other") {
		t.Error(catalog)
	}
}

func TestWhatIsPublishedNeverStandsInForAPublicRegistrys(t *testing.T) {
	w := newWorld(t)
	w.serve()
	w.publish("1.0.0")
	if status, body := w.get("/v1/providers/registry.opentofu.org/corp/db/versions"); status != http.StatusNotFound {
		t.Error(status, body)
	}
}

func TestRulesAndTheWaitingTimeBindWhatIsPublished(t *testing.T) {
	w := newWorld(t)
	w.serve("--deny-provider", host+"/corp/db 1.1.0", "--min-release-age", "7d", "--min-release-age-except", host+"/corp/db < 1.2.0")
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		w.OK("tfcache", w.provider(version)...)
	}
	if _, list := w.get("/v1/mirror/" + host + "/corp/db/index.json"); list != `{"versions":{"1.0.0":{}}}` {
		t.Error(list)
	}
	for version, want := range map[string]int{"1.1.0": http.StatusForbidden, "1.2.0": http.StatusOK} {
		if status, body := w.get("/v1/published/providers/corp/db/" + version + "/download/freebsd/arm"); status != want {
			t.Error(version, status, body)
		}
	}
	w.Write("unit/main.tf", testbed.LocalBackend+testbed.Requires(host+"/corp/db ~> 1.0"))
	w.want(w.In("unit").Run("tfcache", "lock", "--server", address), 0, "corp/db 1.0.0", "too new")
}

func TestAnUploadThatIsNotValidSaysWhy(t *testing.T) {
	w := newWorld(t)
	api := w.serve().URL + "/api/v1/published/"
	for want, request := range map[string][]string{
		"as curl -F does\"]}\n415":          {"providers/corp/db/1.0.0", "-d", "{}"},
		"SHA256SUMS\"]}\n422":               {"providers/corp/db/1.0.0", "-F", "key=none"},
		"the limit is 537 MB\"]}\n413":      {"modules/corp/network/aws/1.0.0", "-d", "x", "-H", "Content-Length: 536870913"},
		"in at most 64 characters\"]}\n400": {"modules/corp/network/aws/latest", "-d", "x"},
	} {
		flags := []string{"-s", "--noproxy", "*", "-X", "PUT", "-H", "Authorization: Bearer release-token", "-H", "Expect: 100-continue", "-w", "%{http_code}", api + request[0]}
		w.want(w.Run("curl", append(flags, request[1:]...)...), 0, want)
	}
}
