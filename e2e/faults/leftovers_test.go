//go:build linux

package faults

import (
	"os"
	"slices"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// A random kill seldom meets the moments at which these are left, so they are planted.
func TestAUnitInWorkingOrderLosesItsLeftovers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, onDisk(t), nil)
	w.OK("tfcache", "run", "--", "init")
	const data, widget = "estate/a/.terraform/", "estate/a/.terraform/providers/registry.opentofu.org/acme/widget/"
	for _, args := range [][]string{{"run", "--", "plan"}, {"run", "--", "init"}, {"exec", "--", "tofu", "-chdir=estate/a", "plan"}} {
		for _, path := range []string{
			"estate/a/." + lockFile + ".tfcache-X", data + ".terraform.tfstate.tfcache-X", data + ".environment.tfcache-X",
			data + "modules/.modules.json.tfcache-X", widget + "1.2.0/.tfcache-outgoing/program", widget + "1.0.0/.tfcache-incoming/program",
		} {
			w.Write(path, "")
		}
		testbed.Must(t, os.Symlink(w.Path("plain"), w.Path(widget+"1.2.0/.tfcache-incoming")))
		w.ageLeftovers()
		live := w.Write("estate/a/."+lockFile+".tfcache-Y", "")

		w.OK("tfcache", args...)
		if left := w.leftovers(); !slices.Equal(left, []string{live}) {
			t.Fatalf("after %q, want only what a live process may be writing, got %q", args, left)
		}
		if !w.Exists("plain/main.tf") {
			t.Fatalf("%q followed a link", args)
		}
	}
}
