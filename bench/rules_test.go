package bench

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// BenchmarkRules compares warm commands in one unit and in fifty, with and without a server's rules, the
// machine's own, a waiting time, the check of signers, locked modules and the report of uses.
func BenchmarkRules(b *testing.B) {
	const units, rounds = 50, 5
	bed := testbed.New(b)
	testbed.Must(b, bed.Registry.PublishModule("acme/net/aws", "1.0.0", map[string]string{"main.tf": `output "it" { value = 1 }`}))
	rules := []string{"--allow-provider=acme/*", "--allow-module=acme/*/*", "--min-release-age=7d"}
	for n := range 20 {
		rules = append(rules, fmt.Sprintf("--deny-provider=acme/widget 0.%d.0", n), fmt.Sprintf("--deny-module=acme/net/aws 0.%d.0", n))
	}
	allOn := slices.Concat(rules, []string{"--server=" + bed.Serve(rules...).URL, "--signer-change=error"})
	unit := testbed.Requires("acme/widget ~> 1.0") + testbed.LocalBackend + `resource "widget_thing" "it" { name = "it" }` +
		"\nmodule \"net\" {\nsource = \"acme/net/aws\"\nversion = \"~> 1.0\"\n}\n"

	row := table("Client", "Warm work", "Units", "All off", "All on", "Ratio")
	for _, client := range []string{"tofu", "terraform"} {
		estate := func(name string, flags ...string) testbed.Shell {
			for n := range units {
				bed.Write(fmt.Sprintf("%s/%s/u%d/main.tf", client, name, n), unit)
			}
			shell := bed.In(client + "/" + name)
			measure(b, shell, tfcache("lock", client, flags...))
			measure(b, shell, tfcache("run", client, "--", "init"))
			return shell
		}
		off, on := estate("off"), estate("on", append(slices.Clone(allOn), "--modules")...)
		for _, work := range []struct {
			title, command string
			dir            string // one unit's, or empty for all
			args           []string
		}{
			{"`init`", "run", "u0", []string{"--", "init"}},
			{"`init`", "run", "", []string{"--", "init"}},
			{"`plan`", "run", "u0", []string{"--", "plan"}},
			{"`plan`", "run", "", []string{"--", "plan"}},
			{"`plan`, beneath `exec`", "exec", "", append([]string{"--"}, eachUnit(client, "plan")...)},
		} {
			// The two take turns, so that a change in the machine's load falls on both.
			var offTimes, onTimes []float64
			for range rounds {
				offTimes = append(offTimes, measure(b, off.In(work.dir), tfcache(work.command, client, work.args...)).seconds)
				onTimes = append(onTimes, measure(b, on.In(work.dir), tfcache(work.command, client, slices.Concat(allOn, work.args)...)).seconds)
			}
			slices.Sort(offTimes)
			slices.Sort(onTimes)
			without, with := sample{seconds: offTimes[rounds/2]}, sample{seconds: onTimes[rounds/2]}
			count := units
			if work.dir != "" {
				count = 1
			}
			row(client, work.title, strconv.Itoa(count), seconds(without), seconds(with), ratio(with.seconds, without.seconds))
		}
	}
}
