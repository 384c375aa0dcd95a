package compare_test

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// state is a state file with one resource of a provider.
func state(provider string) string {
	return `{"version":4,"terraform_version":"1.5.0","serial":1,"lineage":"test","outputs":{},"resources":[{"mode":"managed","type":"some_thing","name":"a",` +
		`"provider":"provider[\"` + provider + `\"]","instances":[{"schema_version":0,"attributes":{"id":"1"}}]}]}`
}

func backendAt(path string) string {
	return "terraform {\n  backend \"local\" {\n    path = \"" + path + "\"\n  }\n}\n"
}

// localMirror puts an unpacked package below dir.
func (p *trio) localMirror(dir, address, name string) {
	p.write(dir+"/"+address+"/"+name+"/7.0.0/"+standin.ThisPlatform+"/terraform-provider-"+name, "made in-house")
}

func TestInvisibleForEveryFlag(t *testing.T) {
	lockless := func(expected way, flags ...string) func(*trio) {
		return func(p *trio) { p.needs("acme/gadget ~> 1.0"); p.succeeds(expected, flags...) }
	}
	// foreign is a flag that tfcache does not know, and only some clients do.
	foreign := func(name, value string) func(*trio) {
		return func(p *trio) { p.needs("acme/gadget"); p.compare(ordinary(name), []string{"init", name + value}) }
	}
	refused := func(expected way, flags ...string) func(*trio) {
		return func(p *trio) { p.gadget(complete); p.fails(expected, flags...) }
	}
	moved := func(expected way, flags ...string) func(*trio) {
		return func(p *trio) {
			p.write("main.tf", backendAt("old.state"), testbed.Requires("acme/gadget"))
			p.write("old.state", state("{host}/hashicorp/time"))
			p.succeeds(inTwo)
			p.write("main.tf", backendAt("new.state"), testbed.Requires("acme/gadget"))
			p.compare(expected, append([]string{"init"}, flags...))
		}
	}
	situations{
		"switches": lockless(inOne, "-no-color", "-input=true", "-lock=false", "-lock-timeout", "1s", "-ignore-remote-version", "-compact-warnings", "--get"),
		"-json":    func(p *trio) { p.needs("acme/gadget"); p.compare(p.since(7, 9, inOne), []string{"init", "-json"}) },
		"a warning": func(p *trio) {
			p.write("main.tf", testbed.LocalBackend, "provider \"null\" {\n  version = \"< 3.3\"\n}\n")
			for _, form := range []string{"-get", "-no-color", "-compact-warnings", "-json"} {
				if form == "-json" && !p.client.Since(7, 9) {
					continue
				}
				if _, output := p.compare(inOne, []string{"init", form}); !strings.Contains(output, deprecatedVersion) {
					p.t.Errorf("with %s, the client is meant to warn:\n%s", form, output)
				}
			}
		},
		"-backend=false": func(p *trio) {
			p.write("main.tf", "terraform {\n  backend \"http\" {}\n}\n", testbed.Requires("acme/gadget"))
			p.succeeds(inOne, "-backend=false")
			p.succeeds(inOne, "-cloud=false")
		},
		"-consolidate": func(p *trio) {
			p.needs("acme/gadget")
			p.compare(p.since(9, never, inOne), []string{"init", "-consolidate-warnings=false", "-consolidate-errors"})
		},
		"-backend-config": func(p *trio) {
			p.needs("acme/gadget")
			p.write("a.tfbackend", `workspace_dir = "spaces"`)
			p.succeeds(inOne, "-backend-config=a.tfbackend", "-backend-config", "path=a.state")
			p.fails(failing, "-backend-config=path=b.state")
		},
		"-var and -var-file": func(p *trio) {
			p.needs("acme/gadget")
			p.write("variables.tf", "variable \"a\" {}\nvariable \"b\" {}\n")
			p.write("b.tfvars", "b = 2")
			p.succeeds(inOne, "-var", "a=1", "-var-file=b.tfvars")
		},
		"-upgrade": func(p *trio) { p.gadget(complete); p.succeeds(inOne, "-upgrade"); p.succeeds(inOne, "-upgrade") },
		"-upgrade=false": func(p *trio) {
			p.gadget(complete)
			p.setenv("TF_CLI_ARGS=-upgrade")
			p.succeeds(inOne, "-upgrade=false")
		},
		"-upgrade in TF_CLI_ARGS": func(p *trio) { p.gadget(complete); p.setenv("TF_CLI_ARGS_init=-upgrade"); p.succeeds(inOne) },
		"-upgrade, hashes wrong":  func(p *trio) { p.gadget(wrong); p.needs("acme/gadget 1.9.0"); p.fails(ordinary(""), "-upgrade") },
		"readonly and complete":   func(p *trio) { p.gadget(complete); p.succeeds(inOne, "-lockfile=readonly") },
		"readonly and from a Mac": func(p *trio) {
			p.gadget(fromMac)
			p.succeeds(ordinary("read-only"), "-lockfile=readonly")
			p.succeeds(inOne)
		},
		"readonly and absent": func(p *trio) { p.needs("acme/gadget"); p.fails(ordinary("read-only"), "-lockfile=readonly") },
		"readonly and stale":  func(p *trio) { p.gadget(complete); p.needs(); p.fails(failing, "-lockfile", "readonly") },
		"readonly and -upgrade": func(p *trio) {
			p.needs("acme/gadget")
			p.write("pet.tf", pet)
			p.fails(ordinary(""), "-lockfile=readonly", "-upgrade")
			p.remove("pet.tf")
			p.gadget(complete)
			p.fails(failing, "-lockfile=readonly", "-upgrade")
		},
		"-lockfile of other value":  lockless(inOne, "-lockfile=other"),
		"-lockfile of no value":     refused(ordinary("-lockfile"), "-lockfile"),
		"unknown flag":              refused(ordinary("-nonsense"), "-nonsense"),
		"a folder as argument":      refused(ordinary("no flag"), "elsewhere"),
		"-target":                   foreign("-target", "=a.b"),
		"-exclude":                  foreign("-exclude", "=a.b"),
		"-concise":                  foreign("-concise", ""),
		"-deprecation":              foreign("-deprecation", "=module:none"),
		"-create-default-workspace": foreign("-create-default-workspace", "=false"),
		"an experiment":             foreign("-enable-pluggable-state-storage-experiment", ""),
		"-help":                     lockless(eitherWay, "-help"),
		"-get=false": func(p *trio) {
			p.needs("acme/gadget")
			p.write("pet.tf", pet)
			p.fails(failing, "-get=false")
			p.before("get")
			p.succeeds(inOne, "-get=false")
		},
		"backend changed": moved(failing),
		"-reconfigure":    moved(inOne, "-reconfigure"),
		"-migrate-state":  moved(ordinary("-migrate-state"), "-migrate-state"),
		"-force-copy":     moved(ordinary("-force-copy"), "-force-copy"),
		"-plugin-dir": func(p *trio) {
			p.needs("acme/gadget")
			p.succeeds(inOne)
			p.localMirror("../plugins", "{host}/acme", "gadget")
			p.succeeds(ordinary("-plugin-dir"), "-plugin-dir={top}/plugins", "-upgrade")
			p.linked(false, "{host}/acme/gadget/7.0.0")
		},
		"-from-module": func(p *trio) {
			p.byExec = true
			p.write("../template/main.tf", testbed.Requires("acme/gadget"))
			p.succeeds(ordinary("-from-module"), "-from-module=../template")
			p.linked(true, "{host}/acme/gadget/1.10.0")
		},
		"-test-directory": func(p *trio) {
			p.needs("acme/gadget")
			p.write("checks/a.tftest.hcl", runsSetup)
			p.write("modules/setup/main.tf", testbed.Requires("hashicorp/time", "acme/gadget < 1.10"))
			p.compare(p.since(6, 6, inOne), []string{"init", "-test-directory=checks"})
			p.succeeds(inOne)
		},
		"-chdir": func(p *trio) {
			p.byExec = true
			p.write("below/main.tf", testbed.Requires("acme/gadget"))
			p.compare(inOne, []string{"-chdir=below", "init"})
		},
		"TF_DATA_DIR": func(p *trio) {
			p.needs("acme/gadget")
			p.write("pet.tf", pet)
			p.setenv("TF_DATA_DIR=.data")
			p.succeeds(fast)
			p.setenv("TF_DATA_DIR={top}/data")
			p.succeeds(inOne)
		},
		"no configuration": func(p *trio) {
			p.byExec = true
			p.lock(p.entry("acme/gadget", "1.9.0", "", complete))
			p.succeeds(ordinary(""))
		},
	}.run(t)
}
