package estate

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// stacks has three units, of which one has no environments.
func stacks(more string) files {
	return files{
		FileName: `
unit "stacks/*" {
  environments   = discover("${unit.path}/env/*/backend.tfvars")
  backend_config = ["${unit.path}/env/${unit.environment}/backend.tfvars"]
  var_files      = ["common.tfvars", "${unit.path}/env/${unit.environment}/terraform.tfvars"]
  vars           = { name = unit.environment, zones = [for z in ["a", "b"] : upper(z)] }
  env            = { PROFILE = unit.environment }
}
` + more,
		"stacks/app/main.tf": backend, "stacks/app/env/dev/backend.tfvars": "", "stacks/app/env/prod/backend.tfvars": "", "stacks/app/env/eu-qa/backend.tfvars": "",
		"stacks/app/env/README.md": "", "stacks/app/env/empty/notes.txt": "", "stacks/app/env/.old/backend.tfvars": "",
		"stacks/net[1]/main.tf": backend, "stacks/net[1]/env/dev/backend.tfvars": "", "stacks/net[1]/env/prod/backend.tfvars": "",
		"stacks/dns/main.tf": backend,
	}
}

func named(t *testing.T, e *Estate, name string) *Target {
	t.Helper()
	at := slices.IndexFunc(e.Targets(), func(target *Target) bool { return target.Name == name })
	if at < 0 {
		t.Fatalf("%s is not among %s", name, names(e.Targets()))
	}
	return e.Targets()[at]
}

func inputsOf(e *Estate, target *Target) (inputs []string) {
	for _, input := range slices.Concat(target.BackendConfig, target.VarFiles) {
		inputs = append(inputs, e.name(input.Value))
	}
	for _, entry := range slices.Concat(target.VarArgs(), target.Env) {
		inputs = append(inputs, filepath.ToSlash(entry))
	}
	return inputs
}

func TestEachEnvironmentHasItsOwnInputs(t *testing.T) {
	e := stacks("").load(t, ".")
	if got, want := names(e.Targets()), "stacks/app@dev stacks/app@eu-qa stacks/app@prod stacks/dns stacks/net[1]@dev stacks/net[1]@prod"; got != want {
		t.Fatalf("the targets are %s", got)
	}
	for name, want := range map[string][]string{
		"stacks/app@prod": {
			"stacks/app/env/prod/backend.tfvars", "common.tfvars", "stacks/app/env/prod/terraform.tfvars",
			"name=prod", `zones=["A", "B"]`, "PROFILE=prod", "TF_DATA_DIR=.terraform/environments/prod",
		},
		// It gets all that does not use unit.environment.
		"stacks/dns": {"common.tfvars", `zones=["A", "B"]`},
	} {
		if diff := cmp.Diff(want, inputsOf(e, named(t, e, name))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestVarsReachTheClientInTheTypeThatWasWritten(t *testing.T) {
	const variables = "variable \"loose\" { type = any }\nvariable \"untyped\" {}\n"
	e := files{FileName: `unit "a" { vars = { loose = "1.10", untyped = "1.10" } }`, "a/main.tf": variables}.load(t, ".")
	if got := strings.Join(e.Targets()[0].VarArgs(), " "); got != `loose="1.10" untyped=1.10` {
		t.Errorf("got %s", got)
	}
	root := files{FileName: `unit "a" { vars = { untyped = ["a"] } }`, "a/main.tf": variables}.writeIn(t, t.TempDir())
	_, err := Load(root, Options{Dialect: func(string) tfconfig.Dialect { return tfconfig.Dialect{} }})
	if err == nil || !strings.Contains(err.Error(), `add "type = any" at a/main.tf:2`) {
		t.Errorf("a list for a variable with no type gave %v", err)
	}
}

func TestEnvironmentsNeverShareADataFolder(t *testing.T) {
	for _, c := range []struct{ users, blocks, want string }{
		{want: ".terraform/environments/dev"},
		{users: "data", want: "data/environments/dev"},
		{users: "data", blocks: `env = { TF_DATA_DIR = "own" }`, want: "own/environments/dev"},
	} {
		root := files{FileName: "unit \"a\" {\nenvironments = [\"dev\"]\n" + c.blocks + "\n}", "a/main.tf": backend}.writeIn(t, t.TempDir())
		e, err := Load(root, Options{Dialect: func(string) tfconfig.Dialect { return tfconfig.Dialect{} }, Env: client.Env{"TF_DATA_DIR=" + c.users}})
		if err != nil {
			t.Fatal(err)
		}
		if got := client.Env(e.Targets()[0].Env).Get("TF_DATA_DIR"); filepath.ToSlash(got) != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAfterMeansTheSameEnvironmentWhereThereIsOne(t *testing.T) {
	e := stacks(`
unit "stacks/app" { after = ["stacks/net*", "stacks/dns"] }
unit "stacks/net*" { after = ["${unit.path}@dev"] }
unit "stacks/dns" { workspaces = ["dev", "prod"] }`).load(t, ".")
	for name, want := range map[string]string{
		"stacks/app@dev":     "stacks/dns@dev stacks/net[1]@dev",
		"stacks/app@eu-qa":   "stacks/dns@dev stacks/dns@prod stacks/net[1]@dev stacks/net[1]@prod",
		"stacks/net[1]@dev":  "",
		"stacks/net[1]@prod": "stacks/net[1]@dev",
	} {
		var after []*Target
		for _, edge := range named(t, e, name).After {
			after = append(after, edge.To)
		}
		if names(after) != want {
			t.Errorf("%s is after %q, want %q", name, names(after), want)
		}
	}
}

func TestUnitsMayFollowEachOtherInDifferentEnvironments(t *testing.T) {
	e := files{"a/main.tf": backend, "b/main.tf": backend, FileName: `
unit "*" { environments = ["dev", "prod"] }
unit "a" { after = unit.environment == "dev" ? ["b"] : [] }
unit "b" { after = unit.environment == "prod" ? ["a"] : [] }`}.load(t, ".")
	if order, cycle, err := e.Order(e.Targets()); err != nil || cycle != nil || len(order) != 2 {
		t.Errorf("got %v, %v, %v", order, cycle, err)
	}
}

func TestAnEnvironmentCanBeAWorkspace(t *testing.T) {
	e := files{"a/main.tf": backend, "b/main.tf": backend, FileName: `
unit "*" { environments = ["dev", "prod"] }
unit "a" { workspaces = ["${unit.name}-${unit.environment}"] }
unit "b" { workspaces = unit.environment == "prod" ? ["blue", "green"] : [] }`}.load(t, ".")
	if got := names(e.Targets()); got != "a@dev a@prod b@dev b@prod@blue b@prod@green" || named(t, e, "a@prod").Workspace != "a-prod" {
		t.Errorf("the targets are %s", got)
	}
	for filter, want := range map[string]string{"*@prod": "a@prod b@prod@blue b@prod@green", "b@prod@blue": "b@prod@blue", "a@a-dev": "a@dev"} {
		if targets, err := e.Filter([]string{filter}); names(targets) != want {
			t.Errorf("%s gave %q, %v", filter, names(targets), err)
		}
	}
}

func TestChoosingEnvironments(t *testing.T) {
	e := stacks("").load(t, ".")
	for patterns, want := range map[string]string{
		"":          names(e.Targets()),
		"dev":       "stacks/app@dev stacks/net[1]@dev",
		"*-qa prod": "stacks/app@eu-qa stacks/app@prod stacks/net[1]@prod",
		"dev porD":  `--env: "porD" matches no environment; those here are dev, eu-qa, prod`,
		"[":         `--env: "[" matches no environment; those here are dev, eu-qa, prod`,
	} {
		targets, err := e.InEnvironments(e.Targets(), strings.Fields(patterns))
		got := names(targets)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", patterns, got, want)
		}
	}
	if e := stacks("").load(t, "stacks/dns"); len(e.Targets()) != 1 {
		t.Fatal(names(e.Targets()))
	} else if _, err := e.InEnvironments(e.Targets(), []string{"dev"}); err == nil || !strings.Contains(err.Error(), "no unit here has environments") {
		t.Errorf("got %v", err)
	}
}

func TestEnvironmentsWithOneStateAreTwins(t *testing.T) {
	for name, c := range map[string]struct {
		config, keys string
		twins        bool
	}{
		"nothing differs":               {config: backend, twins: true},
		"only variables differ":         {config: keeps("s3", ""), keys: `vars = { e = unit.environment }`, twins: true},
		"a local state knows no env":    {config: backend, keys: `env = { E = unit.environment }`, twins: true},
		"no block takes the settings":   {config: provider, keys: `backend_config = ["path=${unit.environment}"]`, twins: true},
		"two files name one state":      {config: backend, keys: `backend_config = ["${unit.environment}.hcl"]`, twins: true},
		"the settings differ":           {config: backend, keys: `backend_config = ["path=${unit.environment}"]`},
		"the workspaces differ":         {config: provider, keys: `workspaces = [unit.environment]`},
		"the address may come from env": {config: keeps("pg", ""), keys: `env = { PG_SCHEMA_NAME = unit.environment }`},
	} {
		e := files{"a/main.tf": c.config, "dev.hcl": `path = "x"`, "prod.hcl": `path = "x"`, FileName: "unit \"a\" {\nenvironments = [\"dev\", \"prod\"]\n" + c.keys + "\n}"}.load(t, ".")
		if twin := e.Targets()[0].Twin(); (twin != nil) != c.twins {
			t.Errorf("%s: the twin is %v", name, twin)
		}
	}
}

func TestAUnitGetsOnlyTheVarsThatItDeclares(t *testing.T) {
	e := files{FileName: `unit "*" { vars = { x = 1, mistyped = 2 } }`, "a/main.tf": backend + plain, "b/main.tf": backend}.load(t, ".")
	// What no unit declares is given all the same, for the client to refuse.
	for name, want := range map[string]string{"a": "mistyped=2 x=1", "b": "mistyped=2"} {
		if got := strings.Join(named(t, e, name).VarArgs(), " "); got != want {
			t.Errorf("%s gets %q", name, got)
		}
	}
}

func TestReadingFiles(t *testing.T) {
	e := files{"a/main.tf": backend, "b/main.tf": backend, "a.json": "\ufeff[\"dev\"]\r\n", FileName: `
unit "*" { environments = fileexists("${unit.name}.json") ? jsondecode(file("${unit.name}.json")) : [] }`}.load(t, "a/..")
	if got := names(e.Targets()); got != "a@dev b" {
		t.Errorf("the targets are %s", got)
	}
}

func TestDiscover(t *testing.T) {
	root := files{"a/dev.s3.tfbackend": "", "a/.s3.tfbackend": "", "a/backend-qa.hcl": "", "a/env/prod/x": "", "a/env/link": "-> prod", "a/env/file": ""}.writeIn(t, t.TempDir())
	for pattern, want := range map[string]string{
		"a/*.s3.tfbackend": "dev", "a/backend-*.hcl": "qa", "a/env/*/x": "link prod", "a/env/*/": "link prod", "a/env/*": "file link prod", "b/../*/env": "a", "gone/*": "",
	} {
		if got, err := Discover(root, pattern); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s gave %q, %v; want %q", pattern, got, err, want)
		}
	}
}

func TestReadingTheUsersEnvironment(t *testing.T) {
	root := files{"a/main.tf": backend, FileName: `unit "a" { vars = { set = get_env("TEAM"), unset = get_env("NONE", "else") } }`}.writeIn(t, t.TempDir())
	e, err := Load(root, Options{Dialect: func(string) tfconfig.Dialect { return tfconfig.Dialect{} }, Env: client.Env{"TEAM=a ${b}"}})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{"set=a ${b}", "unset=else"}, e.Targets()[0].VarArgs()); diff != "" {
		t.Error(diff)
	}
}

func TestMistakesInEnvironmentsNameTheirLine(t *testing.T) {
	root := files{"a/main.tf": backend}.writeIn(t, t.TempDir())
	for keys, want := range map[string]string{
		`environments = discover("a/envs/*")`: `environments is empty for every unit that "a" matches`,
		`environments = discover("a/*/*")`:    `must have exactly one *`,
		`environments = ["../x"]`:             `"../x" cannot name an environment`,
		`environments = [".."]`:               `".." cannot name an environment`,
		`environments = ["dev", "DEV"]`:       `would share a data folder`,
		`environments = [unit.environment]`:   `environments uses unit.environment, which has no value here`,
		`var_files = [unit.environment]`:      `var_files uses unit.environment, which has no value here`,
		`after = ["a@dev"]`:                   `matches no environment or workspace`,
		`vars = ["a"]`:                        `vars takes names and values`,
		`vars = { a = null }`:                 `vars takes names and values`,
		`vars = { "a=b" = 1 }`:                `"a=b" cannot be given as a variable`,
		`vars = { a = [1 / 0] }`:              `"a" cannot be given as a variable`,
		`vars = { a = get_env("NONE") }`:      `NONE is not set`,
	} {
		_, err := loadFrom(files{FileName: "unit \"a\" {\n" + keys + "\n}"}.writeIn(t, root))
		if err == nil || !strings.HasPrefix(err.Error(), FileName+":2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v; want %s", keys, err, want)
		}
	}
}

func BenchmarkOrdering5000UnitsInThreeEnvironments(b *testing.B) {
	all := files{FileName: `unit "*/*" {
  environments   = discover("${unit.path}/*.tfbackend")
  backend_config = ["${unit.path}/${unit.environment}.tfbackend"]
  vars           = { environment = unit.environment }
}`}
	for i := range 5000 {
		unit := fmt.Sprintf("e%d/u%d/", i/10, i%10)
		all[unit+"main.tf"] = keeps("s3", "") + "variable \"environment\" {}\n" + reads("s3", fmt.Sprintf(`bucket = var.environment, key = "%d"`, i-1))
		for _, name := range []string{"dev", "uat", "prod"} {
			all[unit+name+".tfbackend"] = fmt.Sprintf("bucket = %q\nkey = \"%d\"\n", name, i)
		}
	}
	root := all.writeIn(b, b.TempDir())
	for b.Loop() {
		e, err := loadFrom(root)
		if err != nil {
			b.Fatal(err)
		}
		if order, _, err := e.Order(e.Targets()); err != nil || len(order) != 3*4999 {
			b.Fatal(len(order), err)
		}
	}
}
