package bench

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// BenchmarkPool applies an uneven graph whose units only sleep, so that the
// time shows the order of work and not the processors.
func BenchmarkPool(b *testing.B) {
	const units = 50
	bed, random := testbed.New(b), rand.New(rand.NewPCG(1, 1))
	var description strings.Builder
	var total, criticalPath float64
	ends := make([]float64, units)
	for n := range units {
		sleep := []float64{1, 1, 1, 2, 2, 3, 8}[random.IntN(7)]
		var ours, theirs []string
		for range min(n, random.IntN(3)) {
			earlier := random.IntN(n)
			ends[n] = max(ends[n], ends[earlier])
			ours, theirs = append(ours, fmt.Sprintf(`"u%d"`, earlier)), append(theirs, fmt.Sprintf(`"../u%d"`, earlier))
		}
		ends[n] += sleep
		total, criticalPath = total+sleep, max(criticalPath, ends[n])
		fmt.Fprintf(&description, "unit \"u%d\" {\n  after = [%s]\n}\n", n, strings.Join(ours, ", "))
		unit := testbed.LocalBackend + fmt.Sprintf(`resource "terraform_data" "work" {
  triggers_replace = timestamp()
  provisioner "local-exec" { command = "sleep %g" }
}`, sleep)
		bed.Write(fmt.Sprintf("ours/u%d/main.tf", n), unit)
		bed.Write(fmt.Sprintf("theirs/u%d/main.tf", n), unit)
		bed.Write(fmt.Sprintf("theirs/u%d/terragrunt.hcl", n), "dependencies {\n  paths = ["+strings.Join(theirs, ", ")+"]\n}\n")
	}
	bed.Write("ours/tfcache.hcl", description.String())
	slots, _ := strconv.ParseFloat(parallelism, 64)
	bound := max(criticalPath, total/slots)

	row := table("Uneven graph of 50 units", "Time", "Ratio to the bound")
	show := func(title string, s sample) { row(title, seconds(s), ratio(s.seconds, bound)) }
	show(fmt.Sprintf("bound: the sleeps' critical path is %g s, and their sum %g s", criticalPath, total), sample{seconds: bound})
	measure(b, bed.In("ours"), tfcache("run", "tofu", "--", "init"))
	measure(b, bed.In("theirs"), terragruntAll("tofu", "--", "init"))
	apply := tfcache("run", "tofu", "--", "apply", "-auto-approve")
	show("tfcache, first run", measure(b, bed.In("ours"), apply))
	show("tfcache, with remembered durations", measure(b, bed.In("ours"), apply))
	show("Terragrunt", measure(b, bed.In("theirs"), terragruntAll("tofu", "--", "apply")))
}

// BenchmarkGraph finds and orders 5,000 units, each of which reads another's state.
func BenchmarkGraph(b *testing.B) {
	bed := testbed.New(b)
	for n := range 5000 {
		unit := awsUnit
		if n > 0 {
			unit += fmt.Sprintf("data \"terraform_remote_state\" \"before\" {\n  backend = \"local\"\n  config  = { path = \"../u%d/terraform.tfstate\" }\n}\n", n/2)
		}
		bed.Write(fmt.Sprintf("u%d/main.tf", n), unit)
	}
	s := median(func() sample { return measure(b, bed.Shell, []string{"tfcache", "graph"}) })
	table("Work", "Time", "Peak memory")("`tfcache graph` of 5,000 units", seconds(s), megabytes(s.residentMB))
}
