package bench

import (
	"fmt"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// BenchmarkClients shows that the older releases of Terraform get the fast init
// too. It fails if a lock file is not the one that the client writes alone.
func BenchmarkClients(b *testing.B) {
	const units = 50
	bed := awsBed(b)
	var clients []testbed.Client
	locks := map[testbed.Client]string{}
	for _, tool := range []tools.Tool{tools.Terraform, tools.OldTerraform, tools.OldestTerraform} {
		client := testbed.PinnedClient(b, tool)
		clients, locks[client] = append(clients, client), lockBy(b, bed, awsUnit, client.Path, "init")
	}
	bed.Registry.SetLine(officeLine)
	run := func(client testbed.Client) sample {
		s := measure(b, checkout(b, bed, units, map[string]string{"main.tf": awsUnit}), tfcache("run", client.Path, "--", "init"))
		for n := range units {
			if lock := bed.Read(fmt.Sprintf("estate/u%d/%s", n, lockFile)); lock != locks[client] {
				b.Fatalf("%s alone writes\n%s\nand tfcache wrote\n%s", client.Name, locks[client], lock)
			}
		}
		return s
	}

	row := table("50 units, no lock files, warm", "Time", "Ratio to "+clients[0].Name)
	var base sample
	for i, client := range clients {
		run(client) // fills the cache, and brings the client into memory
		warm := median(func() sample { return run(client) })
		if i == 0 {
			base = warm
		}
		row(client.Name, seconds(warm), ratio(warm.seconds, base.seconds))
	}
}
