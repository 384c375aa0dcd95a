//go:build unix

package exec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

const netModule = "git::https://git.example.test/net.git?ref=v1"

// writeRealUnits writes an estate in which nothing that a unit needs is in its own folder.
// The source has an empty backend, as is usual, and so looks like a unit itself.
func writeRealUnits(s testbed.Shell) {
	s.Write("live/terragrunt.hcl", `generate "versions" {
  path      = "versions.tf"
  if_exists = "overwrite"
  contents  = <<EOF
`+testbed.Requires("acme/widget ~> 1.2.0")+"\nEOF\n}\n")
	const start = "include \"root\" { path = find_in_parent_folders() }\nterraform { source = \"../../../stacks//app\" }\n"
	s.Write("stacks/app/main.tf", testbed.LocalBackend+`module "net" { source = "`+netModule+`" }`+"\n")
	s.Write("live/prod/app/terragrunt.hcl", start)
	s.Write("live/test/app/terragrunt.hcl", start+`dependency "prod" {
  config_path  = "../../prod/app"
  mock_outputs = { name = "mock" }
}
inputs = { name = dependency.prod.outputs.name }
`)
}

func TestABundleHasWhatTerragruntsUnitsNeed(t *testing.T) {
	t.Parallel()
	bed := newTerragruntBed(t)
	testbed.NewGit(t, bed.Registry).Commit("net", map[string]string{"main.tf": testbed.Requires("acme/gadget ~> 1.0")}, "v1")
	estate := bed.In("estate")
	writeRealUnits(estate)
	files := estate.OK("find", ".").Stdout
	used := estate.OK("tfcache", "uses", "--filter", "live/test/app").Stdout
	if strings.Count(used, "live/test/app") != 2 || !strings.Contains(used, "acme/widget") || !strings.Contains(used, "net.git") || strings.Contains(used, "stacks") {
		t.Errorf("want the generated provider and the source's module:\n%s", used)
	}
	wantOutput(t, estate.Run("tfcache", "export", bed.Path("bundle.tar")), 0, "2 packages and 1 module")
	if after := estate.OK("find", ".").Stdout; after != files {
		t.Errorf("they left:\n%s", after)
	}

	wantOutput(t, estate.Run("tfcache", "lock", "--filter", "live/test/app..."), 0, "2 lock files written, 0 unchanged")
	plain := bed.In("plain")
	writeRealUnits(plain)
	plain.In("live/prod/app").OK("terragrunt", "run", "--", "init")
	plain.In("live/prod/app").OK("terragrunt", "run", "--", "providers", "lock")
	if got, want := estate.Read("live/test/app/"+lockFile), plain.Read("live/prod/app/"+lockFile); got != want || estate.Exists("stacks/app/"+lockFile) {
		t.Errorf("got the lock file\n%s\nwant it for the units alone, as\n%s", got, want)
	}

	testbed.Must(t, os.RemoveAll(bed.CacheDir))
	bed.Registry.Reset()
	estate.OK("tfcache", "import", bed.Path("bundle.tar"))
	estate.In("live/prod/app").OK("tfcache", "exec", "--offline", "--", "terragrunt", "run", "--", "init")
	if requests := bed.Registry.Requests(); len(requests) > 0 {
		t.Errorf("offline, it asked for %+v", requests)
	}
	wantOutput(t, estate.Run("tfcache", "doctor"), 0, "2 provider links in 2 units")
	testbed.Must(t, os.RemoveAll(bed.CacheDir))
	wantOutput(t, estate.Run("tfcache", "doctor"), 1, "leads nowhere in 1 unit: live/prod/app")
}

func TestAnExportThatIsNotWholeFails(t *testing.T) {
	t.Parallel()
	bed := newTerragruntBed(t)
	testbed.NewGit(t, bed.Registry).Commit("net", map[string]string{"main.tf": testbed.Requires("acme/gadget ~> 1.0")}, "v1")
	bed.Write("estate/net/terragrunt.hcl", `terraform { source = "`+netModule+`" }`)
	bed.Write("estate/terragrunt.stack.hcl", "unit \"app\" {\n  source = \"../catalog/app\"\n  path = \"app\"\n}\n")
	bed.Write("catalog/app/main.tf", "")
	bed.Write("catalog/app/terragrunt.hcl", `dependency "net" { config_path = "../../net" }
generate "provider" {
  path      = "provider.tf"
  if_exists = "overwrite"
  contents  = "provider \"widget\" { name = \"${dependency.net.outputs.name}\" }"
}
`)
	estate := bed.In("estate")
	failed := estate.Run("tfcache", "export", "bundle.tar")
	wantOutput(t, failed, 1, "net: its source, "+netModule)
	wantOutput(t, failed, 1, ".terragrunt-stack/app: what provider.tf needs")
	if estate.Exists("bundle.tar") || strings.Count(failed.Stderr, netModule) != 1 {
		t.Errorf("want no bundle, and each lack once: %s", failed)
	}
	wantOutput(t, estate.Run("tfcache", "export", "--allow-incomplete", "--filter", "net", "bundle.tar"), 0, "Exported 1 package")

	net := estate.In("net").With("TG_DOWNLOAD_DIR=" + bed.Path("shared"))
	net.OK("tfcache", "exec", "--", "terragrunt", "run", "--", "init")
	wantOutput(t, net.Run("tfcache", "doctor"), 0, "1 provider link in 1 unit")
	wantOutput(t, net.Run("tfcache", "uses", "--offline"), 0, "git.example.test/net.git")
	without := onPath(estate.In("net"), filepath.Dir(testbed.Tfcache(t)), filepath.Dir(testbed.Tool(t, tools.OpenTofu)))
	wantOutput(t, without.Run("tfcache", "warm"), 0, "acme/gadget")
	wantOutput(t, without.Run("tfcache", "export", "bundle.tar"), 1, "terragrunt is not on PATH")
	wantOutput(t, without.Run("tfcache", "lock"), 1, "terragrunt is not on PATH")

	bed.Write("plain/main.tf", testbed.Requires("acme/gadget", "acme/widget"))
	local := bed.In("plain").With("TF_CLI_CONFIG_FILE=" + bed.Write("local.tfrc", `provider_installation {
  filesystem_mirror {
    path    = "/nowhere"
    include = ["acme/widget"]
  }
  direct { exclude = ["acme/widget"] }
}`))
	wantOutput(t, local.Run("tfcache", "export", "bundle.tar"), 1, "acme/widget: the CLI config takes it from no registry")
}
