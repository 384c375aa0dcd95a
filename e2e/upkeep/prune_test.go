package upkeep

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestNeverStuckPruneLoopsBesideTwentyUnits(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	for i := range 20 {
		version := []string{"1.0.0", "1.2.0", "1.3.0"}[i%3]
		bed.Write(fmt.Sprintf("u%02d/main.tf", i), unit("acme/widget "+version)+thing)
	}
	bed.OK("tfcache", "warm", "acme/widget@1.0.0", "hashicorp/time")
	run := bed.Start("tfcache", "run", "--parallelism", "20", "--", "apply", "-auto-approve")
	for running := true; running; {
		select {
		case <-run.Done():
			running = false
		default:
		}
		bed.OK("tfcache", "prune", "--max-size", "0")
	}
	if result := run.Wait(); result.Exit != 0 {
		t.Fatal(result)
	}
	holds(t, bed.Shell, "widget 1.0.0", "widget 1.2.0", "widget 1.3.0")
	bed.In("u07").OK("tofu", "plan", "-detailed-exitcode")
	bed.OK("tfcache", "verify")
}

func TestPruneLoopsBesideAServer(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.OK("tfcache", "config", "--write", "--server", bed.Serve("--cache-dir", bed.CacheDir).URL)
	for i := range 4 {
		dir := bed.In(fmt.Sprint("u", i))
		dir.Write("main.tf", unit("acme/gadget", "hashicorp/time", "hashicorp/null"))
		client := dir.Start("tofu", "init")
		client.Until("the client ends", func() bool {
			bed.OK("tfcache", "prune", "--max-size", "0")
			select {
			case <-client.Done():
				return true
			default:
				return false
			}
		})
		if result := client.Wait(); result.Exit != 0 {
			t.Fatal(result)
		}
	}
}

func TestPruneSparesATreeThatARunIsUsing(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	gate := bed.Path("gate")
	bed.Write("a/main.tf", unit("acme/widget 1.2.0")+fmt.Sprintf("resource \"widget_thing\" \"it\" {\n  name = \"it\"\n  hold = %q\n}\n", gate))
	// With copies, no link protects the tree.
	run := bed.Start("tfcache", "run", "--link", "copy", "--", "apply", "-auto-approve", "-no-color")
	run.Until("the apply has begun", func() bool { return strings.Contains(run.Output(), "Creating...") })
	says(t, bed.Run("tfcache", "prune", "--max-size", "0"), 0, "in use")
	holds(t, bed.Shell, "widget 1.2.0")

	testbed.Must(t, os.WriteFile(gate, nil, 0o644))
	says(t, run.Wait(), 0, "Apply complete")
	bed.OK("tfcache", "prune", "--max-size", "0")
	holds(t, bed.Shell)
}
