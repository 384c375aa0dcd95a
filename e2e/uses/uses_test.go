// Package uses tests "tfcache uses", and the reports from which a server answers it.
package uses

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/uses"
)

const pet = "module \"pet\" {\nsource = \"acme/pet/null\"\nversion = \"~> 1.0\"\n}\n"

// ask returns each use in a line, with no registry's host.
func ask(t *testing.T, shell testbed.Shell, args ...string) (lines []string) {
	t.Helper()
	var answer uses.Answer
	testbed.Must(t, json.Unmarshal([]byte(shell.OK("tfcache", append([]string{"uses", "--json"}, args...)...).Stdout), &answer))
	for _, use := range answer.Uses {
		_, address, _ := strings.Cut(use.Address(), "/")
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(use.Caller, use.Repository, use.Unit, address, use.Version, use.Constraint)), " "))
	}
	slices.Sort(lines)
	return lines
}

func want(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the uses differ (-want +got):\n%s", diff)
	}
}

func TestUsesListsTheUnitsOfAnEstate(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("old/main.tf", testbed.LocalBackend+testbed.Requires("hashicorp/null 3.2.0"))
	bed.Write("new/main.tf", testbed.LocalBackend+testbed.Requires("hashicorp/null ~> 3.3"))
	bed.Write("pets/main.tf", testbed.LocalBackend+pet)
	want(t, ask(t, bed.Shell), "new hashicorp/null ~> 3.3", "old hashicorp/null 3.2.0", "pets acme/pet/null ~> 1.0")

	bed.OK("tfcache", "run", "--", "init")
	want(t, ask(t, bed.Shell, "hashicorp/null@< 3.3"), "old hashicorp/null 3.2.0", "pets hashicorp/null 3.2.4")
	want(t, ask(t, bed.Shell, "acme/pet/null"), "pets acme/pet/null 1.0.0")
	want(t, ask(t, bed.Shell, "--deny-provider", "hashicorp/null 3.3.0"), "new hashicorp/null 3.3.0")
	want(t, ask(t, bed.With("TFCACHE_DENY_PROVIDER=hashicorp/null 3.3.0"), "hashicorp/random"), "pets hashicorp/random 3.9.0")
	if table := bed.OK("tfcache", "uses", "hashicorp/random").Stdout; !strings.Contains(table, "pets") || !strings.Contains(table, "3.9.0") {
		t.Errorf("the table lacks the unit:\n%s", table)
	}

	bed.Write("old/.terraform.lock.hcl", "provider {")
	if result := bed.Run("tfcache", "uses"); result.Exit != 1 || !strings.Contains(result.Stderr, ".terraform.lock.hcl") {
		t.Errorf("a unit that cannot be read should be an error: %s", result)
	}
}

func TestAServerKnowsWhoUsesWhat(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	tokens := bed.Write("tokens", "token-of-the-operator admin # operator\ntoken-of-the-runners # ci\ntoken-of-the-laptops # laptops\n")
	server := bed.Serve("--token-file", tokens)
	machine := func(owner, config string) testbed.Shell {
		runner := bed.Runner()
		config += fmt.Sprintf("credentials %q { token = %q }\n", strings.TrimPrefix(server.URL, "https://"), "token-of-the-"+owner)
		return runner.With("TFCACHE_SERVER="+server.URL, "TF_CLI_CONFIG_FILE="+runner.Write("cli.tfrc", config))
	}
	ci := machine("runners", "").Repository("checkout")
	ci.OK("git", "remote", "add", "origin", "https://ci:SECRET@git.example.test/infra.git")
	for _, unit := range []string{"run", "exec", "shim", "silent"} {
		ci.Write("stacks/"+unit+"/main.tf", testbed.LocalBackend+testbed.Requires("hashicorp/null 3.2.0"))
	}
	// From here on every unit is warm, and nothing is downloaded.
	ci.OK("tfcache", "run", "--report-uses=false", "--", "init")
	operator := machine("operator", "")
	want(t, ask(t, operator))

	ci.OK("tfcache", "run", "--filter", "stacks/run", "--", "init")
	ci.In("stacks/exec").OK("tfcache", "exec", "--", "tofu", "init")
	ci.OK("tfcache", "shims", "install", ci.Path("../shims"))
	ci.In("stacks/shim").OK(ci.Path("../shims/tofu"), "init")
	laptop := machine("laptops", fmt.Sprintf("provider_installation {\nnetwork_mirror { url = %q }\n}\n", server.URL+"/v1/mirror/"))
	laptop.Write("main.tf", testbed.Requires("hashicorp/null 3.3.0"))
	laptop.OK("tofu", "init")

	const plain, inCI = "laptops hashicorp/null 3.3.0", "ci https://git.example.test/infra.git stacks/%s hashicorp/null 3.2.0"
	all := []string{fmt.Sprintf(inCI, "exec"), fmt.Sprintf(inCI, "run"), fmt.Sprintf(inCI, "shim"), plain}
	server.Until("the reports are in", func() bool { return len(ask(t, operator)) >= len(all) })
	want(t, ask(t, operator), all...)
	want(t, ask(t, operator, "--deny-provider", "hashicorp/null >= 3.3"), plain)
	want(t, ask(t, laptop), plain)

	if log := server.Stop().Output(); strings.Contains(log, "SECRET") {
		t.Errorf("the server was sent the repository's password:\n%s", log)
	}
	server = bed.Serve("--token-file", tokens, "--cache-dir", server.CacheDir)
	want(t, ask(t, machine("operator", "")), all...)
}
