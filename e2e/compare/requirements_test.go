package compare_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

const pet = "module \"pet\" {\n  source = \"acme/pet/null\"\n}\n"

func calls(name, source string) string {
	return fmt.Sprintf("module %q {\n  source = %q\n}\n", name, source)
}

const runsSetup = "run \"setup\" {\n  module {\n    source = \"./modules/setup\"\n  }\n}\n"

func TestInvisibleForEverySourceOfRequirements(t *testing.T) {
	// with is a lockless unit whose files are given as name, text, name, text.
	with := func(expected way, files ...string) func(*trio) {
		return func(p *trio) {
			p.write("backend.tf", testbed.LocalBackend)
			for i := 0; i < len(files); i += 2 {
				p.write(files[i], files[i+1])
			}
			p.compare(expected, []string{"init"})
		}
	}
	constraint := func(expected way, text string) func(*trio) {
		return with(expected, "main.tf", testbed.Requires("acme/gadget "+text))
	}
	situations{
		"none":           with(inOne),
		"built in":       with(inOne, "main.tf", `resource "terraform_data" "a" {}`),
		"provider block": with(inOne, "main.tf", "provider \"null\" {\n  version = \"< 3.3\"\n}\n"),
		"resource":       with(inOne, "main.tf", `resource "null_resource" "a" {}`),
		"data":           with(inOne, "main.tf", `data "random_x" "a" {}`),
		"ephemeral":      with(eitherWay, "main.tf", `ephemeral "random_password" "a" {}`),
		"action":         func(p *trio) { with(p.since(never, 14, inOne), "main.tf", `action "time_tick" "a" {}`)(p) },
		"import":         with(inOne, "main.tf", "import {\n  to = time_static.a\n  id = \"1\"\n}\n"),
		"import by another provider": with(inOne, "main.tf", testbed.Requires("acme/gadget")+"resource \"time_static\" \"a\" {\n  provider = gadget\n}\n"+
			"import {\n  provider = gadget\n  to = time_static.a\n  id = \"1\"\n}\n"),
		"check":             with(inOne, "main.tf", "check \"a\" {\n  data \"time_x\" \"a\" {}\n  assert {\n    condition = data.time_x.a.ok\n    error_message = \"no\"\n  }\n}\n"),
		"provider_meta":     with(inOne, "main.tf", "terraform {\n  provider_meta \"null\" {}\n}\n"),
		"provider argument": with(inOne, "main.tf", testbed.Requires("acme/gadget")+"resource \"null_resource\" \"a\" {\n  provider = gadget\n}\n"),
		"legacy version":    with(inOne, "main.tf", "terraform {\n  required_providers {\n    null = \"~> 3.2.0\"\n  }\n}\n"),
		"capitals and host": with(inOne, "main.tf", "terraform {\n  required_providers {\n    g = { source = \"Other.Example.Test/ACME/Gadget\" }\n  }\n}\n"),
		"hyphen":            with(inOne, "main.tf", testbed.Requires("acme/widget-beta")),
		"JSON":              with(inOne, "main.tf.json", `{"terraform":{"required_providers":{"gadget":{"source":"acme/gadget","version":"1.9.0"}}},"resource":{"null_resource":{"a":{}}}}`),
		"override":          with(inOne, "main.tf", testbed.Requires("acme/gadget >= 1.10"), "a_override.tf", testbed.Requires("acme/gadget < 1.9")),
		"JSON override":     with(inOne, "main.tf", testbed.Requires("acme/gadget >= 1.10"), "override.tf.json", `{"terraform":{"required_providers":{"gadget":{"source":"acme/gadget"}}}}`),
		".tofu hides .tf":   with(inOne, "main.tf", testbed.Requires("acme/gadget"), "main.tofu", testbed.Requires("hashicorp/null")),
		"ignored files":     with(inOne, ".hidden.tf", testbed.Requires("acme/absent"), "old.tf~", testbed.Requires("acme/absent")),
		"CRLF and a mark":   with(inOne, "main.tf", "\ufeffterraform {\r\n required_providers {\r\n  null = { version = \"3.2.4\" }\r\n }\r\n}\r\n"),
		"local modules": with(inOne, "main.tf", testbed.Requires("acme/gadget >= 1")+calls("a", "./modules/a")+calls("b", "./modules/a"),
			"modules/a/main.tf", testbed.Requires("acme/gadget != 1.10.0, >= 1.0.0")+calls("c", "../c"), "modules/c/main.tf", `resource "time_static" "a" {}`),
		"test's module":   with(inOne, "tests/a.tftest.hcl", runsSetup, "modules/setup/main.tf", testbed.Requires("hashicorp/time")),
		"hidden test":     with(inOne, "tests/.a.tftest.hcl", runsSetup, "modules/setup/main.tf", testbed.Requires("hashicorp/time")),
		"test in root":    with(inOne, "a.tftest.hcl", runsSetup, "modules/setup/main.tf", testbed.Requires("hashicorp/time >= 0.1")),
		"test's provider": with(inOne, "main.tf", testbed.Requires("acme/gadget"), "a.tftest.hcl", "provider \"null\" {}\nrun \"a\" {}\n"),
		".tofutest.hcl":   with(inOne, "a.tftest.hcl", "run \"a\" {}\n", "a.tofutest.hcl", runsSetup, "modules/setup/main.tf", testbed.Requires("hashicorp/time")),

		"exact prerelease":   constraint(inOne, "2.0.0-beta1"),
		"prerelease range":   constraint(ordinary("no version"), ">= 2.0.0-beta1"),
		"untidy constraint":  constraint(inOne, "<2,~>1, >=1.0 ,!=1.10.0,>= 1.0.0"),
		"nothing fits":       constraint(ordinary("no version"), "> 9"),
		"bad constraint":     constraint(failing, "about 1"),
		"unknown provider":   with(ordinary("acme/absent"), "main.tf", testbed.Requires("acme/absent", "acme/gadget")),
		"unsigned":           with(eitherWay, "main.tf", testbed.Requires("unsigned/null")),
		"unsigned elsewhere": with(ordinary(""), "main.tf", testbed.Requires("other.example.test/unsigned/null")),
		"missing module":     with(failing, "main.tf", calls("a", "./absent")),
		"syntax error":       func(p *trio) { p.gadget(complete); p.write("broken.tf", "resource {"); p.fails(failing) },
		"other client required": func(p *trio) {
			p.gadget(complete)
			p.write("version.tf", "terraform {\n  required_version = \"< 1\"\n}\n")
			p.compare(eitherWay, []string{"init"})
		},

		"linked file": func(p *trio) {
			p.needs()
			p.write("../shared.tf", `resource "null_resource" "a" {}`)
			p.each(func(unit string) error { return os.Symlink("../shared.tf", filepath.Join(unit, "shared.tf")) })
			p.succeeds(inOne)
		},
		"odd path through a link": func(p *trio) {
			for _, s := range p.sides {
				folder := filepath.Join(filepath.Dir(s.dir), "été [1]", "my unit")
				testbed.Must(p.t, errors.Join(os.MkdirAll(folder, 0o755), os.Remove(s.dir), os.Symlink(folder, s.dir)))
			}
			// The client's ".." starts from where the link leads.
			p.write("main.tf", testbed.LocalBackend, testbed.Requires("acme/gadget"), calls("a", "../modules/a"), pet)
			p.write("../été [1]/modules/a/main.tf", testbed.Requires("acme/gadget < 1.10"))
			p.write("../modules/a/main.tf", testbed.Requires("acme/gadget >= 1.10"))
			p.succeeds(fast)
			p.remove(lockName)
			p.succeeds(inOne)
		},
		"registry module": func(p *trio) {
			p.isolate()
			p.needs("hashicorp/null")
			p.write("pet.tf", pet)
			p.succeeds(fast)
			p.linked(true, "{host}/hashicorp/random/3.9.0")
			p.remove(".terraform")
			p.succeeds(inOne)
			p.remove(".terraform")
			p.remove(lockName)
			p.succeeds(inOne, "-backend=false")
		},
		"module breaks the lock": func(p *trio) {
			p.needs("hashicorp/null")
			p.write("pet.tf", pet)
			p.lock(p.entry("hashicorp/null", "3.3.0", "", complete))
			p.fails(ordinary("does not meet"))
		},
		"computed source": func(p *trio) {
			p.needs()
			constant := map[bool]string{false: "  const = true\n"}[p.client.OpenTofu]
			p.write("call.tf", "variable \"which\" {\n"+constant+"}\nmodule \"m\" {\n  source = \"./modules/${var.which}\"\n}\n")
			p.write("modules/a/main.tf", testbed.Requires("hashicorp/time"))
			p.write("modules/b/main.tf", testbed.Requires("hashicorp/null < 3.3"))
			p.compare(p.since(8, 15, fast), []string{"init", "-var=which=a"})
			p.compare(p.since(8, 15, fast), []string{"init", "-var=which=b"})
		},

		"state": func(p *trio) {
			p.needs("acme/gadget")
			p.write("terraform.tfstate", state("{host}/hashicorp/time"))
			p.succeeds(inTwo)
			p.linked(true, "{host}/hashicorp/time/0.14.0")
			p.succeeds(inTwo)
		},
		"state and -upgrade": func(p *trio) {
			p.needs()
			p.lock(p.entry("hashicorp/null", "3.2.0", "~> 3.0", fromMac))
			p.write("terraform.tfstate", state("{host}/hashicorp/null"))
			p.succeeds(inTwo, "-upgrade")
		},
		"state and configuration": func(p *trio) {
			p.needs("hashicorp/null < 3.3")
			p.write("terraform.tfstate", state("{host}/hashicorp/null"))
			p.succeeds(inOne)
		},
		"state and -backend=false": func(p *trio) {
			p.gadget(complete)
			p.needs()
			p.write("terraform.tfstate", state("{host}/acme/gadget"))
			p.succeeds(eitherWay, "-backend=false")
		},
		"state from Terraform": func(p *trio) {
			p.needs("hashicorp/null")
			p.write("terraform.tfstate", state("registry.terraform.io/hashicorp/null"))
			p.succeeds(inOne)
			p.needs("acme/gadget")
			p.succeeds(p.byClient(ordinary("providers lists"), inTwo))
		},
		"state of a workspace": func(p *trio) {
			p.write("main.tf", testbed.Requires("acme/gadget"))
			p.write("terraform.tfstate.d/blue/terraform.tfstate", state("{host}/hashicorp/time"))
			p.setenv("TF_WORKSPACE=blue")
			p.succeeds(inTwo)
		},
		"state is broken": func(p *trio) { p.gadget(complete); p.write("terraform.tfstate", "{"); p.fails(failing) },
	}.run(t)
}
