//go:build unix

package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestAFilePastALimitIsRefusedByName(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("#", 5<<20)
	const size, depth = "is larger than the limit of", "nests deeper than the limit of 1,000 levels"
	deep := "a = " + strings.Repeat("[", 300_000)
	bed := testbed.New(t)
	for i, c := range []struct{ file, text, command, want string }{
		{"/dev/zero", "", "version --config /dev/zero", size},
		{"/dev/zero", "", "serve --token-file /dev/zero", size},
		{"/dev/zero", "", "serve --origin-config /dev/zero", size},
		{"/dev/zero", "", "serve --tls-cert /dev/zero --tls-key /dev/zero", size},
		{"/dev/zero", "", "ls --storage s3://acme --s3-endpoint 127.0.0.1:1 --s3-ca-file /dev/zero", size},
		{"config.hcl", deep, "version --config config.hcl", depth},
		{"origins.tfrc", deep, "serve --origin-config origins.tfrc", depth},
		{"tfcache.hcl", huge, "graph", size},
		{"tfcache.hcl", deep, "graph", depth},
		{"tfcache.hcl", `exclude = ["` + strings.Repeat("{a,b}", 30) + `"]`, "graph", "limit of 1,024 patterns"},
		{".terraform.lock.hcl", huge, "run -- init", size},
		{".terraform.lock.hcl", deep, "run -- plan", depth},
		{".terraform.lock.hcl", huge, "lock", size},
		{".terraform.lock.hcl", huge, "warm .terraform.lock.hcl", size},
		{".opentofu-version", huge, "run -- init", size},
		{"plans/tfcache-plans.json", strings.Repeat("[", 300_000), "run --out-dir plans -- apply", "exceeded max depth"},
	} {
		unit := bed.In(fmt.Sprint(i)).With("TFCACHE_TF_PATH=")
		unit.Write("main.tf", testbed.LocalBackend)
		if c.file != "/dev/zero" {
			unit.Write(c.file, c.text)
		}
		result := unit.Run("tfcache", strings.Fields(c.command)...)
		if result.Exit != 1 || !strings.Contains(result.Stderr, c.file) || !strings.Contains(result.Stderr, c.want) {
			t.Errorf("%.2000s", result)
		}
	}
}

func TestAConfigurationPastALimitIsLeftToTheClient(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("main.tf", testbed.LocalBackend+testbed.Requires("acme/gadget 1.0.0"))
	bed.Write("deep.tf", "locals {\n  a = "+strings.Repeat("(", 1500)+"1"+strings.Repeat(")", 1500)+"\n}\n"+`resource "null_resource" "a" {}`)
	bed.OK("tfcache", "run", "--", "init")
	if lock := bed.Read(".terraform.lock.hcl"); !strings.Contains(lock, "acme/gadget") || !strings.Contains(lock, "hashicorp/null") {
		t.Errorf("the lock file is:\n%s", lock)
	}
}
