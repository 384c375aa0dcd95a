package tfconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/tfcache/tfcache/internal/testbed"
)

// folder writes a txtar archive. Text before its first file is main.tf.
func folder(t testing.TB, text string) string {
	t.Helper()
	dir, archive := testbed.TempDir(t), txtar.Parse([]byte(text))
	archive.Files = append(archive.Files, txtar.File{Name: "main.tf", Data: archive.Comment})
	testbed.Must(t, txtar.Write(archive, dir))
	return dir
}

func required(entry string) string {
	return "terraform {\nrequired_providers {\n" + entry + "\n}\n}\n"
}

const petInstalled = `
-- .terraform/modules/modules.json --
{"Modules":[{"Key":"m","Source":"registry.terraform.io/acme/pet/null","Version":"1.0.0","Dir":".terraform/modules/m"}]}
-- .terraform/modules/m/main.tf --
`

// doubtful maps configurations to a part of the doubt that each must raise.
func doubtful() map[string]string {
	return map[string]string{
		`resource "a_b" "c" {`:                                         "Unclosed",
		`newblock "a_b" "c" {}`:                                        "Unsupported block",
		"terraform {\nstate_store \"a_b\" {}\n}":                       "Unsupported block",
		`terraform { experiments = [x] }`:                              "experiments",
		required(`a = { source = var.a }`):                             "not a literal",
		required(`a = { version = 1 }`):                                "not a literal",
		required(`a = { version = true ? null : "1" }`):                "not a literal",
		required(`a = { region = "x" }`):                               "unknown argument",
		required(`a = { source = "-/a" }`):                             "not a provider address",
		required(`a = { source = "terraform.io/builtin/a" }`):          "built-in",
		required(`terraform = "1.0"`):                                  "built-in",
		required(`A = "1.0"`):                                          "local name",
		required(`a = "v1.0"`):                                         "not a version constraint",
		required(`a = ""`):                                             "not a version constraint",
		required("") + required(""):                                    "only one required_providers",
		testbed.LocalBackend + testbed.LocalBackend:                    "only one backend",
		`provider "a" { alias = var.a }`:                               "alias",
		`provider "a" { version = var.a }`:                             "not a literal",
		"provider \"a\" {}\nprovider \"a\" {}":                         "twice",
		`resource "_b" "c" {}`:                                         "provider's name",
		`resource "a_b" "c" { provider = true ? a : b }`:               "plain reference",
		`import { to = data.a_b.c }`:                                   "plain resource address",
		"-- override.tf --\n" + `resource "a_b" "c" {}`:                "overrides nothing",
		"-- override.tf --\nimport { to = a_b.c }":                     "may not import",
		"-- a.tf.json --\n\uFEFF{}":                                    "a.tf.json",
		"-- a.tftest.hcl --\nnewblock {}":                              "Unsupported block",
		"-- tests --\n":                                                "cannot be listed",
		"-- .terraform/modules/modules.json --\n{":                     "modules.json",
		`module "m" { source = var.m }`:                                "computed",
		`module "m" { source = "./gone" }`:                             "cannot be read",
		`module "m" { source = "acme/pet/null" }`:                      "not installed",
		`module "m" { source = "acme/other/null" }` + petInstalled:     "not installed",
		"module \"m\" {\nsource = \"./\"\nversion = \"1\"\n}":          "no version",
		"-- a.tf.json --\n" + `{"module":{"m":{"source":"./${a.b}"}}}`: "computed",

		"module \"m\" {\nsource = \"acme/pet/null\"\nversion = \"2.0.0\"\n}" + petInstalled:   "not installed",
		"module \"m\" { source = \"./m\" }\n-- m/main.tf --\nimport { to = a_b.c }":           "only a root module",
		"ephemeral \"a\" \"b\" {}\n-- override.tf --\nephemeral \"a\" \"b\" { provider = c }": "clients differ",
	}
}

func TestWhatIsNotFullyUnderstoodIsDoubted(t *testing.T) {
	for text, want := range doubtful() {
		dir := folder(t, text)
		needs, err := Requirements(dir, Search{})
		if doubts := fmt.Sprint(needs.Doubts); err != nil || !strings.Contains(doubts, want) || !strings.Contains(doubts, dir) {
			t.Errorf("%s\ngives doubts %s and error %v; want %q", text, doubts, err, want)
		}
	}
}

func TestRecordsBelowAReplacedModuleAreNotBelieved(t *testing.T) {
	dir := folder(t, `module "a" { source = "./new" }
-- new/main.tf --
module "m" { source = "git@example.test:acme/pet.git" }
-- old/main.tf --
module "m" { source = "git@example.test:acme/pet.git" }
-- pet/main.tf --
-- .terraform/modules/modules.json --
{"Modules":[{"Key":"a","Source":"./old","Dir":"old"},{"Key":"a.m","Source":"git::ssh://git@example.test/acme/pet.git","Dir":"pet"}]}`)
	needs, err := Requirements(dir, Search{})
	if err != nil || fmt.Sprint(needs.Uninstalled) != "[a a.m]" || needs.RemoteCalls[0].Installed != nil {
		t.Errorf("with a new source: %+v, %v", needs, err)
	}
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(`module "a" { source = "./old/" }`), 0o644))
	if needs, err = Requirements(dir, Search{}); err != nil || needs.Doubts != nil || needs.RemoteCalls[0].Installed.Dir != "pet" {
		t.Errorf("with the old source: %+v, %v", needs, err)
	}
}

func TestLinksAreFollowedAsTheClientFollowsThem(t *testing.T) {
	dir := folder(t, `
-- shared/é x.tf --
provider "linked" {}
-- real/unit/main.tf --
module "m" { source = "../m" }
-- real/m/main.tf --
provider "beside" {}
-- m/main.tf --
provider "wrong" {}`)
	testbed.Must(t, os.Symlink("real/unit", filepath.Join(dir, "unit")))
	testbed.Must(t, os.Symlink("../../shared/é x.tf", filepath.Join(dir, "unit", "shared.tf")))
	needs, err := Requirements(filepath.Join(dir, "unit"), Search{})
	want := map[string]string{"registry.terraform.io/hashicorp/linked": "", "registry.terraform.io/hashicorp/beside": ""}
	if diff := cmp.Diff(want, printed(needs)); diff != "" || err != nil || needs.Doubts != nil {
		t.Errorf("%v, %v\n%s", err, needs.Doubts, diff)
	}
}

func TestAModuleThatCallsItselfIsRefused(t *testing.T) {
	_, err := Requirements(folder(t, "module \"a\" { source = \"./\" }\nmodule \"b\" { source = \"./\" }"), Search{})
	if err == nil || !strings.Contains(err.Error(), "main.tf:1: modules are nested more than 64 deep") {
		t.Errorf("got %v", err)
	}
}

func TestTheMemoMissesNoEditAndMixesNoNames(t *testing.T) {
	memo := new(Memo)
	for _, text := range []string{`module "a" { source = "./x" }`, `module "b" { source = "./x" }`, `module "a" { source = "./x" }`} {
		dir := folder(t, text)
		module, err := memo.Load(dir, Dialect{})
		testbed.Must(t, err)
		if call := module.Calls[0]; call.Name != text[8:9] || call.Position.File != filepath.Join(dir, "main.tf") {
			t.Errorf("%s gives %+v", text, call)
		}
	}
}

func TestBackendsGiveTheirLiteralSettings(t *testing.T) {
	const text = `terraform {
  backend "local" {}
}
-- override.tf --
terraform {
  cloud {
    organization = "acme"
    hostname     = var.host
    workspaces { name = "w" }
  }
}`
	for name, variant := range map[string]string{
		"clean": text, "CRLF": strings.ReplaceAll(text, "}\n", "}\r\n"), "byte-order mark": "\uFEFF" + text,
	} {
		module, err := new(Memo).Load(folder(t, variant), Dialect{OpenTofu: true})
		testbed.Must(t, err)
		want := &Module{
			Backend: &Backend{Type: "cloud", Settings: Settings{
				Literal: map[string]string{"organization": "acme", "workspaces.name": "w"}, Computed: []string{"hostname"},
			}},
		}
		if diff := cmp.Diff(want, module, cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(Position{}),
			cmpopts.IgnoreUnexported(Module{}), cmpopts.IgnoreFields(Module{}, "Dir", "Files")); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for text := range doubtful() {
		f.Add([]byte(text))
	}
	cases, _ := filepath.Glob("testdata/*.txt")
	for _, name := range cases {
		archive, err := txtar.ParseFile(name)
		testbed.Must(f, err)
		for _, file := range archive.Files {
			f.Add(file.Data)
		}
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, dialect := range []Dialect{{OpenTofu: true}, {}} {
			for _, isJSON := range []bool{true, false} {
				parseFile(raw, isJSON, dialect, decodeTest)
				parsed, merged := parseFile(raw, isJSON, dialect, decodeConfig), newMerger(".", dialect)
				merged.add("main.tf", parsed, false)
				merged.add("override.tf", parsed, true)
				for provider := range merged.finish().Providers {
					if again, err := dialect.ParseProvider(provider.String()); (err != nil || again != provider) && merged.Doubts == nil {
						t.Errorf("%s is required with no doubt, but is no address: %v", provider, err)
					}
				}
			}
		}
	})
}
