//go:build linux

package fastplan

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// describing names a thing for the folder and the environment of its provider.
const describing = `data "widget_process" "this" {}
resource "widget_thing" "a" { name = "${basename(data.widget_process.this.dir)} ${replace(data.widget_process.this.env, "\n", " ")}" }
`

func TestRunGivesEachProviderItsOwnUnitsFolderAndEnvironment(t *testing.T) {
	t.Parallel()
	bed := newBed(t)
	units := []string{"a", "b", "c"}
	for _, name := range units {
		bed.Write(name+"/main.tf", large+testbed.LocalBackend+describing)
	}
	bed.Write("tfcache.hcl", `unit "*" { env = { WIDGET_UNIT = unit.name } }`)
	logged := bed.OK("tfcache", append(append([]string{"run", "--out-dir", "plans"}, debugging...), "--", "plan")...)
	_, taken := withoutLog(logged)
	if strings.Count(string(taken), "fast") != 2*len(units) || strings.Contains(string(taken), "plain") {
		t.Errorf("want a fast plan and a fast show in each unit: %s", logged)
	}
	for _, name := range units {
		wantText(t, logged, 0, fmt.Sprintf(`"%[1]s AWS_EC2_METADATA_DISABLED=true WIDGET_LOG=widget.log WIDGET_UNIT=%[1]s"`, name))
		bed.Write(name+"/widget.log", "")
	}
	bed.OK("tfcache", "run", "--out-dir", "plans", "--", "apply", "-auto-approve")
	for _, name := range units {
		if events := bed.Read(name + "/widget.log"); strings.Contains(events, "started by tfcache") || !strings.Contains(events, "configured") {
			t.Errorf("%s was applied behind the proxy, or not at all:\n%s", name, events)
		}
	}
}

func TestTheFastPlanCanBeTurnedOffAndLeavesSmallProvidersAlone(t *testing.T) {
	t.Parallel()
	u := loneUnit(t, large+thing)
	small := u.In("small")
	small.Write("main.tf", testbed.Requires("acme/widget")+thing)
	small.OK("tfcache", "exec", "--", "tofu", "init")
	for _, c := range []struct {
		shell testbed.Shell
		args  string
	}{
		{u.Shell, "run --fast-plan=false --filter . -- plan"}, {u.With("TFCACHE_FAST_PLAN=false"), "exec -- tofu plan"},
		{small, "run -- plan"}, {small, "exec -- tofu plan"},
	} {
		c.shell.Write("widget.log", "")
		c.shell.OK("tfcache", strings.Fields(c.args)...)
		if events := c.shell.Read("widget.log"); strings.Contains(events, "started by tfcache") || !strings.Contains(events, "started by tofu") {
			t.Errorf("%s in %s:\n%s", c.args, c.shell.Dir, events)
		}
	}
}

// wrap puts a script in front of the unit's client. In it, CLIENT is the real one.
func (u *unit) wrap(script string) {
	u.client.Path = u.Path("manager/tofu")
	testbed.Must(u.t, os.MkdirAll(u.Path("manager"), 0o755))
	testbed.WriteProgram(u.t, u.client.Path, "#!/bin/sh\nCLIENT="+testbed.Tool(u.t, tools.OpenTofu)+"\n"+script+"\n")
}

func TestBehindAVersionManager(t *testing.T) {
	t.Parallel()
	first := loneUnit(t, large)
	const planning = `case "$1" in plan) ;; *) exec "$CLIENT" "$@";; esac` + "\n"
	for name, c := range map[string]struct {
		script string
		want   way
		text   string
	}{
		"that adds credentials":   {`export WIDGET_ACCOUNT=production; "$CLIENT" "$@"`, fast, "WIDGET_ACCOUNT=production"},
		"that adds arguments":     {planning + `exec "$CLIENT" "$@" -destroy`, plain, "No changes"},
		"that adds hidden flags":  {planning + `TF_CLI_ARGS_plan=-destroy exec "$CLIENT" "$@"`, plain, "No changes"},
		"that plans another unit": {planning + `cd nested && exec "$CLIENT" "$@"`, plain, `"nested AWS_EC2`},
		"that runs an init":       {planning + `"$CLIENT" init -help >/dev/null && exec "$CLIENT" "$@"`, plain, "1 to add"},
		"that runs two clients":   {planning + `"$CLIENT" "$@" && WIDGET_SECOND=1 "$CLIENT" "$@"`, plain, "WIDGET_SECOND=1"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUnit(t, first.bed, first.client, large+describing)
			u.Write("nested/main.tf", large+describing)
			u.In("nested").OK("tfcache", u.beneathExec("init")...)
			u.wrap(c.script)
			wantText(t, u.same(c.want, "plan"), 0, c.text)
		})
	}
}

func TestAConstraintThatAWrapperAddsIsStillChecked(t *testing.T) {
	t.Parallel()
	u := loneUnit(t, large+thing)
	u.Write("newer", testbed.Requires("large/widget > 1.0.0"))
	u.wrap(`[ "$1" = plan ] && cp newer newer_override.tf; exec "$CLIENT" "$@"`)
	expected := u.Run(u.client.Path, "plan")
	testbed.Must(t, os.Remove(u.Path("newer_override.tf")))
	wantText(t, u.sameAs(expected, plain, u.beneathExec("plan")), 1, "Inconsistent dependency lock file")
}

func TestAClientThatBehavesDifferentlyBehindTheProxyPlansPlainly(t *testing.T) {
	t.Parallel()
	u := loneUnit(t, large+thing)
	u.wrap(`case "$*$TF_REATTACH_PROVIDERS" in *plan*Pid*) echo "Warning: attached providers";; esac; exec "$CLIENT" "$@"`)
	u.same(plain, "plan")
	wantText(t, u.Run("tfcache", "doctor", "--tf-path", u.client.Path), 0, "it plans the same with attached providers")
}

func TestBeneathTerragruntUnitsShareOneSchema(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, tools.Terragrunt)
	bed := newBed(t)
	events := bed.Write("events", "")
	shell := bed.With("TG_NON_INTERACTIVE=true", "TG_NO_COLOR=true", "WIDGET_LOG="+events)
	shell.Write("module/main.tf", large+"variable \"name\" {}\n"+`resource "widget_thing" "a" { name = var.name }`)
	for _, name := range []string{"a", "b", "c"} {
		shell.Write(name+"/terragrunt.hcl", fmt.Sprintf("terraform { source = \"../module\" }\ninputs = { name = \"unit %s\" }\n", name))
	}
	wantText(t, shell.OK("tfcache", "exec", "--", "terragrunt", "run", "--all", "--", "plan", "-out=plan"), 0, `"unit a"`, `"unit b"`, `"unit c"`)
	if log := shell.Read(events); strings.Count(log, "asked for its schema") != 1 || strings.Contains(log, "started by tofu") {
		t.Errorf("want one request for the schema, behind the proxy:\n%s", log)
	}
	wantText(t, shell.OK("terragrunt", "run", "--all", "--", "apply", "plan"), 0, "1 added")
}

// s3Backend keeps a state, and its lock, in a bucket on MinIO.
func s3Backend(bucket *minio.Bucket) string {
	return fmt.Sprintf(`terraform {
  backend "s3" {
    bucket                      = %q
    key                         = "unit.tfstate"
    region                      = "us-east-1"
    endpoints                   = { s3 = %q }
    use_path_style              = true
    use_lockfile                = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
    skip_s3_checksum            = true
  }
}
`, bucket.Name, bucket.Options().Endpoint)
}

// eachNewestClient runs a test on the newer OpenTofu and on Terraform, with a bucket of its own.
func eachNewestClient(t *testing.T, test func(*testing.T, testbed.Client, *minio.Bucket)) {
	server := minio.Start(t)
	for _, tool := range []tools.Tool{tools.OpenTofu, tools.Terraform} {
		t.Run(tool.Name, func(t *testing.T) { test(t, testbed.PinnedClient(t, tool), server.Bucket(t)) })
	}
}

func TestInvisibleWithStateOnS3(t *testing.T) {
	t.Parallel()
	bed := newBed(t)
	eachNewestClient(t, func(t *testing.T, client testbed.Client, bucket *minio.Bucket) {
		bed.Shell = bed.With(bucket.Env()...)
		u := newUnit(t, bed, client, large+s3Backend(bucket)+thing+relic)
		u.change(large + s3Backend(bucket) + describing)
		// The backend rewrites this in the client's own process, and its providers must see that.
		u.Shell = u.With("AWS_EC2_METADATA_DISABLED=TRUE")
		// The run that is given up must free the lock, or the next could not take it.
		wantText(t, u.samePlan(fastAgain), 2, "widget_relic.b", "AWS_EC2_METADATA_DISABLED=true")
	})
}
