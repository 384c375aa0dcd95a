//go:build linux

package fastplan

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

const (
	thing = `resource "widget_thing" "a" { name = "a" }` + "\n"
	relic = `resource "widget_relic" "b" { name = "b" }` + "\n"

	// aliases reads each configuration's region, folder and environment into outputs.
	aliases = `provider "widget" { region = "north" }
provider "widget" {
  alias  = "south"
  region = "south"
}
provider "widget" {
  alias  = "later"
  region = "beyond ${data.widget_process.south.region}"
}
data "widget_process" "north" {}
data "widget_process" "south" { provider = widget.south }
data "widget_process" "later" { provider = widget.later }
output "processes" { value = [data.widget_process.north, data.widget_process.south, data.widget_process.later] }
`
)

// situation is a unit and the comparisons to make on it.
type situation struct {
	name, config string
	// openTofu and terraform are the first minor versions that can do this. 99 is none.
	openTofu, terraform int
	// everyClient runs it on the older pinned clients too.
	everyClient bool
	compare     func(*testing.T, *unit)
}

func TestInvisibleFastPlan(t *testing.T) {
	testbed.EachComparedClient(t, func(t *testing.T, client testbed.Client) {
		bed := newBed(t)
		thorough := os.Getenv("COMPARE_CLIENT") != "" || strings.HasSuffix(client.Name, tools.OpenTofu.Version) || strings.HasSuffix(client.Name, tools.Terraform.Version)
		for _, s := range slices.Concat(plans, failures, leftAlone) {
			if client.Since(s.openTofu, s.terraform) && (thorough || s.everyClient) {
				t.Run(s.name, func(t *testing.T) { s.compare(t, newUnit(t, bed, client, s.config)) })
			}
		}
	})
}

// plans succeed.
var plans = []situation{
	{name: "each alias has its own process", config: large + aliases + thing, everyClient: true, compare: func(t *testing.T, u *unit) {
		wantText(t, u.samePlan(fast), 2, `"north"`, `"beyond south"`, u.Dir)
		u.wantCount("configured", 3)
		u.wantCount("started by tfcache", u.count("started"))
	}},
	{name: "protocol 5 and a provider that must be asked for its schema", config: old + aliases + thing, everyClient: true, compare: func(_ *testing.T, u *unit) {
		u.samePlan(fast)
		u.same(fast, "validate")
	}},
	{name: "updates, replacements and no changes", config: large + thing + relic, compare: func(t *testing.T, u *unit) {
		u.change(large + `resource "widget_thing" "a" {
  name = "a"
  size = 2
}
resource "widget_relic" "b" { name = "c" }`)
		u.same(fast, "plan", "-json")
		u.same(fast, "plan", "-refresh-only")
		wantText(t, u.samePlan(fast), 2, "1 to add, 1 to change, 1 to destroy")
		wantText(t, u.same(fast, "plan", "-detailed-exitcode", "-no-color"), 0, "No changes")
		// By now the schema is stored, and one process does all the work.
		u.wantCount("asked for its schema", 0)
		u.wantCount("started", 1)
		u.same(fast, "show", "plan")
		u.wantCount("started", 0)
	}},
	{name: "a type that only the state has", config: large + thing + relic, everyClient: true, compare: func(t *testing.T, u *unit) {
		u.change(large + thing)
		u.same(fastAgain, "plan", "-json")
		u.same(fastAgain, "plan", "-refresh=false")
		wantText(t, u.samePlan(fastAgain), 2, "widget_relic.b", "1 to destroy")
	}},
	{name: "a data source that only the state has", config: large + thing + `data "widget_process" "gone" {}`, compare: func(_ *testing.T, u *unit) {
		u.change(large + thing + relic)
		u.samePlan(fast)
	}},
	{name: "target", config: large + thing + relic, compare: func(_ *testing.T, u *unit) {
		u.change(large + `resource "widget_thing" "a" { name = "new" }`)
		u.samePlan(fast, "-target=widget_thing.a")
	}},
	{name: "exclude", config: large + thing + relic, openTofu: 9, terraform: 99, compare: func(_ *testing.T, u *unit) {
		u.change(large + `resource "widget_thing" "a" { name = "new" }`)
		u.samePlan(fast, "-exclude=widget_relic.b")
	}},
	{name: "moved to another type, removed and imported", config: large + relic + `resource "widget_filler1" "c" { name = "c" }`, openTofu: 10, terraform: 8, compare: func(t *testing.T, u *unit) {
		u.change(large + `resource "widget_thing" "b" { name = "b" }
moved {
  from = widget_relic.b
  to   = widget_thing.b
}
removed {
  from = widget_filler1.c
  lifecycle { destroy = false }
}
resource "widget_filler2" "d" { name = "d" }
import {
  to = widget_filler2.d
  id = "d"
}`)
		wantText(t, u.samePlan(fast), 2, "has moved to", "1 to import")
	}},
	{name: "generated configuration beside a type that only the state has", config: large + relic, compare: func(t *testing.T, u *unit) {
		u.change(large + "import {\n  to = widget_thing.found\n  id = \"found\"\n}")
		args := []string{"plan", "-no-color", "-generate-config-out=found.tf"}
		expected, generated := u.OK(u.client.Path, args...), u.Read("found.tf")
		testbed.Must(t, os.Remove(u.Path("found.tf")))
		got, taken := withoutLog(u.OK("tfcache", u.beneathExec(args...)...))
		// The plain client mentions the file only if the import happens to be the last change that it planned.
		diff := func(r testbed.Result) string {
			_, diff, _ := strings.Cut(r.Stdout, "will perform the following actions:")
			diff, _, _ = strings.Cut(diff, "1 to destroy.")
			return diff
		}
		if taken != fastAgain || diff(got) != diff(expected) || !strings.Contains(diff(got), "1 to import") {
			t.Errorf("the way was %q, and got %s\nwant %s", taken, got, expected)
		}
		if got := u.Read("found.tf"); got != generated {
			t.Errorf("generated\n%s\nwant\n%s", got, generated)
		}
	}},
	{name: "provider for_each", openTofu: 9, terraform: 99, config: large + `provider "widget" {
  alias    = "each"
  for_each = toset(["east", "west"])
  region   = each.key
}
data "widget_process" "each" {
  for_each = { east = 1, west = 2 }
  provider = widget.each[each.key]
}
output "regions" { value = values(data.widget_process.each)[*].region }`, compare: func(t *testing.T, u *unit) {
		wantText(t, u.samePlan(fast), 2, `"east"`, `"west"`)
	}},
	{name: "functions", openTofu: 7, terraform: 8, everyClient: true, config: large + `resource "widget_thing" "a" { name = provider::widget::shout("hey") }`, compare: func(t *testing.T, u *unit) {
		wantText(t, u.samePlan(fast), 2, `"HEY"`)
	}},
	{name: "ephemeral resources", openTofu: 11, terraform: 10, config: large + `provider "widget" { region = "hidden" }
ephemeral "widget_secret" "region" {}
provider "widget" {
  alias  = "second"
  region = ephemeral.widget_secret.region.value
}
data "widget_process" "second" { provider = widget.second }
output "region" { value = data.widget_process.second.region }`, compare: func(t *testing.T, u *unit) {
		wantText(t, u.samePlan(fast), 2, `"hidden"`)
		u.wantCount("opened a secret", 1)
		u.wantCount("closed a secret", 1)

		// A run that is given up gives its leases back too.
		config := u.Read("main.tf")
		u.Write("main.tf", config+"\nresource \"widget_relic\" \"b\" {\n  provider = widget.second\n  name = \"b\"\n}")
		u.change(config)
		u.forgetEvents()
		u.OK("tfcache", u.beneathExec("plan")...)
		u.wantCount("opened a secret", 2)
		u.wantCount("closed a secret", 2)
	}},
	{name: "modules, JSON, a small provider and another state", config: large, compare: func(t *testing.T, u *unit) {
		u.Write("other.tfstate", `{"version": 4, "outputs": {"name": {"value": "from afar", "type": "string"}}}`)
		u.Write("small/main.tf", testbed.Requires("acme/widget")+thing)
		u.Write("inner/main.tf", large)
		u.Write("inner/relic.tf.json", `{"resource": {"widget_relic": {"b": {"name": "b"}}}}`)
		u.Write("main.tf", large+`module "small" { source = "./small" }
module "inner" { source = "./inner" }
data "terraform_remote_state" "other" {
  backend = "local"
  config  = { path = "other.tfstate" }
}
resource "widget_thing" "a" { name = data.terraform_remote_state.other.outputs.name }`)
		u.init()
		wantText(t, u.samePlan(fast), 2, "from afar", "3 to add")
		// A provider that the client started would have inherited TF_REATTACH_PROVIDERS.
		u.wantCount("started by tfcache", u.count("started"))
	}},
	{name: "chdir and another data folder", config: large + aliases, compare: func(t *testing.T, u *unit) {
		testbed.Must(t, os.Rename(u.Path(".terraform"), u.Path("data")))
		u.Write("elsewhere/widget.log", "")
		outside := *u
		outside.Shell = u.In("elsewhere").With("TF_DATA_DIR=data")
		wantText(t, outside.same(fast, "-chdir=..", "plan", "-out=plan"), 0, `"`+u.Dir+`"`)
		outside.same(fast, "-chdir=..", "show", "plan")
	}},
	{name: "an encrypted plan", openTofu: 7, terraform: 99, config: large + thing + `terraform {
  encryption {
    key_provider "pbkdf2" "key" { passphrase = "correct horse battery staple" }
    method "aes_gcm" "aes" { keys = key_provider.pbkdf2.key }
    plan { method = method.aes_gcm.aes }
  }
}`, compare: func(_ *testing.T, u *unit) {
		config := u.Read("main.tf")
		u.Write("main.tf", config+"\n"+relic)
		u.change(config)
		u.samePlan(fastAgain)
	}},
	{name: "a schema that depends on a variable", config: large + thing, compare: func(_ *testing.T, u *unit) {
		u.same(fast, "validate")
		u.Write("main.tf", large+"resource \"widget_thing\" \"a\" {\n  name  = \"a\"\n  extra = \"b\"\n}")
		u.Shell = u.With("WIDGET_EXTRA=1")
		u.same(fast, "plan")
		u.wantCount("asked for its schema", 1)
		// Inputs, as Terragrunt passes them, have no bearing on it.
		u.Shell = u.With("TF_VAR_name=other", "TG_CTX_COMMAND=plan")
		u.same(fast, "plan")
		u.wantCount("asked for its schema", 0)
	}},
	{name: "a schema with a warning is never stored", config: large + thing, compare: func(_ *testing.T, u *unit) {
		u.Shell = u.With("WIDGET_SCHEMA_WARNING=Mind the gap")
		u.same(fast, "validate")
		u.same(fast, "validate")
		u.wantCount("asked for its schema", 1)
	}},
}

// failures are the client's own, and tfcache must neither hide nor change them.
var failures = []situation{
	{name: "mistakes in the configuration fail once", everyClient: true, config: large + `resource "widget_relics" "a" { name = "a" }`, compare: func(t *testing.T, u *unit) {
		wantText(t, u.same(fast, "plan"), 1, "Did you mean", `"widget_relic"`)
		u.Write("main.tf", large+"resource \"widget_thing\" \"a\" {\n  name = \"a\"\n  sise = 1\n}")
		wantText(t, u.same(fast, "validate", "-json"), 1, "Unsupported argument")
	}},
	{name: "a provider's own error fails once", config: large + thing + `provider "widget" { region = "nowhere" }`, compare: func(t *testing.T, u *unit) {
		wantText(t, u.same(fast, "plan"), 1, "No such region")
		u.wantCount("configured", 1)
	}},
	{name: "a failure beside a type that only the state has", config: large + thing, compare: func(t *testing.T, u *unit) {
		u.Write("inner/main.tf", large+relic)
		u.Write("main.tf", large+thing+`module "inner" { source = "./inner" }`)
		u.init()
		u.change(large + thing + `provider "widget" { region = "nowhere" }`)
		expected := u.Run(u.client.Path, "plan")
		got, _ := withoutLog(u.Run("tfcache", u.beneathExec("plan")...))
		if got.Exit != 1 || !cmp.Equal(outline(got), outline(expected)) {
			t.Errorf("got %s\nwant %s", got, expected)
		}
	}},
	{name: "a crash", everyClient: true, config: large + `data "widget_process" "a" { crash = "on purpose" }`, compare: func(t *testing.T, u *unit) {
		expected := u.Run(u.client.Path, "plan", "-no-color")
		u.forgetEvents()
		got, taken := withoutLog(u.Run("tfcache", u.beneathExec("plan", "-no-color")...))
		// The plain client has two wordings for a call that a crash cuts short, and may exit before it has read all of the trace.
		trace := func(r testbed.Result) string {
			_, trace, _ := strings.Cut(varying.ReplaceAllString(r.Stderr, ""), "\nStack trace from")
			trace, _, _ = strings.Cut(trace, "\nError: The ")
			return strings.TrimSpace(trace)
		}
		if got.Exit != 1 || taken != fast || !strings.HasPrefix(trace(got), trace(expected)) || !strings.Contains(got.Stderr, "ReadDataSource") {
			t.Errorf("the way was %q, and got %s\nwant %s", taken, got, expected)
		}
		u.wantCount("configured", 1)
	}},
	{name: "a crash of the shared process", config: large + `resource "widget_thing" "a" { name = "crash" }`, compare: func(t *testing.T, u *unit) {
		got, taken := withoutLog(u.Run("tfcache", u.beneathExec("validate")...))
		if got.Exit != 1 || taken != plain || strings.Count(got.Stderr, "widget_thing.a") > 1 {
			t.Errorf("the way was %q: %s", taken, got)
		}
	}},
	{name: "a wrong checksum", everyClient: true, config: large + thing, compare: func(t *testing.T, u *unit) {
		u.OK("tfcache", u.beneathExec("plan", "-out=plan")...)
		u.Write(".terraform.lock.hcl", strings.Replace(u.Read(".terraform.lock.hcl"), `"h1:`, `"h1:AAAA`, 1))
		wantText(t, u.same(plain, "plan"), 1, "checksums")
		wantText(t, u.Run(u.client.Path, "apply", "plan"), 1, "Error")
	}},
	{name: "a broken constraint and a provider that is not locked", config: large + thing, compare: func(t *testing.T, u *unit) {
		u.Write("main.tf", testbed.Requires("large/widget > 1.0.0")+thing)
		wantText(t, u.same(plain, "plan"), 1, "Inconsistent dependency lock file")
		u.Write("main.tf", testbed.Requires("large/widget", "acme/gadget")+thing)
		wantText(t, u.same(plain, "plan"), 1, "Inconsistent dependency lock file")
	}},
}

// leftAlone are run by the plain client.
var leftAlone = []situation{
	{name: "commands that change something, or need every schema", config: large + thing + relic, compare: func(t *testing.T, u *unit) {
		for _, args := range []string{
			"import widget_relic.b b", "apply -auto-approve", "refresh", "show", "providers schema -json", "plan -destroy", "destroy -auto-approve", "test",
		} {
			u.forgetEvents()
			result, taken := withoutLog(u.Run("tfcache", u.beneathExec(strings.Fields(args)...)...))
			if result.Exit != 0 || taken == fast || u.count("started by tfcache") > 0 {
				t.Errorf("%s went behind the proxy, or failed: %s\n%s", args, result, u.Read("widget.log"))
			}
		}
	}},
	{name: "logs, overrides and the user's own attached providers", config: large + thing, compare: func(t *testing.T, u *unit) {
		overrides := u.Write("cli.tfrc", "provider_installation {\n  dev_overrides {\n    \"acme/other\" = \".\"\n  }\n  direct {}\n}\n")
		shell := u.Shell
		for _, setting := range []string{"TF_CLI_CONFIG_FILE=" + overrides, "TF_REATTACH_PROVIDERS={}"} {
			u.Shell = shell.With(setting)
			u.same(plain, "plan")
		}
		wantText(t, shell.With("TF_LOG_PROVIDER=trace").OK("tfcache", u.beneathExec("plan")...), 0, "provider.terraform-provider-widget")
	}},
	{name: "input that can be read only once", config: large + relic, compare: func(t *testing.T, u *unit) {
		u.change(large + "variable \"name\" {}\n" + `resource "widget_thing" "a" { name = var.name }`)
		shell := u.Shell
		u.Shell = shell.Typing("typed\n")
		wantText(t, u.same(plain, "plan"), 0, "Enter a value", `"typed"`)
		u.Shell = shell.Typing(`name = "piped"`)
		wantText(t, u.same(plain, "plan", "-var-file=/dev/stdin"), 0, `"piped"`)
	}},
}
