package lock

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestWarmStartsAJobOnAServer(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	const token = "a-token-for-warming-the-server"
	server := bed.Serve("--token-file", bed.Write("tokens", token+"\n"))
	bed.Write("estate/main.tf", testbed.Requires("acme/gadget ~> 1.9.0")+testbed.LocalBackend)
	bed.Write("estate/"+lockFile, entry("registry.opentofu.org/acme/gone", "1.0.0"))
	stranger := bed.With("TFCACHE_SERVER=" + server.URL)
	if result := stranger.Run("tfcache", "warm", "estate"); result.Exit != 1 || !strings.Contains(result.Stderr, "token") {
		t.Error(result)
	}
	host := strings.TrimPrefix(server.URL, "https://")
	user := stranger.With("TF_CLI_CONFIG_FILE=" + bed.Write("cli.tfrc", `credentials "`+host+`" { token = "`+token+`" }`))

	result := user.OK("tfcache", "warm", "--platform", "darwin_arm64,windows_amd64", "estate")
	if strings.Count(result.Stdout, "acme/gadget  1.9.0") != 2 || !strings.Contains(result.Stderr, "acme/gone") || strings.Contains(result.Output(), token) {
		t.Error(result)
	}
	holds := func(cacheDir, address string) bool {
		return strings.Contains(bed.OK("tfcache", "ls", "--cache-dir", cacheDir).Stdout, address)
	}
	if !holds(server.CacheDir, "acme/gadget") || holds(bed.CacheDir, "acme/gadget") {
		t.Error("the packages are not in the server's cache alone")
	}
	if result := user.Run("tfcache", "warm", "acme/nothing"); result.Exit != 1 || !strings.Contains(result.Stderr, "acme/nothing") {
		t.Error(result)
	}

	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	bed.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".zip") {
			<-gate
		}
		next.ServeHTTP(w, r)
	})
	if result := user.OK("tfcache", "warm", "--no-wait", "hashicorp/time"); !strings.HasPrefix(result.Stdout, server.URL+"/api/v1/warm/") {
		t.Error(result)
	}
	open()
	server.Until("the job has gone on by itself", func() bool {
		return bed.Registry.DownloadsOf("hashicorp/time", "0.14.0", standin.ThisPlatform) == 1
	})
}

func TestAVersionThatIsKeptBackSaysWhy(t *testing.T) {
	t.Parallel()
	const rule = "acme/gadget >= 1.9.0"
	for _, locked := range []bool{false, true} {
		bed := testbed.New(t)
		server := bed.Serve("--deny-provider", rule)
		bed.OK("tfcache", "warm", "acme/gadget@1.0.0")
		if bed.Write("main.tf", testbed.Requires("acme/gadget 1.9.0")); locked {
			bed.Write(lockFile, entry("registry.opentofu.org/acme/gadget", "1.9.0"))
		}
		for flag, want := range map[string]string{"--server=" + server.URL: "deny " + rule, "--offline": "tfcache is offline"} {
			if result := bed.Run("tfcache", "run", flag, "--", "init"); result.Exit != 1 || !strings.Contains(result.Stderr, want) {
				t.Errorf("want %q: %s", want, result)
			}
		}
	}
}
