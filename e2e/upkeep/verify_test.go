package upkeep

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestNeverStuckVerifyNamesDamageAndRepairsIt(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("a/main.tf", unit("acme/gadget 1.9.0", "hashicorp/time", "hashicorp/null 3.2.0", "hashicorp/random"))
	bed.OK("tfcache", "run", "--", "init")
	says(t, bed.Run("tfcache", "verify"), 0, "4 packages")

	tree, err := filepath.EvalSymlinks(bed.Path("a/.terraform/providers/registry.opentofu.org/acme/gadget/1.9.0/" + standin.ThisPlatform))
	testbed.Must(t, err)
	program := find(t, tree, "terraform-provider-gadget", "")
	sound := bed.Read(program)
	rot(t, program)
	bed.Registry.Reset()
	says(t, bed.Run("tfcache", "verify"), 1, "acme/gadget 1.9.0", "--repair")
	says(t, bed.Run("tfcache", "verify", "--repair", "--offline"), 0, "repaired")
	if bed.Read(program) != sound {
		t.Error("the tree was not rebuilt")
	}
	noRequests(t, bed)

	rot(t, find(t, bed.CacheDir, "/time/", ".zip"))
	testbed.Must(t, os.Remove(find(t, bed.CacheDir, "/null/3.2.0/", ".json")))
	says(t, bed.Run("tfcache", "verify", "--json"), 1, "hashicorp/time", "hashicorp/null", `"repaired": false`)
	bed.Registry.SetFault(standin.Down)
	says(t, bed.Run("tfcache", "verify", "--repair"), 1, "503")
	bed.Registry.SetFault(standin.Healthy)
	says(t, bed.Run("tfcache", "verify", "--repair"), 0, "repaired")
	says(t, bed.Run("tfcache", "verify"), 0, "4 packages")
	if n := bed.Registry.Downloads("hashicorp/random", "3.9.0") + bed.Registry.Downloads("hashicorp/null", "3.2.0"); n != 0 {
		t.Errorf("sound archives were downloaded %v times", n)
	}
}
