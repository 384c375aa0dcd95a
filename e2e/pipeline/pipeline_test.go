// Package pipeline tests saved plans as CI uses them: each job has a machine and
// a clone of its own, and the jobs share only the plans folder and the backend.
package pipeline

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/httpstate"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/postgres"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

func TestStories(t *testing.T) {
	t.Parallel()
	testbed.Scripts(t, "testdata/stories")
}

// backend is where the units of a test keep their states.
type backend struct {
	name string
	// settings are the lines of a unit's backend block, and of a read's config.
	settings func(unit string) string
	// secret is among those.
	secret string
	env    []string
}

func onS3(t *testing.T) backend {
	bucket := minio.Start(t).Bucket(t)
	return backend{name: "s3", secret: minio.SecretKey, env: bucket.Env(), settings: func(unit string) string {
		return fmt.Sprintf(`
    bucket                      = %q
    key                         = "%s.tfstate"
    region                      = "us-east-1"
    access_key                  = %q
    secret_key                  = %q
    endpoints                   = { s3 = %q }
    use_path_style              = true
    skip_credentials_validation = true
    skip_metadata_api_check     = true
    skip_requesting_account_id  = true
`, bucket.Name, unit, minio.AccessKey, minio.SecretKey, bucket.Endpoint)
	}}
}

func onPostgres(t *testing.T) backend {
	database := postgres.Start(t).Database(t)
	return backend{name: "pg", secret: postgres.Password, settings: func(unit string) string {
		return fmt.Sprintf("\n    conn_str = %q\n    schema_name = %q\n", database, unit)
	}}
}

// onHTTP keeps net's state on upstream, and app's on another server.
func onHTTP(t *testing.T, upstream *httpstate.Server) backend {
	servers := map[string]*httpstate.Server{"net": upstream, "app": httpstate.Start(t)}
	// The password would fail as a template.
	return backend{name: "http", secret: "http-secret", settings: func(unit string) string {
		return fmt.Sprintf("\n    address = %q\n    username = \"ci\"\n    password = \"http-secret$${\"\n    retry_max = 0\n", servers[unit].Address(unit))
	}}
}

// pipeline is a repository in which app reads net's id.
type pipeline struct {
	t          *testing.T
	bed        *testbed.Bed
	client     string
	repository testbed.Shell
	// plans is the folder that the last job left.
	plans string
}

// newPipeline applies the estate, and then plans a change to app.
func newPipeline(t *testing.T, b backend, client tools.Tool) *pipeline {
	p := &pipeline{t: t, bed: testbed.New(t), client: testbed.Tool(t, client)}
	p.bed.Shell = p.bed.With(b.env...).With("TFCACHE_TF_PATH=" + p.client)
	p.repository = p.bed.Repository("repository")
	for _, unit := range []string{"net", "app"} {
		p.repository.Write(unit+"/backend.tf", fmt.Sprintf("terraform {\n  backend %q {%s  }\n}\n", b.name, b.settings(unit)))
	}
	p.repository.Write("net/main.tf", `
variable "id" { default = "net-1" }
variable "unread" { default = null }
output "id" {
  value     = var.id
  sensitive = true
}
output "unread" { value = var.unread }
`)
	p.repository.Write("app/main.tf", fmt.Sprintf(`
variable "size" { default = 1 }
data "terraform_remote_state" "net" {
  backend = %q
  config = {%s  }
}
output "all" {
  value     = "${data.terraform_remote_state.net.outputs.id} size ${var.size}"
  sensitive = true
}
`, b.name, b.settings("net")))
	p.repository.Commit()
	p.repository.OK("tfcache", "run", "--", "apply", "-auto-approve")
	p.job(0, "", "--filter", "app", "--", "plan", "-var", "size=2")
	return p
}

// job runs tfcache on a new machine, which gets a clone and the plans folder.
func (p *pipeline) job(exit int, saying string, args ...string) {
	p.t.Helper()
	runner := p.bed.Runner()
	runner.OK("git", "clone", p.repository.Dir, ".")
	if p.plans != "" {
		testbed.Must(p.t, os.CopyFS(runner.Path("plans"), os.DirFS(p.plans)))
	}
	p.plans = runner.Path("plans")
	result := runner.Run("tfcache", append([]string{"run", "--out-dir", "plans"}, args...)...)
	if result.Exit != exit || !strings.Contains(result.Output(), saying) || strings.Contains(result.Output(), "Warning") {
		p.t.Fatalf("want exit %d, %q and no warning: %s", exit, saying, result)
	}
}

// someoneAppliesNet does so without tfcache.
func (p *pipeline) someoneAppliesNet(flags ...string) {
	p.t.Helper()
	p.repository.In("net").OK(p.client, append([]string{"apply", "-auto-approve"}, flags...)...)
}

func (p *pipeline) appIs(want string) {
	p.t.Helper()
	if got := p.repository.In("app").OK(p.client, "output", "-raw", "all").Stdout; got != want {
		p.t.Fatalf("app is %q, want %q", got, want)
	}
}

func TestAPlanIsAppliedOnlyWhileTheOutputsThatItUsedAreTheSame(t *testing.T) {
	for name, test := range map[string]struct {
		start  func(*testing.T) backend
		client tools.Tool
	}{
		"s3":   {onS3, tools.OpenTofu},
		"pg":   {onPostgres, tools.Terraform},
		"http": {func(t *testing.T) backend { return onHTTP(t, httpstate.Start(t)) }, tools.OldOpenTofu},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := test.start(t)
			p := newPipeline(t, b, test.client)
			index := p.bed.Read(p.plans + "/tfcache-plans.json")
			commit := strings.TrimSpace(p.repository.OK("git", "rev-parse", "HEAD").Stdout)
			if !strings.Contains(index, commit) || !strings.Contains(index, `"state": "`+name+" state ") || strings.Contains(index, b.secret) || strings.Contains(index, "net-1") {
				t.Errorf("the index must have the commit and the state, and no secret:\n%s", index)
			}

			p.someoneAppliesNet("-var=id=net-2")
			p.job(1, "held back: net was changed after this plan was made (id)", "--", "apply")
			p.appIs("net-1 size 1")

			p.job(0, "Changes to Outputs", "--failed", "--", "plan", "-var", "size=2")
			p.someoneAppliesNet("-var=id=net-2", "-var=unread=new")
			p.job(0, "Apply complete", "--", "apply")
			p.appIs("net-2 size 2")
		})
	}
}

func TestAPlanIsHeldBackWhileTheStateThatItUsedCannotBeRead(t *testing.T) {
	t.Parallel()
	upstream := httpstate.Start(t)
	p := newPipeline(t, onHTTP(t, upstream), tools.OpenTofu)
	upstream.SetDown(true)
	p.job(1, "held back: what it read from net cannot be read now", "--", "apply")
	p.appIs("net-1 size 1")
	upstream.SetDown(false)
	p.job(0, "Apply complete", "--failed", "--", "apply")
	p.appIs("net-1 size 2")
}

// testdata/release is an estate and its plans as the first release left them, with the
// older OpenTofu, after "run --out-dir plans -- plan -var size=2". Never regenerate it.
func TestPlansThatTheFirstReleaseSavedStillApply(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Shell = bed.With("TFCACHE_TF_PATH=" + testbed.Tool(t, tools.OldOpenTofu))
	frozen := func() testbed.Shell {
		runner := bed.Runner()
		testbed.Must(t, os.CopyFS(runner.Dir, os.DirFS("testdata/release")))
		return runner
	}
	runner := frozen()
	runner.OK("tfcache", "run", "--out-dir", "plans", "--", "apply", "-auto-approve")
	if state := runner.Read("app/state.json"); !strings.Contains(state, "net-1 size 2") {
		t.Errorf("app's state is:\n%s", state)
	}

	// Their records say nothing of what they used, but the plans themselves do.
	runner = frozen()
	runner.Write("net/state.json", strings.ReplaceAll(runner.Read("net/state.json"), "net-1", "net-2"))
	result := runner.Run("tfcache", "run", "--out-dir", "plans", "--filter", "app", "--", "apply")
	if result.Exit != 1 || !strings.Contains(result.Stderr, "net was changed after this plan was made") {
		t.Error(result)
	}
}
