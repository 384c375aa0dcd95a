//go:build linux

// Package fastplan compares plan, validate and show with and without tfcache's
// proxy, on real clients and a real provider.
//
// COMPARE_CLIENT=/path/to/tofu runs every situation on that client in place of
// the pinned ones.
package fastplan

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// Each of these requires the test provider, in a package of 100 MB.
var (
	large = testbed.Requires("large/widget ~> 1.0")
	old   = testbed.Requires("old/widget") // protocol 5, and it must be asked for its schema
)

// newBed shares one cache between a test's units, since a large package is slow to unpack.
func newBed(t *testing.T) *testbed.Bed {
	bed := testbed.New(t)
	for address, note := range map[string]string{"large/widget": "large", "old/widget": "large old"} {
		testbed.Must(t, bed.Registry.Publish(standin.Provider{Address: address, Version: "1.0.0", Program: testbed.LargeWidget(t), Note: note}))
	}
	bed.Shell = bed.With("WIDGET_LOG=widget.log") // It is relative, so each unit has its own.
	return bed
}

// unit is a root module, on which both the plain client and tfcache are run.
type unit struct {
	testbed.Shell
	t      *testing.T
	bed    *testbed.Bed
	client testbed.Client
}

var notInPath = regexp.MustCompile(`\W+`)

// newUnit writes a configuration and initialises it.
func newUnit(t *testing.T, bed *testbed.Bed, client testbed.Client, config string) *unit {
	u := &unit{Shell: bed.For(t).In(notInPath.ReplaceAllString(t.Name(), "-")), t: t, bed: bed, client: client}
	u.Write("main.tf", config)
	u.init()
	return u
}

// loneUnit is a unit in a bed of its own, on the newer OpenTofu.
func loneUnit(t *testing.T, config string) *unit {
	return newUnit(t, newBed(t), testbed.PinnedClient(t, tools.OpenTofu), config)
}

func (u *unit) init() { u.OK("tfcache", u.beneathExec("init")...) }

// change applies the present configuration with the plain client, and then replaces it.
func (u *unit) change(config string) {
	u.OK(u.client.Path, "apply", "-auto-approve")
	u.Write("main.tf", config)
}

var debugging = []string{"--log-level=debug", "--log-format=json"}

func (u *unit) beneathExec(args ...string) []string {
	return slices.Concat([]string{"exec"}, debugging, []string{"--", u.client.Path}, args)
}

func (u *unit) underRun(args ...string) []string {
	return slices.Concat([]string{"run", "--tf-path", u.client.Path}, debugging, []string{"--"}, args)
}

// way is how tfcache ran a command, in the words of its log.
type way string

const (
	fast      way = "fast"
	fastAgain way = "running again with whole schemas, fast"
	plain     way = "plain"
)

var wayMessage = regexp.MustCompile(`^(?:(fast|plain) (?:plan|validate|show)|(running again with whole schemas))$`)

// withoutLog takes tfcache's log out of a result, and returns the way that it tells of.
func withoutLog(result testbed.Result) (testbed.Result, way) {
	var stderr strings.Builder
	var steps []string
	for line := range strings.Lines(result.Stderr) {
		var entry struct{ Level, Msg string }
		if json.Unmarshal([]byte(line), &entry) != nil || entry.Level != "debug" {
			stderr.WriteString(line)
		} else if words := wayMessage.FindStringSubmatch(entry.Msg); words != nil {
			steps = append(steps, words[1]+words[2])
		}
	}
	result.Stderr = stderr.String()
	return result, way(strings.Join(steps, ", "))
}

// same runs a command plainly and then beneath exec, and requires one result.
func (u *unit) same(want way, args ...string) testbed.Result {
	u.t.Helper()
	return u.sameAs(u.Run(u.client.Path, args...), want, u.beneathExec(args...))
}

// sameAs runs tfcache, and requires the plain client's result and the given way.
func (u *unit) sameAs(expected testbed.Result, want way, tfcacheArgs []string) testbed.Result {
	u.t.Helper()
	u.forgetEvents()
	logged := u.Run("tfcache", tfcacheArgs...)
	got, taken := withoutLog(logged)
	if taken != want {
		u.t.Errorf("the way was %q, want %q: %s", taken, want, logged)
	}
	if diff := cmp.Diff(outline(expected), outline(got)); diff != "" {
		u.t.Errorf("%q differs (-plain +tfcache):\n%s", tfcacheArgs, diff)
	}
	u.wantNoProviderRunning()
	return got
}

// samePlan compares a saved plan's text and JSON, and has the plain client apply tfcache's.
func (u *unit) samePlan(want way, flags ...string) testbed.Result {
	u.t.Helper()
	args := append([]string{"plan", "-out=plan", "-detailed-exitcode"}, flags...)
	expected := u.Run(u.client.Path, args...)
	if expected.Exit == 1 {
		u.t.Fatal(expected)
	}
	shown := u.OK(u.client.Path, "show", "-json", "plan")
	testbed.Must(u.t, os.Remove(u.Path("plan")))
	got := u.sameAs(expected, want, u.beneathExec(args...))
	events := u.Read("widget.log")

	if diff := cmp.Diff(outline(shown), outline(u.OK(u.client.Path, "show", "-json", "plan"))); diff != "" {
		u.t.Errorf("the plan's JSON differs (-plain +tfcache):\n%s", diff)
	}
	if want == fast || want == fastAgain {
		u.sameAs(shown, fast, u.beneathExec("show", "-json", "plan"))
	}
	u.OK(u.client.Path, "apply", "plan")
	u.Write("widget.log", events) // A test asks about the plan's events.
	return got
}

// varying matches what differs between two runs of the plain client.
var varying = regexp.MustCompile(`"@?timestamp":"[^"]*"|"elapsed_seconds":\d+|after \d+s|"relevant_attributes":\[.*?\}\]|0x[0-9a-f]+\??|goroutine \d+`)

// progress matches the lines that come in no fixed order.
var progress = regexp.MustCompile(`: (Refresh|Read|Preparing|Open|Clos)\w*[ .]|"type":"(planned_change|resource_drift)"`)

// outline is all of a result that must be the same.
func outline(result testbed.Result) (o struct {
	Exit                     int
	Progress, Stdout, Stderr []string
},
) {
	o.Exit, o.Stderr = result.Exit, slices.Collect(strings.Lines(varying.ReplaceAllString(result.Stderr, "")))
	for line := range strings.Lines(varying.ReplaceAllString(result.Stdout, "")) {
		switch {
		case strings.Contains(line, "state lock. This may take"): // The client says this only when it is slow.
		case progress.MatchString(line):
			o.Progress = append(o.Progress, line)
		default:
			o.Stdout = append(o.Stdout, line)
		}
	}
	slices.Sort(o.Progress)
	return o
}

func (u *unit) forgetEvents() { u.Write("widget.log", "") }

// count is how often the unit's providers have recorded an event since tfcache was last started.
func (u *unit) count(event string) int { return strings.Count(u.Read("widget.log"), " "+event) }

func (u *unit) wantCount(event string, want int) {
	u.t.Helper()
	if got := u.count(event); got != want {
		u.t.Errorf("providers were %s %d times, want %d:\n%s", event, got, want, u.Read("widget.log"))
	}
}

// runningProviders lists the recorded processes that are still there.
func (u *unit) runningProviders() (pids []string) {
	for line := range strings.Lines(u.Read("widget.log")) {
		pid, _, _ := strings.Cut(line, " ")
		if args, _ := os.ReadFile("/proc/" + pid + "/cmdline"); strings.Contains(string(args), u.Dir) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (u *unit) wantNoProviderRunning() {
	u.t.Helper()
	if pids := u.runningProviders(); len(pids) > 0 {
		u.t.Errorf("providers are still running: %v", pids)
	}
}

func wantText(t *testing.T, result testbed.Result, exit int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if result.Exit != exit || !strings.Contains(result.Output(), text) {
			t.Errorf("want exit %d and %q: %s", exit, text, result)
		}
	}
}
