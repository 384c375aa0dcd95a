package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apparentlymart/go-versions/versions"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/history"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// chain has web run after app, and app after net. dns stands apart.
const chain = `
unit "app" { after = ["net"] }
unit "web" { after = ["app"] }
unit "dns" {}
`

// What a client prints for a plan, and for "show -json" of it.
var (
	changesOutputs = plan{"Changes to Outputs:\n  ~ id = 1 -> 2\n", `{"format_version":"1.2","planned_values":{},"output_changes":{"id":{"actions":["update"]}}}`}
	updates        = plan{"Plan: 0 to add, 1 to change, 0 to destroy.\n", `{"format_version":"1.2","resource_changes":[{"address":"a.b","mode":"managed","change":{"actions":["update"]}}]}`}
	destroysAll    = plan{"  # a.b will be destroyed\nPlan: 0 to add, 0 to change, 1 to destroy.\n", `{"format_version":"1.2","resource_changes":[{"address":"a.b","mode":"managed","change":{"actions":["delete"]}}]}`}
)

type plan struct{ text, json string }

// rig is an estate on disk, with functions in place of the client and the installer.
type rig struct {
	t     *testing.T
	root  string
	state statedir.Notes
	// plans holds what each unit plans. The default is updates.
	plans map[string]plan
	// failures holds what a unit's command prints as it fails, by "unit command".
	failures map[string]string

	mu      sync.Mutex
	calls   []string // like "net apply -auto-approve"
	printed bytes.Buffer
}

func newRig(t *testing.T, description string) *rig {
	r := &rig{t: t, root: testbed.TempDir(t), plans: map[string]plan{}, failures: map[string]string{}}
	r.state = statedir.Open(t.TempDir(), atomicfile.Folder{}, false)
	r.write(estate.FileName, description)
	for _, unit := range []string{"net", "app", "web", "dns"} {
		r.write(unit+"/main.tf", testbed.LocalBackend)
	}
	return r
}

func (r *rig) write(name, text string) {
	testbed.Must(r.t, os.MkdirAll(filepath.Dir(filepath.Join(r.root, name)), 0o755))
	testbed.Must(r.t, os.WriteFile(filepath.Join(r.root, name), []byte(text), 0o644))
}

func (r *rig) launch(_ context.Context, call client.Call) (int, error) {
	unit, command := filepath.Base(call.Dir), call.Args[0]
	r.mu.Lock()
	r.calls = append(r.calls, unit+" "+strings.Join(call.Args, " "))
	r.mu.Unlock()
	if text, fails := r.failures[unit+" "+command]; fails {
		_, err := io.WriteString(call.Stderr, text)
		return 1, err
	}
	planned, ok := r.plans[unit]
	if !ok {
		planned = updates
	}
	// A saved plan is shown as it was made.
	args, _ := client.ParseArgs(call.Args, nil)
	if file := args.Value("out"); filepath.IsAbs(file) {
		testbed.Must(r.t, os.WriteFile(file, []byte("PK"+planned.json), 0o600))
	} else if saved, _ := os.ReadFile(call.Args[len(call.Args)-1]); len(saved) > 0 {
		planned.json = strings.TrimPrefix(string(saved), "PK")
	}
	printed := map[string]string{"plan": planned.text, "apply": planned.text, "show": planned.json, "state": `{"resources":[{}]}`, "workspace": "* default\n  blue\n"}
	_, err := io.WriteString(call.Stdout, printed[command])
	return 0, err
}

// installer finds every unit ready, unless the rig has a failure for "unit init".
type installer struct{ *rig }

func (installer) Proven(_ context.Context, c *client.Client) *client.Client { return c }

func (installer) Prefetch(context.Context, []client.Call) {}

func (i installer) Init(ctx context.Context, call client.Call, _ ...string) (int, error) {
	return i.launch(ctx, call)
}

func (i installer) Run(ctx context.Context, call client.Call) (int, error) {
	return i.launch(ctx, call)
}

func (i installer) Prepare(_ context.Context, call client.Call, _ []string) (int, error) {
	text, fails := i.failures[filepath.Base(call.Dir)+" init"]
	if !fails {
		return 0, nil
	}
	_, err := io.WriteString(call.Stderr, text)
	call.Tell("run init yourself")
	return 1, err
}

// try runs a command line, one unit at a time. with changes the options.
func (r *rig) try(line string, with ...func(*Options)) (report.Run, error) {
	e, err := estate.Load(r.root, estate.Options{Args: strings.Fields(line), Dialect: func(string) tfconfig.Dialect { return tfconfig.Dialect{} }})
	testbed.Must(r.t, err)
	r.calls = nil
	r.printed.Reset()
	options := Options{
		Estate: e, Targets: e.Targets(), Args: strings.Fields(line), CommandLine: []string{"tfcache", "run"}, Parallelism: 1,
		ClientOf: func(*estate.Target) (*client.Client, error) {
			return client.Release(false, versions.MustParseVersion("1.14.9")), nil
		},
		Installer: installer{r}, Launch: r.launch, Interrupted: func() bool { return false },
		State: r.state, History: history.Open(r.state, r.root), Traffic: func() report.Traffic { return report.Traffic{} },
		Commit: func() string { return "" }, Stdin: strings.NewReader(""), Console: console.New(&r.printed, &r.printed, nil), Log: zap.NewNop(),
	}
	for _, change := range with {
		change(&options)
	}
	return Run(r.t.Context(), options)
}

// run is try for a run that must start. Each of want is like "app skipped: net failed".
func (r *rig) run(line string, exit int, want []string, with ...func(*Options)) report.Run {
	r.t.Helper()
	summary, err := r.try(line, with...)
	testbed.Must(r.t, err)
	var got []string
	for _, result := range summary.Results {
		outcome := string(result.Outcome)
		if result.Provisional {
			outcome = "provisional"
		}
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%s %s: %s", result.Name, outcome, result.Reason), ": "))
	}
	if summary.Exit != exit || slices.ContainsFunc(want, func(line string) bool { return !slices.Contains(got, line) }) {
		r.t.Fatalf("%s: exit %d with %q; want exit %d with %q\n%s", line, summary.Exit, got, exit, want, &r.printed)
	}
	return summary
}

// refused is try for a run that must change nothing.
func (r *rig) refused(line, saying string, with ...func(*Options)) {
	r.t.Helper()
	if _, err := r.try(line, with...); err == nil || !strings.Contains(err.Error(), saying) || r.unitsThatRan("apply") != "" {
		r.t.Errorf("%s: got %v after %q; want %q", line, err, r.calls, saying)
	}
}

// unitsThatRan lists, in order, the units of the chain that the last run gave a command to.
func (r *rig) unitsThatRan(commands ...string) string {
	var units []string
	for _, call := range r.calls {
		if words := strings.Fields(call); words[0] != "dns" && slices.Contains(commands, words[1]) {
			units = append(units, words[0])
		}
	}
	return strings.Join(units, " ")
}

func (r *rig) outDir(o *Options) { o.OutDir = filepath.Join(r.root, "plans") }

func only(filters ...string) func(*Options) {
	return func(o *Options) {
		o.Targets, _ = o.Estate.Filter(filters) // with a bad filter nothing runs, which no test expects
		o.Narrowed = true
	}
}

func wide(o *Options) { o.Parallelism = 8 }

func TestEveryKindOfDestroyRunsInReverse(t *testing.T) {
	r := newRig(t, chain)
	expect := func(order, line string, with ...func(*Options)) {
		t.Helper()
		r.run(line, 0, nil, append(with, wide)...)
		if got := r.unitsThatRan("apply", "destroy"); got != order {
			t.Errorf("%s ran %q, want %q", line, got, order)
		}
	}
	for _, unit := range []string{"net", "app", "web", "dns"} {
		r.write(unit+"/given", "")
	}
	expect("net app web", "apply -auto-approve")
	expect("web app net", "destroy -auto-approve")
	expect("web app net", "apply -destroy -auto-approve")
	expect("web app net", "apply -auto-approve", func(o *Options) { o.Env = client.Env{"TF_CLI_ARGS_apply=-destroy"} })
	expect("web net", "destroy -auto-approve", only("net", "web"))
	expect("net app web", "apply -auto-approve given")

	r.plans = map[string]plan{"net": destroysAll, "app": destroysAll, "web": destroysAll}
	expect("web app net", "apply -auto-approve given")
	r.run("plan -destroy", 0, nil, r.outDir)
	expect("web app net", "apply -auto-approve", r.outDir)
}

func TestARunWithNoSafeOrderIsRefused(t *testing.T) {
	r := newRig(t, chain+`unit "net" { env = { TF_CLI_ARGS_apply = "-destroy" } }`)
	r.refused("apply -auto-approve", "makes a destroy of only one of")

	r = newRig(t, chain)
	r.plans["net"] = destroysAll
	r.write("net/given", "")
	r.write("app/given", "")
	r.refused("apply -auto-approve given", "some of these plans destroy a unit that others depend on", only("net", "app"))
	r.refused("apply", "needs approval, and there is no terminal")
}

func TestAFailureSkipsOnlyTheUnitsThatNeedIt(t *testing.T) {
	r := newRig(t, chain)
	r.failures["app apply"], r.failures["app destroy"] = "Error: no\n", "Error: no\n"
	summary := r.run("apply -auto-approve", 1, []string{"net succeeded", "app failed: apply exited 1", "web skipped: app failed", "dns succeeded"})
	unfinished, _ := history.Open(r.state, r.root).Unfinished()
	if !slices.Equal(unfinished, []string{"app", "web"}) || !strings.HasSuffix(summary.Retry, "tfcache run --failed -- apply -auto-approve") {
		t.Errorf("%q are left, with the advice %q", unfinished, summary.Retry)
	}
	r.run("destroy -auto-approve", 1, []string{"web succeeded", "net skipped: app failed"})
	r.run("apply -auto-approve", 1, []string{"web succeeded"}, func(o *Options) { o.IgnoreErrors = true })

	r = newRig(t, chain)
	r.failures["net apply"] = "Error: no\n"
	r.run("apply -auto-approve", 1, []string{"dns skipped: --fail-fast, after net failed"}, func(o *Options) { o.FailFast = true })
	r.run("apply -auto-approve", 1, []string{"web skipped: net failed"}, only("net", "web"))
}

func TestAUnitWithNoClientFailsAlone(t *testing.T) {
	r := newRig(t, chain)
	r.run("plan", 1, []string{"net succeeded", "app failed: tfcache could not run it", "web skipped: app failed"}, func(o *Options) {
		usual := o.ClientOf
		o.ClientOf = func(target *estate.Target) (*client.Client, error) {
			if target.Name == "app" {
				return nil, errors.New("it is not installed")
			}
			return usual(target)
		}
	})
}

func TestAUnitThatASignalEndsIsInterruptedAndNotFailed(t *testing.T) {
	r := newRig(t, chain)
	interrupted := false
	r.failures["net apply"] = "Error: interrupted\n"
	r.run("apply -auto-approve", 1, []string{"net interrupted", "app skipped: net failed"}, func(o *Options) {
		o.Interrupted = func() bool { return interrupted }
		o.Launch = func(ctx context.Context, call client.Call) (int, error) {
			interrupted = true
			return r.launch(ctx, call)
		}
	})
}

func TestAPlanFromOutputsThatWillChangeIsNeverApplied(t *testing.T) {
	r := newRig(t, chain)
	r.plans["net"] = changesOutputs
	r.run("plan", 0, []string{"app provisional: the outputs of net will change", "web provisional: app must be planned again first", "dns succeeded"}, r.outDir)
	r.run("apply -auto-approve", 1, []string{"net succeeded", "app held back: it was provisional (the outputs of net will change)", "dns succeeded"}, r.outDir)
	if got := r.unitsThatRan("apply"); got != "net" {
		t.Errorf("%q were applied", got)
	}
}

func TestASavedPlanGoesStaleOnlyIfADependencysOutputsMayHaveChanged(t *testing.T) {
	const stale = "app held back: net was changed after this plan was made"
	for _, test := range []struct {
		between string
		net     plan
		exit    int
		want    []string
	}{
		{"apply -auto-approve", updates, 0, []string{"app succeeded", "web succeeded"}},
		{"state list", changesOutputs, 0, []string{"app succeeded"}},
		{"apply -auto-approve", changesOutputs, 1, []string{stale, "web held back: app is held back"}},
		{"refresh", updates, 1, []string{stale}},
	} {
		r := newRig(t, chain)
		r.run("plan", 0, nil, r.outDir, only("app", "web"))
		r.plans["net"] = test.net
		r.run(test.between, 0, nil, only("net", "dns"))
		r.run("apply -auto-approve", test.exit, test.want, r.outDir)
	}
}

func TestNoSavedPlanIsAppliedTwiceOrAfterAFailure(t *testing.T) {
	r := newRig(t, chain)
	r.run("plan", 0, nil, r.outDir)
	r.run("apply -auto-approve", 0, nil, r.outDir, only("net"))
	r.failures["web apply"] = "Error: no\n"
	r.run("apply -auto-approve", 1, []string{"net succeeded: already applied", "app succeeded"}, r.outDir)
	r.refused("apply -auto-approve", "web: an earlier apply of its plan did not succeed", r.outDir)
	r.refused("apply -auto-approve", "have already been applied", r.outDir, only("net"))
}

func TestAFailedPlanWaitsOnlyIfAnApplyMayCureIt(t *testing.T) {
	r := newRig(t, chain)
	r.failures["app plan"] = "Error: Unable to find remote state\n"
	r.run("plan -detailed-exitcode", 2, []string{"app waiting: net has no state yet", "web provisional: app must be planned again first"}, only("app", "web"))
	r.run("plan", 1, []string{"app failed: plan exited 1"}) // net is in this run, and has a state
	r.failures["app plan"] += "Error: Invalid reference\n"
	r.run("plan", 1, []string{"app failed: plan exited 1"}, only("app", "web"))
}

func TestNoDestroyAppliesOnlyThePlanThatItChecked(t *testing.T) {
	r := newRig(t, chain)
	r.plans["app"] = destroysAll
	r.run("apply -auto-approve", 1, []string{"net succeeded", "app failed: --no-destroy refuses its plan"}, func(o *Options) { o.NoDestroy = true })
	file := strings.TrimPrefix(r.calls[0], "net plan -out=")
	if want := []string{"net show -json " + file, "net apply " + file}; !slices.Equal(r.calls[1:3], want) || r.unitsThatRan("apply") != "net" {
		t.Errorf("the calls were %q", r.calls)
	}
}

func TestOnlyBuildingCreatesAListedWorkspace(t *testing.T) {
	r := newRig(t, `unit "app" { workspaces = ["blue", "green"] }`)
	r.run("apply -auto-approve", 0, []string{"app@blue succeeded", "app@green succeeded"}, only("app"))
	for _, line := range []string{"destroy -auto-approve", "plan -destroy", "output"} {
		r.run(line, 1, []string{"app@blue succeeded", `app@green failed: workspace "green" does not exist`}, only("app"))
	}
}

func TestTfcachesOwnMessagesAreListedBesideTheClientsErrors(t *testing.T) {
	r := newRig(t, chain)
	r.failures["dns init"] = "Error: Backend changed\n\ntfcache: a line that the client printed\n"
	summary := r.run("plan", 1, []string{"dns failed: init exited 1"})
	var titles []string
	for _, diagnostic := range summary.Results[1].Diagnostics {
		titles = append(titles, diagnostic.Title)
	}
	if !slices.Equal(titles, []string{"Backend changed", "run init yourself"}) {
		t.Errorf("the diagnostics are %q", titles)
	}
}
