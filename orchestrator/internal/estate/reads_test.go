package estate

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// loadWith reads an estate with the user's environment and arguments.
func (f files) loadWith(t *testing.T, env, args string) *Estate {
	t.Helper()
	e, err := Load(f.writeIn(t, t.TempDir()), Options{
		Dialect:   func(string) tfconfig.Dialect { return tfconfig.Dialect{OpenTofu: true} },
		Workspace: func(_ string, env client.Env) string { return env.Get("TF_WORKSPACE") },
		Env:       strings.Fields(env), Args: strings.Fields(args),
	})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// traced lists an estate's edges as "app>net", and then why its other reads give none.
func traced(e *Estate) string {
	var edges, whys []string
	for _, target := range e.Targets() {
		for _, edge := range target.After {
			edges = append(edges, target.Name+">"+edge.To.Name)
		}
		for _, read := range target.Unresolved {
			whys = append(whys, read.Why)
		}
	}
	return strings.Join(append(edges, whys...), " ")
}

func readsWith(arguments, kind, settings string) string {
	return strings.Replace(reads(kind, settings), "{\n", "{\n"+arguments+"\n", 1)
}

func TestReadsAreTracedToTheUnitThatKeepsTheState(t *testing.T) {
	const (
		s3, azure = `bucket = "b", key = "net"`, `storage_account_name = "s", container_name = "c", key = "net"`
		pg        = `conn_str = "postgres://me:hunter2@db/states", schema_name = "net"`
		cloud     = "terraform {\n cloud {\n organization = \"acme\"\n workspaces { name = \"net\" }\n }\n}\n"
		edge      = "app>net"
		keyed     = "variable \"key\" {}\n"
	)
	for name, c := range map[string]struct {
		net, app, env, args string
		more                files
		want                string
	}{
		"local":              {net: provider, app: readsUnit("net"), want: edge},
		"local, with a path": {net: keeps("local", `path = "../state/net"`), app: reads("local", `path = "${path.module}/../state/net"`), want: edge},
		"s3":                 {net: keeps("s3", s3), app: reads("s3", s3+`, region = var.region`), want: edge},
		"gcs":                {net: keeps("gcs", `bucket = "b", prefix = "net/"`), app: reads("gcs", `bucket = "b", prefix = "net"`), want: edge},
		"azurerm":            {net: keeps("azurerm", azure), app: reads("azurerm", azure), want: edge},
		"pg":                 {net: keeps("pg", pg), app: reads("pg", `schema_name = "net"`), env: "PG_CONN_STR=postgres://reader@db/states", want: edge},
		"http":               {net: keeps("http", ""), app: reads("http", `address = "https://h/net"`), more: files{FileName: `unit "net" { env = { TF_HTTP_ADDRESS = "https://h/net" } }`}, want: edge},
		"remote":             {net: cloud, app: reads("remote", `organization = "acme", workspaces = { name = "net" }`), want: edge},
		"tfe_outputs":        {net: cloud, app: "provider \"tfe\" { organization = \"acme\" }\ndata \"tfe_outputs\" \"r\" { workspace = \"net\" }", want: edge},

		"a whole config in a local": {net: keeps("s3", s3), app: "locals { c = { " + s3 + " } }\ndata \"terraform_remote_state\" \"r\" {\nbackend = \"s3\"\nconfig = merge(local.c, { role = a_b.c.arn })\n}", want: edge},
		"a config block":            {net: keeps("s3", s3), app: "data \"terraform_remote_state\" \"r\" {\nbackend = \"s3\"\nconfig {\nbucket = \"b\"\nkey = \"net\"\n}\n}", want: edge},
		"a typed variable":          {net: keeps("s3", s3), app: keyed + reads("s3", `bucket = "b", key = var.key`), args: "plan -var key=net", more: files{FileName: `unit "app" { vars = { key = "other" } }`}, want: edge},
		"TF_CLI_ARGS":               {net: keeps("s3", `bucket = "b"`), app: keyed + reads("s3", `bucket = "b", key = var.key`), env: "TF_CLI_ARGS_plan=-var=key=net TF_CLI_ARGS_init=-backend-config=key=net", want: edge},
		"a computed backend":        {net: "locals { key = \"net\" }\n" + keeps("s3", `bucket = "b", key = local.key`), app: reads("s3", s3), want: edge},
		"in a module":               {net: backend, app: calls("../modules/m"), more: files{"modules/m/main.tf": readsUnit("net")}, want: edge},
		"a module's argument": {
			net: keeps("s3", s3), app: "module \"m\" {\nsource = \"${local.lib}/m\"\nfor_each = toset([\"net\", \"db\"])\nkey = each.key\n}\nlocals { lib = \"../modules\" }",
			more: files{"modules/m/main.tf": keyed + reads("s3", `bucket = "b", key = var.key`), "db/main.tf": keeps("s3", `bucket = "b", key = "db"`)}, want: "app>db " + edge,
		},
		"settings from backend_config": {
			net: keeps("s3", ""), app: reads("s3", s3), want: edge,
			more: files{FileName: `unit "net" { backend_config = ["all.tfbackend", "key=${unit.path}"] }`, "all.tfbackend": "bucket = \"b\"\r\n"},
		},
		"settings from the last init": {
			net: keeps("s3", `key = "placeholder"`), app: reads("s3", s3), want: edge,
			more: files{"net/.terraform/terraform.tfstate": `{"backend": {"type": "s3", "config": {"bucket": "b", "key": "net", "endpoints": null}}}`},
		},
		"a workspace's own key": {
			net: keeps("s3", s3), app: reads("s3", `bucket = "b", key = "env:/blue/net"`), more: files{FileName: `unit "net" { workspaces = ["blue", "green"] }`}, want: "app>net@blue",
		},
		"the selected workspace": {net: keeps("s3", s3), app: readsWith("workspace = terraform.workspace", "s3", s3), env: "TF_WORKSPACE=blue", want: edge},
		"a computed workspace": {
			net: keeps("s3", s3), app: readsWith("workspace = a_b.c.name", "s3", s3), more: files{FileName: `unit "net" { workspaces = ["blue", "green"] }`}, want: "app>net@blue app>net@green",
		},
		"a count that is not known": {net: backend, app: readsWith("count = a_b.c.n", "local", `path = "../net/terraform.tfstate"`), want: edge},

		"switched off":            {net: keeps("s3", s3), app: "variable \"on\" { default = false }\n" + readsWith("count = var.on ? 1 : 0", "s3", s3)},
		"its own state":           {net: backend, app: reads("local", "")},
		"dropped by the user":     {net: backend, app: readsUnit("net"), more: files{FileName: `unit "app" { not_after = ["net"] }`}},
		"another bucket":          {net: keeps("s3", s3), app: reads("s3", `bucket = "c", key = "net"`), want: "no unit is known to keep s3 state c/net"},
		"another workspace":       {net: keeps("s3", s3), app: readsWith(`workspace = "blue"`, "s3", s3), want: "no unit is known to keep s3 state b/env:/blue/net; net keeps that backend's default workspace"},
		"another database":        {net: keeps("pg", pg), app: reads("pg", strings.Replace(pg, "@db", "@other", 1)), want: "no unit is known to keep pg state net.states/default there; net keeps one of that name on another server"},
		"another organisation":    {net: cloud, app: "data \"tfe_outputs\" \"r\" { workspace = \"net\" }", env: "TFE_ORGANIZATION=other", want: "no unit is known to keep remote state app.terraform.io/other/net"},
		"a key with no value":     {net: keeps("s3", s3), app: keyed + reads("s3", `bucket = "b", key = var.key`), want: "its key is computed from var.key, which has no value"},
		"a sensitive address":     {net: backend, app: "variable \"url\" { sensitive = true }\n" + reads("http", "address = var.url"), env: "TF_VAR_url=https://h/hunter2", want: "no unit is known to keep that state, whose address is sensitive"},
		"a backend's absent file": {net: keeps("s3", s3), app: reads("s3", s3), more: files{FileName: `unit "net" { backend_config = ["absent"] }`}, want: "no unit is known to keep s3 state b/net"},
		"an unknown backend":      {net: backend, app: reads("etcd", `path = "net"`), want: "the etcd backend is not followed"},
	} {
		all := files{"net/main.tf": c.net, "app/main.tf": backend + c.app}
		maps.Copy(all, c.more)
		if got := traced(all.loadWith(t, c.env, c.args)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEachEnvironmentFollowsTheOneThatItReads(t *testing.T) {
	e := files{
		FileName: `unit "*" {
  environments   = ["dev", "prod"]
  backend_config = ["key=${unit.environment}/${unit.name}"]
  var_files      = ["${unit.environment}.tfvars"]
}`,
		"dev.tfvars": `reads = "prod"`, "prod.tfvars": `reads = "prod"`,
		"net/main.tf": keeps("s3", `bucket = "b"`),
		"app/main.tf": keeps("s3", `bucket = "b"`) + "variable \"reads\" {}\n" + reads("s3", `bucket = "b", key = "${var.reads}/net"`) +
			`output "id" { value = data.terraform_remote_state.r.outputs.vpc }`,
	}.loadWith(t, "", "")
	if got := traced(e); got != "app@dev>net@prod app@prod>net@prod" {
		t.Errorf("got %s", got)
	}
	app := e.Targets()[0]
	if names, all := app.OutputsUsed(app.Reads[0].Address); fmt.Sprint(names, all) != "[vpc] false" || app.Reads[0].Upstream.Name != "net@prod" {
		t.Errorf("%v uses %v, %v", app.Reads, names, all)
	}
}

func TestUnitsThatDifferOnlyInTheirWorkspacePrefixShareNothing(t *testing.T) {
	prefixed := func(name string) string { return `bucket = "b", key = "k", workspace_key_prefix = "` + name + `"` }
	e := files{
		FileName:      `unit "*" { workspaces = ["prod"] }`,
		"net/main.tf": keeps("s3", prefixed("net")),
		"db/main.tf":  keeps("s3", prefixed("db")) + readsWith("workspace = terraform.workspace", "s3", prefixed("net")),
		"app/main.tf": keeps("s3", prefixed("app")) + readsWith("workspace = terraform.workspace", "s3", prefixed("db")),
	}.loadWith(t, "", "")
	if got := traced(e); got != "app@prod>db@prod db@prod>net@prod" {
		t.Errorf("got %s", got)
	}
	for _, target := range e.Targets() {
		if target.SharesStateWith != nil {
			t.Errorf("%s shares its state with %s", target.Name, target.SharesStateWith.Name)
		}
	}
}

func TestUnitsThatNameOneStateAreFoundHoweverTheyNameIt(t *testing.T) {
	for name, c := range map[string]struct{ a, b, described, env string }{
		"pg":              {a: keeps("pg", `conn_str = "postgres://a:1@db/s"`), b: keeps("pg", `conn_str = "host=db dbname=s user=b"`)},
		"the environment": {a: keeps("http", ""), b: keeps("http", ""), env: "TF_HTTP_ADDRESS=https://h/s"},
		"TF_CLI_ARGS":     {a: keeps("consul", `path = "a"`), b: keeps("consul", `path = "b"`), env: "TF_CLI_ARGS_init=-backend-config=path=s"},
		"backend_config":  {a: keeps("gcs", ""), b: keeps("gcs", `bucket = "b"`), described: `unit "a" { backend_config = ["bucket=b"] }`},
	} {
		targets := files{"a/main.tf": c.a, "b/main.tf": c.b, FileName: c.described}.loadWith(t, c.env, "apply").Targets()
		if a, b := targets[0], targets[1]; a.SharesStateWith != b || b.SharesStateWith != a || !a.State.Certain() {
			t.Errorf("%s: the states are %v and %v", name, a.State, b.State)
		}
	}
}

func TestADataFolderThatUnitsShareSaysNothingOfTheirStates(t *testing.T) {
	e := files{
		"data/terraform.tfstate": `{"backend": {"type": "s3", "config": {"bucket": "b", "key": "app"}}}`,
		"net/main.tf":            keeps("s3", `bucket = "b", key = "net"`),
		"app/main.tf":            keeps("s3", `bucket = "b", key = "app"`) + reads("s3", `bucket = "b", key = "net"`),
	}.loadWith(t, "TF_DATA_DIR=../data", "plan")
	if got, other := traced(e), e.Targets()[0].SharesStateWith; got != "app>net" || other != nil {
		t.Errorf("got %q, and a state shared with %v", got, other)
	}
}
