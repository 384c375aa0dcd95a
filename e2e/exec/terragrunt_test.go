//go:build unix

package exec

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

const notInUse = "the cache was not in use"

func newTerragruntBed(t *testing.T) *testbed.Bed {
	t.Helper()
	testbed.Tool(t, tools.Terragrunt)
	bed := testbed.New(t)
	bed.Shell = bed.With("TG_NON_INTERACTIVE=true", "TG_NO_COLOR=true")
	return bed
}

// writeEstate writes net, which has no source, and app, which has one and
// takes net's output. State is kept outside Terragrunt's working folders.
func writeEstate(s testbed.Shell) {
	const thing = `
variable "name" { default = "net" }
resource "widget_thing" "a" { name = var.name }
output "name" { value = widget_thing.a.name }
`
	s.Write("root.hcl", `remote_state {
  backend  = "local"
  config   = { path = "${get_terragrunt_dir()}/state.tfstate" }
  generate = { path = "backend.tf", if_exists = "overwrite" }
}
`)
	const include = "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }\n"
	s.Write("modules/thing/main.tf", testbed.Requires("acme/widget ~> 1.2.0")+thing)
	s.Write("net/main.tf", testbed.Requires("acme/widget ~> 1.2.0")+thing)
	s.Write("net/terragrunt.hcl", include)
	s.Write("app/terragrunt.hcl", include+`terraform { source = "../modules//thing" }
dependency "net" {
  config_path                             = "../net"
  mock_outputs                            = { name = "mock" }
  mock_outputs_allowed_terraform_commands = ["init"]
}
inputs = { name = "app-on-${dependency.net.outputs.name}" }
`)
}

func TestOnceAndInvisibleBeneathTerragrunt(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := newTerragruntBed(t)
		plain, cached := bed.In("plain"), bed.In("cached")
		writeEstate(plain)
		writeEstate(cached)
		terragrunt := func(args ...string) testbed.Result {
			result := cached.OK("tfcache", append([]string{"exec", "--log-level=debug", "--tf-path", client.Path, "--", "terragrunt"}, args...)...)
			if strings.Contains(result.Stderr, notInUse) {
				t.Error(result)
			}
			return result
		}

		// No init is asked for: Terragrunt runs its own.
		if result := terragrunt("run", "--all", "--", "apply"); !strings.Contains(result.Output(), "fast init") || strings.Contains(result.Output(), "ordinary init") {
			t.Errorf("want only fast inits: %s", result)
		}
		wantDownloads(t, bed, "acme/widget", "1.2.0", 1)
		wantLinks(t, bed, "cached", 2)
		if linked, other := installed(t, bed, bed.Home); linked+other > 0 {
			t.Error("Terragrunt's plugin cache holds a second copy")
		}
		if got := terragrunt("output", "--working-dir", "app", "-raw", "name").Stdout; got != "app-on-net" {
			t.Errorf("app's output is %q", got)
		}

		// Terragrunt sees provider folders, and so runs no init for dangling links.
		testbed.Must(t, os.RemoveAll(bed.CacheDir))
		terragrunt("run", "--all", "--", "plan", "-detailed-exitcode")
		wantDownloads(t, bed, "acme/widget", "1.2.0", 2)
		wantLinks(t, bed, "cached", 2)

		plain.OK("terragrunt", "run", "--all", "--tf-path", client.Path, "--", "init")
		for _, unit := range []string{"net", "app"} {
			if got, want := cached.Read(filepath.Join(unit, lockFile)), plain.Read(filepath.Join(unit, lockFile)); got != want {
				t.Errorf("%s has the lock file\n%s\nwant\n%s", unit, got, want)
			}
		}
	})
}

func TestEachWayOfNamingTerragruntsClient(t *testing.T) {
	t.Parallel()
	terraform := testbed.Tool(t, tools.Terraform)
	binary := fmt.Sprintf("terraform_binary = %q\n", terraform)
	for name, c := range map[string]struct {
		config   string
		env      []string
		args     []string
		bypassed bool
	}{
		"flag":               {args: []string{"--", "terragrunt", "run", "--tf-path", terraform, "--", "init"}},
		"joined flag":        {args: []string{"--", "terragrunt", "run", "--tf-path=" + terraform, "--", "init"}},
		"variable":           {env: []string{"TG_TF_PATH=" + terraform}, args: []string{"--", "sh", "-c", "terragrunt init"}},
		"name in the config": {config: `terraform_binary = "terraform"`, args: []string{"--", "terragrunt", "init"}},
		"path in the config": {config: binary, args: []string{"--", "terragrunt", "plan"}, bypassed: true},
		"its remedy":         {config: binary, args: []string{"--tf-path", terraform, "--", "terragrunt", "init"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := newTerragruntBed(t)
			bed.Write("main.tf", testbed.Requires("acme/widget 1.2.0"))
			bed.Write("terragrunt.hcl", c.config)
			result := bed.With(c.env...).OK("tfcache", append([]string{"exec"}, c.args...)...)
			linked, _ := installed(t, bed, ".")
			if told := strings.Contains(result.Stderr, notInUse) && strings.Contains(result.Stderr, "--tf-path"); told != c.bypassed || (linked == 0) != c.bypassed {
				t.Errorf("%d links after %s", linked, result)
			}
			if lock := bed.Read(lockFile); !strings.Contains(lock, `"terraform init"`) {
				t.Errorf("another client ran:\n%s", lock)
			}
		})
	}
}

func TestExecStepsAsideForTerragruntsCacheServer(t *testing.T) {
	t.Parallel()
	bed := newTerragruntBed(t)
	bed.Write("main.tf", testbed.Requires("acme/gadget 1.0.0"))
	bed.Write("terragrunt.hcl", "")
	bed.OK("tfcache", "exec", "--", "terragrunt", "init")
	testbed.Must(t, os.Remove(bed.Path(lockFile)))
	result := bed.OK("tfcache", "exec", "--", "terragrunt", "run", "--provider-cache", "--", "init")
	if !strings.Contains(result.Stderr, notInUse) || !strings.Contains(result.Stderr, "--provider-cache") {
		t.Error(result)
	}
	if linked, other := installed(t, bed, "."); linked != 0 || other != 1 {
		t.Errorf("%d providers are tfcache's and %d Terragrunt's", linked, other)
	}
}

func TestRunInATerragruntEstatePrintsTheExecLine(t *testing.T) {
	t.Parallel()
	bed := newTerragruntBed(t)
	writeEstate(bed.Shell)
	if result := bed.Run("tfcache", "run", "--", "plan"); !strings.Contains(result.Stderr, "tfcache exec -- terragrunt run --all") {
		t.Error(result)
	}
}
