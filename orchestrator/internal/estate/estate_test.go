package estate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

const (
	backend  = "terraform {\n  backend \"local\" {}\n}\n"
	provider = "provider \"null\" {}\n"
	plain    = "variable \"x\" {}\n"
)

func calls(source string) string { return fmt.Sprintf("module \"m\" {\n  source = %q\n}\n", source) }

// files maps a path to its text, or to "-> target" for a link.
type files map[string]string

func (f files) writeIn(t testing.TB, root string) string {
	t.Helper()
	for name, text := range f {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(text, "-> "); err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(text), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func loadFrom(dir string) (*Estate, error) {
	return Load(dir, Options{Dialect: func(string) tfconfig.Dialect { return tfconfig.Dialect{OpenTofu: true} }, Memo: new(tfconfig.Memo)})
}

func (f files) load(t testing.TB, dir string) *Estate {
	t.Helper()
	e, err := loadFrom(filepath.Join(f.writeIn(t, t.TempDir()), dir))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func names(targets []*Target) string {
	var list []string
	for _, target := range targets {
		list = append(list, target.Name)
	}
	return strings.Join(list, " ")
}

func TestFindingUnits(t *testing.T) {
	for name, c := range map[string]struct {
		files   files
		dir     string
		want    string
		leftOut int
	}{
		"by backend, cloud, provider or lock file": {
			files: files{
				"a/main.tf": backend, "b/main.tf": "terraform {\n  cloud {}\n}\n", "c/main.tofu": provider, "e/main.tf": plain,
				"d/main.tf": plain, "d/.terraform.lock.hcl": "", "f/main.tf.json": `{"terraform": {"backend": {"local": {}}}}`, "g/.terraform.lock.hcl": "",
			},
			want: "a b c d f", leftOut: 1,
		},
		"modules are not units unless they have a backend": {
			files: files{"a/main.tf": provider + calls("../lib"), "lib/main.tf": provider, "modules/x/main.tf": provider, "modules/y/main.tf": backend},
			want:  "a modules/y", leftOut: 2,
		},
		"hidden folders, examples and tests are skipped": {
			files: files{
				"a/main.tf": backend, ".git/x/main.tf": backend, "a/.terraform/modules/m/main.tf": backend, "examples/x/main.tf": backend,
				"a/tests/main.tf": backend, "test/x/main.tf": backend, "fixtures/main.tf": backend, "templates/main.tf": backend,
				"a/data/modules/modules.json": "{}", "a/data/modules/m/main.tf": backend,
			},
			want: "a", leftOut: 5,
		},
		"a test folder with a backend, beside others like it, is an environment": {
			files: files{
				"envs/prod/main.tf": backend, "envs/test/main.tf": backend, "envs/test/fixtures/main.tf": backend, "envs/examples/main.tf": backend,
				"live/prod/app/main.tf": backend, "live/test/app/main.tf": backend, "live/test/probe/main.tf": backend, "live/test/helper/main.tf": provider,
				"examples/prod/main.tf": backend, "examples/test/main.tf": backend, "envs/prod/test/main.tf": backend,
			},
			want: "envs/prod envs/test live/prod/app live/test/app live/test/probe", leftOut: 6,
		},
		"a folder that only a test calls is no unit": {
			files: files{
				"a/main.tf": provider, "a/setup/main.tf": provider, "b/main.tf": provider, "stubs/main.tf": provider,
				"a/a.tftest.hcl":       "run \"r\" {\n  module {\n    source = \"./setup\"\n  }\n}\nrun \"self\" {\n  module {\n    source = \"./\"\n  }\n}\n",
				"b/tests/b.tftest.hcl": "run \"r\" {\n  module {\n    source = \"../stubs\"\n  }\n}\n",
			},
			want: "a b", leftOut: 2,
		},
		"but not at or above the folder asked for": {
			files: files{FileName: "", "a/main.tf": backend, "examples/x/main.tf": backend, "examples/tests/main.tf": backend}, dir: "examples",
			want: "examples/x", leftOut: 1,
		},
		"units nest, and files may be links": {
			files: files{"main.tf": backend, "a/main.tf": "-> ../main.tf", "a/b/main.tf": backend, "again": "-> a"},
			want:  ". a a/b",
		},
		"with no marks, all that nothing calls": {
			files: files{"a/main.tf": calls("../lib"), "b/main.tf": plain, "lib/main.tf": plain, "modules/x/main.tf": plain},
			want:  "a b", leftOut: 2,
		},
		"and so if only a module is marked": {
			files: files{"main.tf": calls("./lib"), "lib/main.tf": provider}, want: ".", leftOut: 1,
		},
		"a call through a link counts": {
			files: files{"a/main.tf": backend + calls("./lib"), "a/lib": "-> ../lib", "lib/main.tf": provider}, want: "a", leftOut: 1,
		},
		"a broken file drops no unit": {
			files: files{"a/main.tf": backend, "b/main.tf": "terraform {{\n  backend \"local\" {}\n}\n"}, want: "a b",
		},
		"a match is a unit, unless it is excluded": {
			files: files{
				FileName:            "exclude = [\"old\", \"docs/**\"]\nunit \"**/x\" {}\nunit \".ci/*\" {}\n",
				"modules/x/main.tf": plain, "examples/x/main.tf": plain, "old/x/main.tf": backend, ".ci/y/main.tf": plain, ".other/x/main.tf": backend, "docs/a.md": "",
			},
			want: ".ci/y examples/x modules/x", leftOut: 1,
		},
		"the file is found from below": {
			files: files{FileName: "", "envs/a/main.tf": backend, "envs/a2/main.tf": backend, "b/main.tf": backend}, dir: "envs/a", want: "envs/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := c.files.load(t, c.dir)
			if got := names(e.Targets()); got != c.want || e.LeftOut() != c.leftOut {
				t.Errorf("found %q and left out %d; want %q and %d", got, e.LeftOut(), c.want, c.leftOut)
			}
		})
	}
}

func TestAFileInASharedFolderIsNotTheEstates(t *testing.T) {
	shared := files{FileName: "not HCL", "mine/main.tf": backend}.writeIn(t, t.TempDir())
	if err := os.Chmod(shared, 0o777|os.ModeSticky); err != nil {
		t.Fatal(err)
	}
	if e, err := loadFrom(filepath.Join(shared, "mine")); err != nil || names(e.Targets()) != "." {
		t.Errorf("the file above was read: %v", err)
	}
}

const described = `# Blocks add up.
unit "envs/*/app" {
  after          = ["${unit.path}/../db"]
  var_files      = ["vars/${unit.parent}.tfvars"]
  backend_config = ["${unit.path}/backend.tfbackend", "key=${unit.name}"]
  env            = { PROFILE = unit.parent, KEPT = 1 }
}
unit "envs/**/app" {
  workspaces = ["default", "blue"]
  var_files  = ["vars/${unit.workspace}.tfvars"]
  env        = { PROFILE = "${unit.parent}-${unit.workspace}" }
}
`

func TestBlocksAddUp(t *testing.T) {
	for form, text := range map[string]string{
		"clean":               described,
		"as Windows saves it": "\ufeff" + strings.ReplaceAll(described, "\n", "  \r\n"),
	} {
		t.Run(form, func(t *testing.T) {
			e := files{FileName: text, "envs/pré [1]/app/main.tf": backend, "envs/pré [1]/db/main.tf": backend}.load(t, ".")
			app, blue := e.Units[0], e.Units[0].Targets[1]
			got := []string{names(app.Targets), blue.After[0].To.Name, blue.After[0].Source, e.name(blue.BackendConfig[0].Value), blue.BackendConfig[1].Value}
			for _, file := range blue.VarFiles {
				got = append(got, e.name(file.Value))
			}
			want := []string{
				"envs/pré [1]/app@default envs/pré [1]/app@blue", "envs/pré [1]/db", "tfcache.hcl:3", "envs/pré [1]/app/backend.tfbackend", "key=app",
				"vars/pré [1].tfvars", "vars/blue.tfvars", "KEPT=1", "PROFILE=pré [1]", "PROFILE=pré [1]-blue",
			}
			if diff := cmp.Diff(want, append(got, blue.Env...)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

var mistakes = map[string]string{
	"cache_dir = \"x\"":                                    `:1: Unsupported argument`,
	"\nexclude = [\n  \"a\",\n  \"gone/**\",\n]":           `:4: exclude: "gone/**" matches nothing`,
	"exclude = \"a\"":                                      `:1: exclude takes a list of strings`,
	"unit \"nope/*\" {}":                                   `:1: unit "nope/*" matches no folder`,
	"unit \"[\" {}":                                        `:1: "[" is not a pattern`,
	"unit \"a\" {":                                         `:1: Unclosed configuration block`,
	"unit \"a\" {\n  aftr = []\n}":                         `:2: Unsupported argument. An argument named "aftr" is not expected here. Did you mean "after"?`,
	"unit \"a\" {\n  after = [\"b\"]\n}":                   `:2: after: "b" matches no unit`,
	"unit \"a\" {\n  not_after = [\"modules/m\"]\n}":       `:2: not_after: "modules/m" matches no unit: modules/m is left out`,
	"unit \"a\" {\n  after = [null]\n}":                    `:2: after takes a list of strings`,
	"unit \"a\" {\n  var_files = [\"\"]\n}":                `:2: var_files holds an empty string`,
	"unit \"a\" {\n  watch = [\"zones/*\"]\n}":             `:2: watch: "zones/*" matches nothing`,
	"unit \"a\" {\n  workspaces = [\"../x\"]\n}":           `:2: workspaces: the client allows no name like "../x"`,
	"unit \"a\" {\n  backend_config = [unit.workspace]\n}": `:2: Unsupported attribute`,
	"unit \"a\" {\n  env = { TF_WORKSPACE = \"blue\" }\n}": `:2: env cannot set TF_WORKSPACE; write workspaces = ["blue"]`,
	"unit \"a\" {\n  env = { \"A=B\" = \"c\" }\n}":         `:2: env: "A=B" cannot be set`,
	"unit \"a\" {\n  env = [\"A\"]\n}":                     `:2: env takes names and strings`,
}

func TestMistakesNameTheirLine(t *testing.T) {
	root := files{"a/main.tf": backend, "modules/m/main.tf": plain}.writeIn(t, t.TempDir())
	for text, want := range mistakes {
		if _, err := loadFrom(files{FileName: text}.writeIn(t, root)); err == nil || !strings.Contains(err.Error(), FileName+want) {
			t.Errorf("%q gave %v; want %s", text, err, want)
		}
	}
}

func TestAnEstateBelowIsNotRunWithoutItsFile(t *testing.T) {
	root := files{"infra/" + FileName: "", "infra/a/main.tf": backend}.writeIn(t, t.TempDir())
	if _, err := loadFrom(root); err == nil || !strings.Contains(err.Error(), "infra/tfcache.hcl describes an estate of its own") {
		t.Errorf("got %v", err)
	}
}

func FuzzDescription(f *testing.F) {
	f.Add(described)
	for text := range mistakes {
		f.Add(text)
	}
	root := files{"a/main.tf": backend, "envs/x/app/main.tf": backend, "envs/x/db/main.tf": backend}.writeIn(f, f.TempDir())
	f.Fuzz(func(t *testing.T, text string) {
		if strings.HasPrefix(text, "-> ") || strings.Contains(text, "watch") && !strings.Contains(text, `watch = ["zones/*"]`) {
			t.Skip("it would be a link, or could search the whole disk")
		}
		if _, err := loadFrom(files{FileName: text}.writeIn(t, root)); err != nil && !strings.Contains(err.Error(), FileName) {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
