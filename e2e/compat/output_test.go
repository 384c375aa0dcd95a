package compat

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfcache/tfcache/internal/testbed"
)

// noteJSON notes the path and type of each value in a document.
func (e *examination) noteJSON(subject, text string) {
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, field := range value {
				walk(path+"."+key, field)
			}
		case []any:
			for _, item := range value {
				walk(path+"[]", item)
			}
		case nil:
		default:
			e.note("json %s: %s %T", subject, path, value)
		}
	}
	var document any
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		e.t.Errorf("%s gave no JSON: %v\n%s", subject, err, text)
	}
	walk("", document)
}

// The estate uses every key of tfcache.hcl, and is made to fill the optional fields of the output.
var estate = map[string]string{
	"tfcache.hcl": `exclude = ["legacy"]
unit "app" {
  after          = ["db"]
  not_after      = ["other"]
  var_files      = ["${unit.name}.tfvars"]
  backend_config = ["path=${unit.path}.tfstate"]
  env            = { PARENT = unit.parent }
  watch          = ["*.tfvars"]
}
unit "other" { workspaces = ["default"] }`,
	"app.tfvars":     "",
	"legacy/main.tf": testbed.LocalBackend,
	"lib/main.tf":    `variable "unused" {}`,
	"other/main.tf":  testbed.LocalBackend + testbed.Requires("acme/gadget ~> 1.9.0") + `module "pet" { source = "acme/pet/null" }` + "\n" + `module "lib" { source = "../lib" }`,
	"db/main.tf":     testbed.LocalBackend + `resource "terraform_data" "a" { triggers_replace = 1 }` + "\n" + `resource "terraform_data" "b" {}`,
	"app/main.tf": testbed.LocalBackend + `data "terraform_remote_state" "elsewhere" {
  count   = 0
  backend = "local"
  config  = { path = "../absent.tfstate" }
}`,
}

func (e *examination) examineOutput() {
	for name, text := range estate {
		e.Write("estate/"+name, text)
	}
	testbed.Must(e.t, os.Remove(e.Path("estate/main.tf")))
	shell := e.In("estate")
	printed := func(args ...string) {
		got := shell.Run("tfcache", append(args, "--json")...)
		if got.Stdout == "" {
			e.t.Error(got)
		}
		e.noteJSON(args[0], got.Stdout)
	}

	printed("graph")
	for _, key := range []string{"exclude", "after", "not_after", "var_files", "backend_config", "env", "watch", "workspaces"} {
		e.note("estate-key %s", key) // graph refuses a key that it does not know
	}
	printed("warm")
	printed("lock")
	shell.Write("other/main.tf", strings.Replace(estate["other/main.tf"], "~> 1.9.0", "< 1.10.0", 1))
	printed("lock", "--upgrade", "--platform", "darwin_arm64")
	shell.Write("db/absent.tf", testbed.Requires("acme/absent"))
	printed("lock", "--filter", "db")
	testbed.Must(e.t, os.Remove(shell.Path("db/absent.tf")))

	shell.OK("tfcache", "run", "--filter", "db", "--", "apply", "-auto-approve")
	shell.Write("db/main.tf", testbed.LocalBackend+`resource "terraform_data" "a" { triggers_replace = 2 }`)
	shell.Run("tfcache", "run", "--report-file", "report.json", "--trace-file", "trace.json", "--", "plan") // "other" fails
	e.noteJSON("run --report-file", shell.Read("report.json"))
	e.noteJSON("run --trace-file", shell.Read("trace.json"))
	shell.OK("tfcache", "run", "--filter", "db", "--report-file", "report.csv", "--", "validate")
	header, _, _ := strings.Cut(shell.Read("report.csv"), "\n")
	for i, column := range strings.Split(header, ",") {
		e.note("csv run --report-file: column %d %s", i+1, column)
	}

	printed("ls")
	printed("doctor", "--server", "https://server.example.test")
	shell.OK("tfcache", "export", "bundle.tar")
	printed("import", "bundle.tar")
	e.damageArchives()
	printed("verify", "--repair", "--offline")
	printed("prune", "--max-size", "0", "--force")
}

// damageArchives spoils the providers' archives, for verify to find.
func (e *examination) damageArchives() {
	testbed.Must(e.t, filepath.WalkDir(e.CacheDir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".zip" {
			return err
		}
		testbed.Must(e.t, os.Remove(path))
		return os.WriteFile(path, []byte("damaged"), 0o600)
	}))
}
