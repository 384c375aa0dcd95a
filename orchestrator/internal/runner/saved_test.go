package runner

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

var replaces = plan{"Plan: 1 to add, 0 to change, 1 to destroy.\n", `{"format_version":"1.2","resource_changes":[{"address":"a.b","mode":"managed","change":{"actions":["delete","create"]}}]}`}

func replanning(o *Options) { o.Replan = true }

// provisionalChain has planned a change to net's outputs, which makes app and web provisional.
func provisionalChain(t *testing.T, flags string) *rig {
	r := newRig(t, chain)
	r.plans["net"] = changesOutputs
	r.run("plan "+flags, 0, []string{"app provisional: the outputs of net will change"}, r.outDir)
	return r
}

func TestReplanAppliesInOrderWhatTheSavedPlansCover(t *testing.T) {
	r := provisionalChain(t, "-target=a.b -var-file=gone.tfvars -lock=false")
	r.run("apply -auto-approve", 0, []string{"net succeeded", "app succeeded: planned again", "web succeeded: planned again"}, r.outDir, replanning, wide)
	if planned, applied := r.unitsThatRan("plan"), r.unitsThatRan("apply"); planned != "app web" || applied != "net app web" {
		t.Errorf("%q were planned, and %q applied", planned, applied)
	}
	call := r.calls[slices.IndexFunc(r.calls, func(call string) bool { return strings.HasPrefix(call, "app plan") })]
	if !strings.Contains(call, " -target=a.b ") || strings.Contains(call, "gone.tfvars") || strings.Contains(call, "-lock") {
		t.Errorf("the new plan was %q", call)
	}
}

func TestReplanSavesAnUnreviewedPlanAndLeavesItsDependents(t *testing.T) {
	r := provisionalChain(t, "")
	r.plans["app"] = replaces
	r.run("apply -auto-approve", exitReview, []string{
		"app held back: its new plan needs a review: a.b has another action than in the saved plan",
		"web held back: it was provisional (app must be planned again first)",
	}, r.outDir, replanning)
	if planned, applied := r.unitsThatRan("plan"), r.unitsThatRan("apply"); planned != "app" || applied != "net" {
		t.Errorf("%q were planned, and %q applied", planned, applied)
	}
	r.run("apply -auto-approve", 0, []string{"app succeeded", "web succeeded: planned again"}, r.outDir, replanning)
}

func TestAFailureOutranksAReview(t *testing.T) {
	r := provisionalChain(t, "")
	r.plans["app"], r.failures["dns apply"] = replaces, "Error: no\n"
	r.run("apply -auto-approve", 1, []string{"dns failed: apply exited 1"}, r.outDir, replanning)
}

func TestReplanWaitsForADependencyThatIsLeftOutOrHasFailed(t *testing.T) {
	const held = "app held back: it was provisional (the outputs of net will change)"
	r := provisionalChain(t, "")
	r.run("apply -auto-approve", 1, []string{held}, r.outDir, replanning, only("app"))
	r.failures["net apply"] = "Error: no\n"
	r.run("apply -auto-approve", 1, []string{held}, r.outDir, replanning, func(o *Options) { o.IgnoreErrors = true })
}

func TestAReplanThatFailsOrIsRefusedLeavesTheReviewedPlan(t *testing.T) {
	r := provisionalChain(t, "")
	r.failures["app plan"] = "Error: no\n"
	r.run("apply -auto-approve", 1, []string{"app failed: plan exited 1"}, r.outDir, replanning)
	delete(r.failures, "app plan")
	r.plans["app"] = replaces
	r.run("apply -auto-approve", 1, []string{"app failed: --no-destroy refuses its plan"}, r.outDir, replanning, func(o *Options) { o.NoDestroy = true })
	r.run("apply -auto-approve", exitReview, nil, r.outDir, replanning)
}

func TestANewPlanGoesThroughThePlansHooks(t *testing.T) {
	r := provisionalChain(t, "")
	r.write(estate.FileName, chain+hookBlock("after_hook", "policy", `commands = ["plan"]`, "fail"))
	r.run("apply -auto-approve", 1, []string{"net succeeded", `app failed: after_hook "policy" exited 7`}, r.outDir, replanning, r.programs)
	r.run("apply -auto-approve", 1, []string{"app held back: it was provisional (the outputs of net will change)"}, r.outDir, r.programs)
}

func TestAnApplyNamesTheInputsThatDifferFromThePlans(t *testing.T) {
	const read = `locals { policy = file("${path.module}/../policy.json") }`
	for name, test := range map[string]struct{ file, text, want string }{
		"the configuration":   {"app/read.tf", read + "\n", "app: app/read.tf"},
		"a new file":          {"app/new.auto.tfvars", "", "app: app/new.auto.tfvars"},
		"a file that it read": {"policy.json", "[]", "app: policy.json"},
		"a typed var file":    {"app/typed.tfvars", "size = 2", "app: app/typed.tfvars"},
		"its vars":            {estate.FileName, `unit "app" { vars = { size = 2 } }`, "app: tfcache.hcl"},
		"a new var file":      {estate.FileName, `unit "app" { var_files = ["${unit.path}/more.tfvars"] }`, "app: app/more.tfvars"},
		"another unit":        {"net/new.tf", "", ""},
		"a file beside it":    {"app/notes.md", "", ""},
	} {
		r := newRig(t, "")
		r.write("app/read.tf", read)
		r.write("app/typed.tfvars", "size = 1")
		r.write("app/more.tfvars", "")
		r.write("policy.json", "{}")
		at := func(commit string) func(*Options) {
			return func(o *Options) { o.Commit = func() string { return commit } }
		}
		r.run("plan -var-file=typed.tfvars", 0, nil, r.outDir, only("app"), at("aaaa"))
		r.write(test.file, test.text)
		r.run("apply", 0, []string{"app succeeded"}, r.outDir, at("bbbb"))
		printed := r.printed.String()
		if warned := strings.Contains(printed, "Warning"); warned != (test.want != "") || warned && !strings.Contains(printed, test.want+" (planned at commit aaaa; this is bbbb)") {
			t.Errorf("%s: want %q in:\n%s", name, test.want, printed)
		}
	}
}

func TestAPlanIsAppliedOnlyToTheStateThatItIsFor(t *testing.T) {
	const planned, held = "postgres://ci:one@db/states", "app held back: its plan is for the pg state terraform_remote_state.states/default on another server"
	for _, test := range []struct {
		inEnvironment bool
		now           string
		exit          int
		want, warning string
	}{
		{false, planned, 0, "app succeeded", ""},
		{false, "postgres://ci:two@db/states", 0, "app succeeded", "the backend of app has another conn_str"},
		{false, "postgres://ci:one@db/other", 1, held, ""},
		{true, "postgres://admin:two@db/states", 0, "app succeeded", ""},
		{true, "postgres://ci:one@elsewhere/states", 1, held, ""},
	} {
		r := newRig(t, "")
		connect := func(to string) func(*Options) {
			if test.inEnvironment {
				r.write("app/.terraform/terraform.tfstate", `{"backend":{"type":"pg","config":{"conn_str":null}}}`)
				return func(o *Options) { o.Env = client.Env{"PG_CONN_STR=" + to} }
			}
			r.write("app/.terraform/terraform.tfstate", `{"backend":{"type":"pg","config":{"conn_str":"`+to+`"}}}`)
			return func(*Options) {}
		}
		r.run("plan", 0, nil, r.outDir, only("app"), connect(planned))
		r.run("apply", test.exit, []string{test.want}, r.outDir, replanning, connect(test.now))
		if printed := r.printed.String(); strings.Contains(printed, "Warning") != (test.warning != "") || !strings.Contains(printed, test.warning) {
			t.Errorf("%+v printed:\n%s", test, printed)
		}
	}
}

func TestReplanTrustsNoAlteredPlan(t *testing.T) {
	r := provisionalChain(t, "")
	r.plans["app"] = replaces
	r.write("plans/app/tfplan.tfplan", replaces.json)
	r.run("apply -auto-approve", 1, []string{"app failed: tfcache could not run it"}, r.outDir, replanning)
}

func TestAWaitingUnitIsNotPlannedAgainWithoutItsVariables(t *testing.T) {
	r := newRig(t, chain)
	r.failures["app plan"] = "Error: Unable to find remote state\n"
	r.run("plan -var size=2", 0, []string{"app waiting: net has no state yet"}, r.outDir, only("app"))
	delete(r.failures, "app plan")
	r.run("apply", 1, []string{"app held back: it was waiting (net has no state yet), and to plan it again takes the -var flags for size"}, r.outDir, replanning)
	r.run("apply -var size=2", exitReview, []string{"app held back: its new plan needs a review: a.b had no change in the saved plan"}, r.outDir, replanning)
}

func TestAnApplyKeepsTheOrderThatThePlansVariablesGave(t *testing.T) {
	r := newRig(t, "")
	r.write("app/read.tf", `
variable "from" {}
data "terraform_remote_state" "it" {
  backend = "local"
  config  = { path = "../${var.from}/terraform.tfstate" }
}`)
	r.run("plan -var from=net", 0, nil, r.outDir, only("app", "net"))
	r.failures["net apply"] = "Error: no\n"
	r.run("apply -auto-approve", 1, []string{"app skipped: net failed"}, r.outDir)
}

func TestTheFolderShowsAnotherRunnerThatADependencyChangedItsOutputs(t *testing.T) {
	r := newRig(t, chain)
	r.run("plan", 0, nil, r.outDir)
	r.plans["net"] = changesOutputs
	r.run("plan", 0, nil, r.outDir, only("net"), func(o *Options) { o.Retrying = true })
	r.run("apply", 0, nil, r.outDir, only("net"))
	r.state = statedir.Open(t.TempDir(), atomicfile.Folder{}, false)
	r.run("apply -auto-approve", 1, []string{"app held back: net was changed after this plan was made"}, r.outDir)
}

func TestEachEnvironmentsPlanIsWrittenAsJSONUntilItFails(t *testing.T) {
	r := newRig(t, `unit "app" {
  environments   = ["dev", "prod"]
  backend_config = ["path=${unit.environment}.tfstate"]
}`)
	asJSON := func(o *Options) { o.JSONOutDir = filepath.Join(r.root, "json") }
	r.run("plan", 0, nil, asJSON)
	r.failures["net plan"] = "Error: no\n"
	r.run("plan", 1, nil, asJSON, only("net", "dns"))
	for name, want := range map[string]string{"app/tfplan.dev.json": updates.json, "app/tfplan.prod.json": updates.json, "dns/tfplan.json": updates.json, "net/tfplan.json": ""} {
		if got, _ := os.ReadFile(filepath.Join(r.root, "json", name)); string(got) != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
}

func TestAPlanThatRunsOnAServerSaysWhyItCannotBeSaved(t *testing.T) {
	const want = "dns failed: its plan runs on a server, and cannot be saved"
	r := newRig(t, chain)
	r.write("dns/main.tf", "terraform {\n  backend \"remote\" {}\n}\n")
	r.failures["dns plan"] = "Error: " + cannotSavePlan + "\n"
	r.run("plan", 1, []string{want}, r.outDir)
	r.run("apply -auto-approve", 1, []string{want}, only("dns"), func(o *Options) { o.NoDestroy = true })
	if !strings.Contains(r.printed.String(), "execution mode to local") {
		t.Errorf("there is no remedy in:\n%s", &r.printed)
	}
}

func TestADestroyNamesTheDependentsThatItLeavesStanding(t *testing.T) {
	r := newRig(t, chain)
	r.run("plan -destroy", 0, []string{"net succeeded", "app succeeded: still needed by web"}, only("net", "app"))
	if !strings.Contains(r.printed.String(), "\n  app is still needed by web\n") {
		t.Errorf("there is no warning in:\n%s", &r.printed)
	}
	if r.run("plan -destroy", 0, nil); strings.Contains(r.printed.String(), "Warning") {
		t.Errorf("all are destroyed, and yet:\n%s", &r.printed)
	}
}

// printing has each client also print text, except when tfcache asks it for JSON.
func (r *rig) printing(text string) func(*Options) {
	return func(o *Options) {
		o.Launch = func(ctx context.Context, call client.Call) (int, error) {
			if !slices.Contains(call.Args, "-json") {
				_, _ = io.WriteString(call.Stdout, text)
			}
			return r.launch(ctx, call)
		}
	}
}

func reportingDiffs(o *Options) { o.Reports, o.ReportDiffs = true, true }

func TestAVariableThatAHookGaveThePlanIsHiddenInLaterJobs(t *testing.T) {
	r := newRig(t, chain+hookBlock("before_hook", "vault", "sets_env = true\n"+`commands = ["plan"]`, "out=TF_VAR_password=s3cret"))
	r.plans["net"] = changesOutputs
	r.plans["app"] = plan{updates.text, strings.Replace(updates.json, "{", `{"variables":{"password":{"value":"s3cret"}},`, 1)}
	r.run("plan", 0, nil, r.outDir, r.programs)
	r.write(estate.FileName, chain)
	r.run("apply", 0, nil, r.outDir, only("net"))
	r.plans["app"] = plan{replaces.text, strings.Replace(replaces.json, "{", `{"variables":{"password":{"value":"s3cret"}},`, 1)}
	// The first apply saves a new plan, which the other two take.
	for _, job := range []struct {
		line string
		exit int
	}{{"apply", exitReview}, {"show", 0}, {"apply", 0}} {
		summary := r.run(job.line, job.exit, nil, r.outDir, only("app"), replanning, reportingDiffs, r.printing("  # a.b will be updated in-place\n  + text = \"s3cret\"\n"))
		if seen := r.printed.String() + summary.Markdown(); strings.Contains(seen, "s3cret") || !strings.Contains(seen, `text = "***"`) {
			t.Errorf("%+v:\n%s", job, seen)
		}
	}
}

func TestALongCredentialIsHiddenBeforeItsLineIsCut(t *testing.T) {
	token := strings.Repeat("s3cret", 500)
	r := newRig(t, hookBlock("before_hook", "login", "sets_env = true", "out=TOKEN="+token))
	r.run("plan", 0, nil, r.outDir, only("app"), r.programs)
	summary := r.run("apply", 0, nil, r.outDir, r.programs, reportingDiffs, r.printing("  # a.b will be updated in-place\n  + text = \""+token+"\"\n"))
	if text := summary.Markdown(); strings.Contains(text, "s3cret") || !strings.Contains(text, `text = "***"`) {
		t.Errorf("the report is:\n%s", text)
	}
}

func TestAPlanIsNotMadeAgainInAnotherWorkspace(t *testing.T) {
	r := newRig(t, chain)
	r.plans["net"] = changesOutputs
	r.write("app/.terraform/terraform.tfstate", `{"backend":{"type":"one that has no known address"}}`)
	r.run("plan", 0, []string{"app provisional: the outputs of net will change"}, r.outDir)
	r.run("apply", 0, nil, r.outDir, only("net"))
	r.refused("apply", `its plan is for workspace "default", not "blue"`, r.outDir, only("app"), replanning, func(o *Options) { o.Env = client.Env{"TF_WORKSPACE=blue"} })
}

func TestAPolicyGetsANewPlanAsJSON(t *testing.T) {
	for _, folder := range []string{"", filepath.Join(t.TempDir(), "json")} {
		r := provisionalChain(t, "")
		r.plans["app"] = replaces
		r.write(estate.FileName, chain+hookBlock("after_hook", "policy", `commands = ["plan"]`))
		var seen []byte
		r.run("apply -auto-approve", exitReview, nil, r.outDir, replanning, r.programs, func(o *Options) {
			o.JSONOutDir = folder
			o.Execute = func(_ context.Context, cmd *exec.Cmd) (_ int, err error) {
				seen, err = os.ReadFile(client.Env(cmd.Env).Get("TFCACHE_PLAN_JSON"))
				return 0, err
			}
		})
		if string(seen) != replaces.json {
			t.Errorf("with %q, the policy read %q", folder, seen)
		}
		if _, err := os.Stat(filepath.Join(folder, ".gitignore")); folder != "" && err != nil {
			t.Errorf("git would take the plans: %v", err)
		}
	}
}

func TestReplanTakesAPlanThatTheClientFindsStaleAndNoApplyThatHasBegun(t *testing.T) {
	const stale = "Error: Saved plan is stale\n"
	r := newRig(t, chain)
	r.run("plan", 0, nil, r.outDir)
	r.plans["app"] = replaces
	r.run("apply -auto-approve", 0, []string{"net succeeded: planned again"}, r.outDir, only("net"), replanning, r.failing("net apply", 1, "", stale))
	r.run("apply -auto-approve", exitReview, []string{"app held back: its new plan needs a review: a.b has another action than in the saved plan"},
		r.outDir, only("app"), replanning, r.failing("app apply", 1, "", stale))
	r.run("apply -auto-approve", 1, []string{"dns failed: apply exited 1"},
		r.outDir, only("dns"), replanning, r.failing("dns apply", 1, "a.b: Creating...\n", "Error: local-exec provisioner error\n"+stale))

	r.run("apply -auto-approve", 0, []string{"app succeeded"}, r.outDir, only("net", "app"))
	r.mustPrint("net: already applied", "2 units in ", "1 changed, 1 already applied")
}
