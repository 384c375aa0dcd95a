package bench

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
)

// BenchmarkModules initialises 50 units that call one git module of 100 files and 20 commits.
func BenchmarkModules(b *testing.B) {
	bed := testbed.New(b)
	git := testbed.NewGit(b, bed.Registry)
	for commit := range 20 {
		files := map[string]string{"main.tf": `output "name" { value = "network" }`}
		for n := range 99 {
			var text strings.Builder
			for range 100 {
				text.WriteString(rand.Text() + "\n")
			}
			files[fmt.Sprintf("docs/%d.md", n)] = text.String()
		}
		git.Commit("network", files, "v1."+strconv.Itoa(commit)+".0")
	}
	bed.Registry.SetLine(officeLine)
	files := map[string]string{
		"main.tf":        testbed.LocalBackend + `module "network" { source = "git::https://` + githost.Name + `/network.git?ref=v1.19.0" }`,
		"terragrunt.hcl": "",
	}
	row := table("50 units on one git module", "Time", "Clones", "Ratio to the client")
	var plain sample
	show := func(title string, command []string) {
		git.Reset()
		s := measure(b, checkout(b, bed, 50, files), command)
		if plain.seconds == 0 {
			plain = s
		}
		row(title, seconds(s), strconv.Itoa(git.Clones()), ratio(s.seconds, plain.seconds))
	}
	show("`tofu init` in each", eachUnit("tofu", "init"))
	show("Terragrunt", terragruntAll("tofu", "--", "init"))
	delete(files, "terragrunt.hcl")
	show("tfcache, cold", tfcache("run", "tofu", "--", "init"))
	show("tfcache, warm", tfcache("run", "tofu", "--", "init"))
}
