package pick_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/pick"
)

// machine has scripts for clients. Each notes in the file "asked" that it ran,
// and takes its version from the file "version" in its folder, if there is one.
type machine struct {
	t   *testing.T
	dir string
}

func newMachine(t *testing.T, programs ...string) machine {
	m := machine{t, testbed.TempDir(t)}
	for _, program := range programs {
		banner := map[string]string{"tofu": "OpenTofu", "terraform": "Terraform"}[program]
		m.write("bin/"+program, fmt.Sprintf("#!/bin/sh\necho >> %s/asked\nv=1.9.1\n[ -e version ] && read v < version\necho %s v${PINNED:-$v}\n", m.dir, banner))
	}
	t.Setenv("PATH", filepath.Join(m.dir, "bin"))
	return m
}

func (m machine) write(name, text string) {
	path := filepath.Join(m.dir, name)
	testbed.Must(m.t, os.MkdirAll(filepath.Dir(path), 0o755))
	testbed.Must(m.t, os.WriteFile(path, []byte(text), 0o755))
}

func (m machine) call(unit, command string, env ...string) client.Call {
	return client.Call{Dir: filepath.Join(m.dir, unit), Args: []string{command}, Env: env}
}

func lockFile(program string, hosts ...string) string {
	text := ""
	if program != "" {
		text = fmt.Sprintf("# This file is maintained automatically by \"%s init\".\n", program)
	}
	for _, host := range hosts {
		text += fmt.Sprintf("provider \"%s/acme/gadget\" {\n  version = \"1.0.0\"\n}\n", host)
	}
	return text
}

func utf16(text string) string {
	return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
}

func TestAUnitsFilesChooseItsClient(t *testing.T) {
	const lock, terraformHost, tofuHost = "u/.terraform.lock.hcl", "registry.terraform.io", "registry.opentofu.org"
	type files = map[string]string
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"nothing":                         {nil, "tofu"},
		"Terraform's lock file":           {files{lock: lockFile("terraform", terraformHost)}, "terraform"},
		"only private providers":          {files{lock: lockFile("terraform", "example.com")}, "terraform"},
		"a lock file with no header":      {files{lock: lockFile("", terraformHost)}, "terraform"},
		"hosts replaced by hand":          {files{lock: lockFile("terraform", tofuHost)}, "tofu"},
		"hosts replaced the other way":    {files{lock: lockFile("tofu", terraformHost)}, "terraform"},
		"OpenTofu on Terraform's host":    {files{lock: lockFile("tofu", terraformHost), "u/main.tf": testbed.Requires(terraformHost + "/acme/gadget")}, "tofu"},
		"lock file before version file":   {files{lock: lockFile("tofu", tofuHost), "u/.terraform-version": "1.9.1"}, "tofu"},
		"lock file before a broken one":   {files{lock: lockFile("terraform", terraformHost), "u/mise.toml": "[tools"}, "terraform"},
		"version file before .tofu files": {files{"u/.terraform-version": "1.9.1", "u/main.tofu": ""}, "terraform"},
		"a version file of the checkout":  {files{".git": "", ".terraform-version": "1.9.1", "u/main.tofu": ""}, "terraform"},
		"a version file of the user's":    {files{"u/.git": "", ".terraform-version": "1.9.1", "u/main.tofu": ""}, "tofu"},
		"a lock file that suits both":     {files{lock: lockFile("terraform", "example.com"), "u/.opentofu-version": ""}, "tofu"},
		"nothing but .tofu files":         {files{".terraform-version": "1.9.1", "u/main.tf": "-", "u/main.tofu": ""}, "tofu"},
		"a version file above":            {files{".terraform-version": "latest\n"}, "terraform"},
		"the nearest version file":        {files{".terraform-version": "", "u/.opentofu-version": ""}, "tofu"},
		"a nearer file on other tools":    {files{".tool-versions": "terraform 1.9.1", "u/.tool-versions": "terraform-docs 1\n# opentofu 1.9.1"}, "terraform"},
		"a file that names both":          {files{".terraform-version": "", "u/.tool-versions": "terraform 1.9.1\nopentofu 1.9.1"}, "tofu"},
		"as Windows saves it":             {files{"u/.tool-versions": "\ufeff\r\nterraform\t1.9.1 # ours\r\n"}, "terraform"},
		"as PowerShell saves it":          {files{"u/.terraform-version": utf16("v1.9.1\r\n")}, "terraform"},
		"mise":                            {files{"mise.toml": "\ufeff[env]\r\nopentofu = 'no'\r\n[tools]\r\nterraform = '1.9'\r\n"}, "terraform"},
		"mise with a back end":            {files{"u/.config/mise/config.toml": `tools."aqua:hashicorp/terraform" = [{version = "1.9.1"}]`}, "terraform"},
		"mise for an environment":         {files{"u/mise.prod.toml": "[tools.terraform]\nversion = '1'"}, "terraform"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "tofu", "terraform")
			m.write("u/main.tf", testbed.Requires("acme/gadget"))
			for file, text := range test.files {
				m.write(file, text)
			}
			if test.files["u/main.tf"] == "-" {
				testbed.Must(t, os.Remove(filepath.Join(m.dir, "u/main.tf")))
			}
			choice, err := pick.New(pick.Options{}).For(t.Context(), m.call("u", "plan", "MISE_ENV=prod", "PATH=/elsewhere"))
			if err != nil || choice.Client.Name() != test.want || choice.Warning != nil {
				t.Errorf("got %+v, %v; want %s", choice, err, test.want)
			}
			given, err := pick.New(pick.Options{Path: "tofu"}).For(t.Context(), m.call("u", "plan"))
			if err != nil || !given.Client.OpenTofu {
				t.Errorf("with a path given: %+v, %v", given, err)
			}
		})
	}
}

func TestAVersionManagerIsAskedOnceForEachDistinctChoice(t *testing.T) {
	m := newMachine(t, "terraform")
	picker := pick.New(pick.Options{})
	expect := func(unit, version string, asked int, env ...string) {
		t.Helper()
		m.write(unit+"/version", version)
		choice, err := picker.For(t.Context(), m.call(unit, "plan", env...))
		testbed.Must(t, err)
		times, _ := os.ReadFile(filepath.Join(m.dir, "asked"))
		if choice.Client.Version.String() != version || len(times) != asked {
			t.Errorf("%s has %s after %d questions, want %s after %d", unit, choice.Client, len(times), version, asked)
		}
	}
	for unit, version := range map[string]string{"a": "1.5.7", "b": "1.5.7", "c": "1.14.9"} {
		m.write(unit+"/.tool-versions", "# for "+unit+"\nterraform "+version)
	}
	expect("a", "1.5.7", 1)
	expect("b", "1.5.7", 1, "TF_VAR_name=b", "AWS_PROFILE=b")
	expect("c", "1.14.9", 2)
	expect("a", "1.6.6", 3, "PINNED=1.6.6")

	// With no version file, tenv goes by required_version.
	m.write("d/main.tf", `terraform { required_version = "~> 1.7.0" }`)
	m.write("e/main.tf", `terraform { required_version = "~> 1.8.0" }`)
	m.write("f/other.tf", `terraform { required_version = "~> 1.8.0" }`)
	expect("d", "1.7.5", 4)
	expect("e", "1.8.5", 5)
	expect("f", "1.8.5", 5)

	// A pin of the other product, or another manager's file, hides no difference.
	for unit, constraint := range map[string]string{"g": "1.10", "h": "1.11"} {
		m.write(unit+"/.opentofu-version", "1.9.1")
		m.write(unit+"/main.tf", `terraform { required_version = "`+constraint+`" }`)
	}
	m.write("i/.prototools", `terraform = "1.12.2"`)
	m.write("j/.prototools", `terraform = "1.13.5"`)
	picker = pick.New(pick.Options{Path: "terraform"})
	expect("g", "1.10.0", 6)
	expect("h", "1.11.0", 7)
	expect("i", "1.12.2", 8)
	expect("j", "1.13.5", 9)
}

func TestAUnitIsToldWhenItCannotHaveItsClient(t *testing.T) {
	m := newMachine(t, "tofu")
	m.write("locked/.terraform.lock.hcl", lockFile("terraform", "registry.terraform.io"))
	m.write("private/.terraform.lock.hcl", lockFile("terraform", "example.com"))
	m.write("pinned/.opentofu-version", "1.10")
	m.write("broken/mise.toml", "[tools]\nterraform = 1.9.8\n")
	for _, test := range []struct{ unit, command, warning, failure string }{
		{"locked", "plan", "", ".terraform.lock.hcl is for Terraform, which is not on PATH; install it"},
		{"locked", "init", "which is not on PATH, so OpenTofu 1.9.1 runs", ""},
		{"private", "plan", "", ""},
		{"pinned", "plan", ".opentofu-version asks for OpenTofu 1.10, and", ""},
		{"broken", "plan", "", "mise.toml names: line 2"},
	} {
		choice, err := pick.New(pick.Options{}).For(t.Context(), m.call(test.unit, test.command))
		if (err != nil) != (test.failure != "") || !strings.Contains(fmt.Sprint(err), test.failure) || !strings.Contains(fmt.Sprint(choice.Warning), test.warning) {
			t.Errorf("%s in %s: %+v, %v", test.command, test.unit, choice, err)
		}
	}
}
