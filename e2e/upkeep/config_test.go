package upkeep

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestConfigWriteKeepsTheUsersRulesForARealClient(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		sh := bed.With("TFCACHE_TF_PATH=" + client.Path)
		own := fmt.Sprintf("# Mine.\r\nprovider_installation {\r\n  network_mirror {\r\n    url = \"https://%s/\"\r\n    include = [\"acme/*\"]\r\n  }\r\n"+
			"  direct { exclude = [\"acme/*\", \"hashicorp/null\"] }\r\n}\r\n", standin.MirrorHost)
		path := bed.Write(bed.Home+"/.terraformrc", own)
		says(t, sh.Run("tfcache", "config", "--write", "--server", bed.Serve("--cache-dir", bed.CacheDir).URL), 0, path+".backup")
		if got := bed.Read(path); bed.Read(path+".backup") != own || strings.Count(got, "provider_installation") != 1 || !strings.HasPrefix(got, "# Mine.") {
			t.Fatal(got)
		}

		bed.Write("a/main.tf", unit("acme/gadget", "hashicorp/time"))
		if result := bed.In("a").OK(client.Path, "init"); result.Stderr != "" {
			t.Error(result)
		}
		holds(t, sh, "time 0.14.0")
		bed.Write("b/main.tf", unit("hashicorp/null"))
		says(t, bed.In("b").Run(client.Path, "init"), 1, "hashicorp/null")
	})
}

func TestConfigWritesTheFileOfTheClientInUse(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write(bed.Home+"/.tofurc", "")
	says(t, bed.Run("tfcache", "config", "--write", "--server", "https://a.example.test", "--tf-path", "terraform"), 0, ".terraformrc")
	says(t, bed.Run("tfcache", "config", "--write", "--server", "https://b.example.test", "--tf-path", "tofu"), 0, ".tofurc")
	if !strings.Contains(bed.Read(bed.Home+"/.terraformrc"), "a.example.test") || !strings.Contains(bed.Read(bed.Home+"/.tofurc"), "b.example.test") {
		t.Error("a server went into the other client's file")
	}
}

func TestDoctorChecksTheServerAndItsCertificate(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.Serve("--token-file", bed.Write("tokens", "a-long-enough-secret\n")).URL
	says(t, bed.Run("tfcache", "doctor", "--server", server), 1, "is ready", "needs a token", "trusted")

	bed.Write(bed.Home+"/.tofurc", fmt.Sprintf("credentials %q { token = \"a-long-enough-secret\" }\n", strings.Trim(strings.TrimPrefix(server, "https://"), "/")))
	bed.OK("tfcache", "config", "--write", "--server", server)
	says(t, bed.Run("tfcache", "doctor"), 0, "is ready")
	says(t, bed.With("SSL_CERT_FILE=").Run("tfcache", "doctor"), 1, "not accepted", "trust store")
}
