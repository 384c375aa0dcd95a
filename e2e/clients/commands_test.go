package clients

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// withFakeClients has a unit for Terraform 1.5.7 and one for OpenTofu 1.9, whose releases are scripts.
func withFakeClients(t *testing.T) (*testbed.Bed, testbed.Shell) {
	t.Parallel()
	bed := testbed.New(t)
	for _, release := range [][2]string{{"terraform", "1.5.7"}, {"terraform", "1.14.9"}, {"tofu", "1.9.1"}, {"tofu", "1.11.5"}} {
		testbed.Must(t, bed.Registry.PublishClient(testbed.FakeClient(release[0], release[1])))
	}
	bed.Write("a/main.tf", testbed.LocalBackend)
	bed.Write("a/.terraform-version", "1.5.7\n")
	bed.Write("b/main.tofu", testbed.LocalBackend+requiring("~> 1.9.0"))
	return bed, bed.WithNoClient().With("TFCACHE_INSTALL_CLIENT=true")
}

func TestEachAndExecGiveAUnitItsClient(t *testing.T) {
	bed, user := withFakeClients(t)
	says(t, user.OK("tfcache", "doctor"), "would install Terraform 1.5.7, for 1 unit, such as a", `would install the newest OpenTofu that is "~> 1.9.0"`)
	askedNothing(t, bed)

	says(t, user.OK("tfcache", "exec", "--", "sh", "-c", "terraform -chdir=a version && cd b && tofu version"), "Terraform v1.5.7", "OpenTofu v1.9.1")
	bed.Registry.Reset()
	says(t, user.OK("tfcache", "each", "--", "sh", "-c", "terraform version 2>/dev/null || tofu version"), "Terraform v1.5.7", "OpenTofu v1.9.1")
	says(t, user.OK("tfcache", "doctor"), "Terraform 1.5.7 at "+bed.CacheDir)
	askedNothing(t, bed)

	// Terragrunt would take a tofu if it saw one.
	if result := user.In("a").Run("tfcache", "exec", "--", "sh", "-c", "command -v tofu"); result.Exit == 0 {
		t.Errorf("a unit for Terraform has a tofu: %s", result)
	}
	says(t, user.Run("tfcache", "exec", "--", "tofu", "-chdir=a", "init"), ".terraform-version is for Terraform, so OpenTofu is not installed for it")
}

func TestTerragruntGetsTheClientThatItsEstatePins(t *testing.T) {
	terragrunt := testbed.Tool(t, tools.Terragrunt)
	bed, user := withFakeClients(t)
	bed.Write("live/.terraform-version", "1.14.9\n")
	bed.Write("live/old/.terraform-version", "1.5.7\n")
	for _, unit := range []string{"live/new", "live/old"} {
		bed.Write(unit+"/main.tf", testbed.LocalBackend)
		bed.Write(unit+"/terragrunt.hcl", "")
	}
	user = firstOnPath(user, filepath.Dir(terragrunt)).In("live").With("TG_NON_INTERACTIVE=true", "TG_NO_COLOR=true")
	says(t, user.OK("tfcache", "exec", "--", "terragrunt", "run", "--all", "--", "fmt"), "Terraform v1.5.7", "Terraform v1.14.9")
	says(t, user.OK("tfcache", "export", bed.Path("bundle.tar")), "2 clients")
	if listed := user.OK("tfcache", "ls").Stdout; strings.Contains(listed, "opentofu") {
		t.Errorf("an estate for Terraform got OpenTofu:\n%s", listed)
	}
}

func TestAHookFindsItsUnitsClient(t *testing.T) {
	bed, user := withFakeClients(t)
	bed.Write("tfcache.hcl", `unit "a" {
  before_hook "check" { execute = ["terraform", "from-the-hook"] }
}`)
	says(t, user.OK("tfcache", "run", "--", "fmt"), standin.ThisPlatform+" from-the-hook")
}

func TestLastingShimsInstallTheClientAndOutliveTheCache(t *testing.T) {
	bed, user := withFakeClients(t)
	shims := filepath.Join(testbed.TempDir(t), "shims")
	user.OK("tfcache", "shims", "install", shims)
	user = firstOnPath(user, shims)
	const both = "terraform -chdir=a version && cd b && tofu version"
	says(t, user.With("TFCACHE_INSTALL_CLIENT=").Run("sh", "-c", both), "TFCACHE_INSTALL_CLIENT=true")
	says(t, user.OK("sh", "-c", both), "Terraform v1.5.7", "OpenTofu v1.9.1")
	bed.Registry.Reset()
	says(t, user.OK("sh", "-c", both), "Terraform v1.5.7", "OpenTofu v1.9.1")
	says(t, user.OK("tfcache", "run", "--", "fmt"), "Using OpenTofu 1.9.1 in 1 unit, Terraform 1.5.7 in 1 unit")
	askedNothing(t, bed)

	testbed.Must(t, os.RemoveAll(bed.CacheDir))
	says(t, user.OK("sh", "-c", both), "Terraform v1.5.7", "OpenTofu v1.9.1")
}

func firstOnPath(user testbed.Shell, dir string) testbed.Shell {
	return user.With("PATH=" + dir + ":" + strings.TrimSpace(user.OK("sh", "-c", "echo $PATH").Stdout))
}

func TestAClientOnPathThatWillDoIsKept(t *testing.T) {
	bed, user := withFakeClients(t)
	bin := testbed.TempDir(t)
	testbed.WriteProgram(t, bin+"/terraform", "#!/bin/sh\necho Terraform v1.7.0\n")
	user = firstOnPath(user, bin)
	bed.Write("c/main.tf", testbed.LocalBackend+requiring(">= 1.6"))
	says(t, user.OK("tfcache", "run", "--filter", "c", "--", "fmt"), "Using Terraform 1.7.0")
	says(t, user.In("a").OK("tfcache", "run", "--tf-path", bin+"/terraform", "--", "fmt"), "v1.7.0")
	askedNothing(t, bed)
	says(t, user.OK("tfcache", "run", "--filter", "a", "--", "fmt"), "Using Terraform 1.5.7")
}

func TestABareNameChoosesTheProductAndTheUnitItsVersion(t *testing.T) {
	bed, user := withFakeClients(t)
	bed.Write("c/main.tf", testbed.LocalBackend+requiring(">= 1.6"))
	user = user.In("c")
	says(t, user.OK("tfcache", "run", "--", "fmt"), "OpenTofu v1.11.5")
	says(t, user.OK("tfcache", "run", "--tf-path", "terraform", "--", "fmt"), "Terraform v1.14.9")
	says(t, user.OK("tfcache", "exec", "--tf-path", "terraform", "--", "sh", "-c", "$TG_TF_PATH version"), "Terraform v1.14.9")
}

func TestPruneSparesTheClientThatAShimHasBecome(t *testing.T) {
	bed, user := withFakeClients(t)
	release := testbed.FakeClient("terraform", "1.5.7")
	release.Programs[standin.ThisPlatform] = []byte("#!/bin/sh\ntfcache prune --max-size 0\n")
	testbed.Must(t, bed.Registry.PublishClient(release))
	says(t, user.In("a").OK("tfcache", "exec", "--", "terraform", "fmt"), "1 client (", "in use")
	says(t, user.OK("tfcache", "prune", "--max-size", "0"), "Terraform 1.5.7", "Removed 0 packages and 1 client")
}

func TestClientsAreListedExportedVerifiedAndPrunedByName(t *testing.T) {
	bed, user := withFakeClients(t)
	says(t, user.OK("tfcache", "warm", "--json"), `"client": "opentofu"`, `"version": "1.9.1"`)
	says(t, user.OK("tfcache", "export", "bundle.tar", "--platform", testbed.OtherClientPlatform), "2 clients")

	inside := user.With("TFCACHE_CACHE_DIR="+testbed.TempDir(t), "TFCACHE_OFFLINE=true")
	inside.OK("tfcache", "import", "bundle.tar")
	says(t, inside.OK("tfcache", "ls", "client"), "terraform (client)", testbed.OtherClientPlatform, "2 clients")
	says(t, inside.Run("tfcache", "run", "--", "fmt"), "not in the cache")

	program := user.In("a").OK("tfcache", "each", "--", "sh", "-c", "command -v terraform").Stdout
	_, program, _ = strings.Cut(program, bed.CacheDir)
	program = bed.CacheDir + strings.TrimSpace(program)
	testbed.Must(t, os.Chmod(program, 0o755))
	testbed.WriteProgram(t, program, "damaged")
	if result := user.Run("tfcache", "verify"); result.Exit != 1 || !strings.Contains(result.Stdout, "Terraform 1.5.7") {
		t.Error(result)
	}
	says(t, user.OK("tfcache", "verify", "--repair"), "4 clients", "1 of 1 fault repaired")

	says(t, user.OK("tfcache", "prune", "terraform@1.5.7"), "2 clients")
	if listed := user.OK("tfcache", "ls").Stdout; strings.Contains(listed, "terraform") || !strings.Contains(listed, "opentofu") {
		t.Errorf("left:\n%s", listed)
	}
}
