package bench

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// BenchmarkShims times commands that an installed shim only passes on, in an
// initialised unit and with a config file. Runs with and without it take turns.
func BenchmarkShims(b *testing.B) {
	const runs = 41
	bed, tofu := testbed.New(b), testbed.Tool(b, tools.OpenTofu)
	bed.Write("unit/main.tf", testbed.Requires("acme/widget 1.2.0"))
	bed.Write(bed.Home+"/.config/tfcache/config.hcl", "log_level = \"warn\"\n")
	bed.OK("tfcache", "shims", "install", "shims")
	unit, shim := bed.In("unit"), bed.Path("shims/tofu")
	unit.OK(shim, "init")
	timed := func(program, args string) float64 {
		command := unit.Command(program, strings.Fields(args)...)
		command.Stderr = os.Stderr
		start := time.Now()
		testbed.Must(b, command.Run())
		return time.Since(start).Seconds() * 1000
	}
	row := table("Command", "Client alone", "Through the shim", "More", "Ratio")
	for _, args := range []string{"version", "fmt", "output", "workspace show", "providers"} {
		var alone, through []float64
		for range runs {
			alone, through = append(alone, timed(tofu, args)), append(through, timed(shim, args))
		}
		slices.Sort(alone)
		slices.Sort(through)
		plain, shimmed := alone[runs/2], through[runs/2]
		row("`tofu "+args+"`", fmt.Sprintf("%.0f ms", plain), fmt.Sprintf("%.0f ms", shimmed), fmt.Sprintf("%.0f ms", shimmed-plain), ratio(shimmed, plain))
	}
}
