// Package run tests "tfcache run" and "tfcache graph" on real clients.
package run

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// These scripts rest on what a client prints or accepts, so each client runs them.
func TestOnEveryClient(t *testing.T) { testbed.Scripts(t, "testdata/every", testbed.Clients(t)...) }

func TestScripts(t *testing.T) { testbed.Scripts(t, "testdata/one") }

// thing is a unit with one resource that needs no provider. It runs the shell
// commands given when that is created and destroyed.
func thing(create, destroy string) string {
	return testbed.LocalBackend + fmt.Sprintf(`resource "terraform_data" "it" {
  provisioner "local-exec" {
    command = %q
  }
  provisioner "local-exec" {
    when    = destroy
    command = %q
  }
}
`, create, destroy)
}

func expect(t *testing.T, result testbed.Result, exit int, texts ...string) {
	t.Helper()
	if result.Exit != exit {
		t.Fatalf("want exit %d: %s", exit, result)
	}
	for _, text := range texts {
		if !strings.Contains(result.Output(), text) {
			t.Fatalf("want %q: %s", text, result)
		}
	}
}

// The steps are those of docs/review-and-apply.md.
func TestExampleGoesFromFirstPlanToDestroy(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	testbed.Must(t, os.CopyFS(bed.Dir, os.DirFS(filepath.Join(testbed.Checkout(t), "examples", "two-environments"))))
	manual := bed.Read(filepath.Join(testbed.Checkout(t), "docs", "review-and-apply.md"))
	step := func(line string, exit int, texts ...string) {
		t.Helper()
		for _, text := range append(texts, line) {
			if !strings.Contains(manual, text) {
				t.Errorf("the manual does not show %q", text)
			}
		}
		if !strings.HasSuffix(line, "plan") {
			line += " -auto-approve" // in place of the answer at a terminal
		}
		expect(t, bed.Run("tfcache", strings.Fields(line)[1:]...), exit, texts...)
	}
	const plan, apply = "tfcache run --out-dir plans -- plan", "tfcache run --out-dir plans -- apply"
	step(plan, 0, "envs/dev/app       waiting: envs/dev/network has no state yet", "envs/prod/network  +1 ~0 -0")
	step(apply, 1, "2 changed, 2 held back")
	step(plan, 0)
	step(apply, 0)
	bed.Write("vars/prod.tfvars", "size = 4\n")
	step(plan, 0, "envs/prod/app  +0 ~1 -0")
	step(apply, 0)
	if state := bed.Read("envs/prod/app/terraform.tfstate"); !strings.Contains(state, "server-in-prod") {
		t.Errorf("the app is not in its network:\n%s", state)
	}
	step("tfcache run -- destroy", 0)
	if left := bed.OK("tfcache", "run", "--", "state", "list"); left.Stdout != "" {
		t.Errorf("resources are left: %s", left)
	}
	if n := bed.Registry.Downloads("acme/widget", "1.3.0"); n != 1 {
		t.Errorf("the provider was downloaded %v times", n)
	}
}

func TestEveryDestroyKeepsTheReverseOrder(t *testing.T) {
	t.Parallel()
	for name, lines := range map[string][]string{
		"past a failure": {"APP_EXIT=1 tfcache run --queue-ignore-errors -- destroy -auto-approve; test $? = 1"},
		"apply -destroy": {"tfcache run -- apply -destroy -auto-approve"},
		"TF_CLI_ARGS":    {"TF_CLI_ARGS_apply='-destroy -auto-approve' tfcache run -- apply"},
		"--out-dir":      {"tfcache run --out-dir plans -- plan -destroy", "tfcache run --out-dir plans -- apply -auto-approve"},
		"plan files":     {"tfcache run -- plan -destroy -out=down", "tfcache run -- apply -auto-approve down"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t)
			// By name, net would go first; and the order must hold through a unit that is not chosen.
			bed.Write("tfcache.hcl", "unit \"z-app\" { after = [\"middle\"] }\nunit \"middle\" { after = [\"a-net\"] }\n")
			bed.Write("a-net/main.tf", thing("echo +net >> ../order", "echo -net >> ../order"))
			bed.Write("middle/main.tf", testbed.LocalBackend)
			bed.Write("z-app/main.tf", thing("echo +app >> ../order", "echo -app >> ../order; exit $${APP_EXIT:-0}"))
			shell := bed.With("TFCACHE_FILTER=!middle", "TFCACHE_PARALLELISM=1")
			for _, line := range append([]string{"tfcache run -- apply -auto-approve"}, lines...) {
				shell.OK("sh", "-c", line)
			}
			if got := strings.Fields(bed.Read("order")); strings.Join(got, " ") != "+net +app -app -net" {
				t.Errorf("the order was %v", got)
			}
		})
	}
}

func TestAChosenUnitRunsWithoutItsDependency(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("net/main.tf", testbed.LocalBackend+"output \"name\" {\n  value = \"net-1\"\n}\n")
	bed.Write("app/main.tf", testbed.LocalBackend+`data "terraform_remote_state" "net" {
  backend = "local"
  config  = { path = "../net/terraform.tfstate" }
}
output "net" {
  value = data.terraform_remote_state.net.outputs.name
}
`)
	bed.Write("other/main.tf", testbed.LocalBackend)
	bed.OK("tfcache", "run", "--filter", "net", "--", "apply", "-auto-approve")
	bed.Write("net/broken.tf", "nonsense {}\n") // so any run of net would fail

	expect(t, bed.Run("tfcache", "run", "--filter", "!net", "--out-dir", "plans", "--", "plan"), 0, "2 units in", "1 changed, 1 unchanged")
	expect(t, bed.Run("tfcache", "run", "--filter", "app", "--out-dir", "plans", "--", "apply"), 0, "Apply complete", `"net-1"`)
}

func TestDetailedExitCodeIsTheWorstWhicheverEndsLast(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	// The edges fix the order in which the units end.
	bed.Write("tfcache.hcl", "unit \"changed\" { after = [\"broken\", \"first\"] }\nunit \"last\" { after = [\"changed\"] }\n")
	bed.Write("broken/main.tf", testbed.LocalBackend+"variable \"needed\" {}\n")
	bed.Write("first/main.tf", testbed.LocalBackend)
	bed.Write("changed/main.tf", thing("true", "true"))
	bed.Write("last/main.tf", testbed.LocalBackend)
	for units, exit := range map[string]int{"{first,last}": 0, "{changed,last}": 2, "{first,changed}": 2, "{broken,changed,last}": 1} {
		expect(t, bed.Run("tfcache", "run", "--filter", units, "--queue-ignore-errors", "--", "plan", "-detailed-exitcode"), exit, "units in")
	}
}

func TestNoLineIsMixedOrCut(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	const units, length = 4, 200_000 // longer than a pipe's buffer, and than a scanner's
	for i := range units {
		bed.Write(fmt.Sprintf("u%d/main.tf", i), fmt.Sprintf("output \"long\" {\n  value = %q\n}\n", strings.Repeat(fmt.Sprint(i), length)))
	}
	result, whole := bed.OK("tfcache", "run", "--", "apply", "-auto-approve"), 0
	for line := range strings.Lines(result.Stdout) {
		if len(line) < 5 || line[:2] != "[u" || line[3] != ']' || strings.Contains(line, "\x1b") {
			t.Fatalf("a line is not marked, or is coloured in a pipe: %.100q", line)
		}
		if line[4:] == fmt.Sprintf(" long = %q\n", strings.Repeat(line[2:3], length)) {
			whole++
		}
	}
	if whole != units {
		t.Errorf("%d long lines arrived whole, want %d", whole, units)
	}

	documents := json.NewDecoder(strings.NewReader(bed.OK("tfcache", "run", "--", "output", "-json").Stdout))
	for i := range units {
		var outputs struct{ Long struct{ Value string } }
		if err := documents.Decode(&outputs); err != nil || outputs.Long.Value != strings.Repeat(fmt.Sprint(i), length) {
			t.Fatalf("document %d is not unit %[1]d's whole output: %v", i, err)
		}
	}
}

func TestInvisibleLoneUnit(t *testing.T) {
	t.Parallel()
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		bed.Write("main.tf", "variable  \"x\" {}\n\noutput \"x\" {\n  value = var.x\n}\n")
		for _, args := range [][]string{{"plan", "-detailed-exitcode", "-var", "x=a b"}, {"plan"}, {"fmt", "-check"}, {"plan", "-nonsense"}} {
			shell := bed.Typing("typed\n")
			want, got := shell.Run(client.Path, args...), shell.Run("tfcache", append([]string{"run", "--tf-path", client.Path, "--"}, args...)...)
			if got.Exit != want.Exit || got.Stdout != want.Stdout || got.Stderr != want.Stderr {
				t.Errorf("got %s\nwant %s", got, want)
			}
		}
	})
}

func TestApplyGetsTheVariablesThatAPlanDoesNotHold(t *testing.T) {
	t.Parallel()
	const encryption = `variable "secret" {}
terraform {
  encryption {
    key_provider "pbkdf2" "k" { passphrase = var.secret }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    plan { method = method.aes_gcm.m }
  }
}
`
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		if strings.HasPrefix(client.Name, "tofu-1.9.") {
			t.Skip("it takes no variable with a plan file")
		}
		configs := []string{`variable "secret" { ephemeral = true }`}
		if client.OpenTofu {
			configs = append(configs, encryption)
		}
		for _, config := range configs {
			bed := testbed.New(t)
			shell := bed.With("TFCACHE_TF_PATH=" + client.Path)
			bed.Write("a/main.tf", thing("true", "true")+config)
			shell.OK("tfcache", "run", "--no-destroy", "--", "apply", "-auto-approve", "-input=false", "-var", "secret=a long enough passphrase")

			bed.Write("tfcache.hcl", `unit "a" { var_files = ["a.tfvars"] }`)
			bed.Write("a.tfvars", `secret = "a long enough passphrase"`)
			shell.OK("tfcache", "run", "--out-dir", "plans", "--", "plan", "-replace=terraform_data.it")
			expect(t, shell.Run("tfcache", "run", "--out-dir", "plans", "--", "apply", "-input=false"), 0, "1 added")
		}
	})
}
