package runner

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// flaky has one command of a unit print stdout and fail with a passing fault, so many times.
func (r *rig) flaky(call string, times int, stdout string) func(*Options) {
	return r.failing(call, times, stdout, reset)
}

// failing is flaky for any error.
func (r *rig) failing(call string, times int, stdout, stderr string) func(*Options) {
	return func(o *Options) {
		o.Launch = func(ctx context.Context, c client.Call) (int, error) {
			if filepath.Base(c.Dir)+" "+c.Args[0] != call || times == 0 {
				return r.launch(ctx, c)
			}
			times--
			r.calls = append(r.calls, call)
			_, _ = io.WriteString(c.Stdout, stdout)
			_, _ = io.WriteString(c.Stderr, stderr)
			return 1, nil
		}
	}
}

// programs stands in for every hook. Its arguments say what it does: "out=text"
// and "err=text" print, "env=NAME" prints a variable, and "fail" fails.
func (r *rig) programs(o *Options) {
	r.write("program", "")
	testbed.Must(r.t, os.Chmod(filepath.Join(r.root, "program"), 0o755))
	o.Execute = func(_ context.Context, cmd *exec.Cmd) (exit int, _ error) {
		r.calls = append(r.calls, filepath.Base(cmd.Dir)+" "+cmd.Args[1])
		for _, word := range cmd.Args[2:] {
			switch verb, text, _ := strings.Cut(word, "="); verb {
			case "out":
				fmt.Fprintln(cmd.Stdout, text)
			case "err":
				fmt.Fprintln(cmd.Stderr, text)
			case "env":
				fmt.Fprintln(cmd.Stdout, text, "is", client.Env(cmd.Env).Get(text))
			case "fail":
				exit = 7
			}
		}
		return exit, nil
	}
}

func hookBlock(kind, name, keys string, words ...string) string {
	return fmt.Sprintf("%s %q {\n%s\nexecute = [\"./program\", %q, \"%s\"]\n}\n", kind, name, keys, name, strings.Join(words, `", "`))
}

func (r *rig) mustPrint(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.printed.String(), text) {
			r.t.Errorf("%q is not in:\n%s", text, &r.printed)
		}
	}
}

const reset = "Error: read: connection reset by peer\n"

func TestAPassingFaultIsTriedAgainAndLeavesNoTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, chain)
		net := r.run("plan", 0, []string{"net succeeded", "app succeeded"}, only("net", "app"), r.flaky("net plan", 2, destroysAll.text)).Results[1]
		if net.Retries != 2 || net.Changes.Deletes != nil || len(net.Diagnostics) > 0 {
			t.Errorf("got %+v", net)
		}
		r.mustPrint(`[net] tfcache: plan failed with an error that retry "network" covers; attempt 3 of 3`)

		failed := r.run("plan", 1, nil, only("net"), r.flaky("net plan", 3, "")).Results[0]
		if failed.Retries != 2 {
			t.Errorf("a lone unit was retried %d times", failed.Retries)
		}
	})
}

func TestAnAnswerThatWasCutShortIsNotPartOfTheNextAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, chain)
		r.run("plan", 0, []string{"net succeeded"}, r.outDir, only("net"), r.flaky("net show", 1, updates.json[:20]))
	})
}

func TestAnApplyThatHasBegunIsNeverRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, chain+`retry "all" { retryable_errors = ["."] }`)
		for _, units := range [][]string{{"net"}, {"net", "dns"}} {
			r.run("apply -auto-approve", 0, nil, only(units...), r.flaky("net apply", 1, "a.b: Refreshing state... [id=1]\n"))
			r.run("apply -auto-approve", 1, nil, only(units...), r.flaky("net apply", 1, updates.text))

			r.run("plan", 0, nil, r.outDir, only(units...))
			r.run("apply -auto-approve", 0, nil, r.outDir, r.flaky("net apply", 1, ""))
			r.run("plan", 0, nil, r.outDir, only(units...))
			r.run("apply -auto-approve", 1, nil, r.outDir, r.flaky("net apply", 1, "a.b: Modifying... [id=1]\n"))
			r.mustPrint("may have changed something, so it is not repeated")
		}
	})
}

func TestAUnitPastItsTimeLimitFailsAloneAndIsCleanedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, chain+`timeout = "10m"`+"\n"+hookBlock("after_hook", "clean", "run_on_error = true", "env=TFCACHE_RESULT"))
		summary := r.run("apply -auto-approve", 1, []string{"net failed: it was interrupted at its time limit of 10m0s", "app skipped: net failed", "dns succeeded"}, r.programs, func(o *Options) {
			o.Launch = func(ctx context.Context, call client.Call) (int, error) {
				takes := map[string]time.Duration{"net": time.Hour, "dns": 9 * time.Minute}[filepath.Base(call.Dir)]
				select {
				case <-ctx.Done():
					_, _ = io.WriteString(call.Stderr, reset)
					return 1, nil
				case <-time.After(takes):
					return r.launch(ctx, call)
				}
			}
		})
		if net := summary.Results[2]; net.Failure != report.Timeout || net.Retries > 0 {
			t.Errorf("got %+v", net)
		}
		r.mustPrint("[net] TFCACHE_RESULT is failed", "[dns] TFCACHE_RESULT is succeeded")
	})
}

func TestHooksRunAroundTheirCommandsAndCanFailTheUnit(t *testing.T) {
	r := newRig(t, hookBlock("before_hook", "first", "", "env=TFCACHE_UNIT")+hookBlock("after_hook", "last", "")+
		`unit "app" {`+"\n"+hookBlock("before_hook", "guard", `commands = ["apply"]`, "fail")+"}\n"+
		`unit "dns" {`+"\n"+hookBlock("before_hook", "first", `commands = []`)+"}\n")
	r.run("plan", 0, nil, r.programs, only("app", "dns"))
	if want := []string{"app first", "app plan", "app last", "dns plan", "dns last"}; !slices.Equal(r.calls, want) {
		t.Errorf("the calls were %q", r.calls)
	}
	r.mustPrint("[app] TFCACHE_UNIT is app")

	summary := r.run("destroy -auto-approve", 1, []string{`app failed: before_hook "guard" exited 7`}, r.programs, only("app"))
	if !slices.Equal(r.calls, []string{"app first", "app guard"}) || summary.Results[0].Failure != report.HookFailure {
		t.Errorf("the calls were %q, and the failure %q", r.calls, summary.Results[0].Failure)
	}
}

func TestAPlanThatAnAfterHookRefusesIsNeverApplied(t *testing.T) {
	r := newRig(t, `unit "app" {`+"\n"+hookBlock("after_hook", "policy", `commands = ["plan"]`, "env=TFCACHE_PLAN", "fail")+"}\n")
	r.run("plan", 1, []string{`app failed: after_hook "policy" exited 7`, "net succeeded"}, r.programs, r.outDir)
	r.mustPrint("TFCACHE_PLAN is " + filepath.Join(r.root, "plans", "app", "tfplan.tfplan"))
	r.refused("apply -auto-approve", "app: ", r.programs, r.outDir)
}

// leaky is an installer and a client that print the token which they were given.
type leaky struct {
	installer
	without *[]string
}

func (l leaky) run(ctx context.Context, call client.Call) (int, error) {
	token := client.Env(call.Env).Get("TOKEN")
	if token == "" {
		*l.without = append(*l.without, strings.Join(call.Args, " "))
	}
	fmt.Fprintf(call.Stderr, "Warning: the token is %s\n", token)
	return l.launch(ctx, call)
}

func (l leaky) Prefetch(_ context.Context, calls []client.Call) {
	for range calls {
		*l.without = append(*l.without, "prefetch")
	}
}

func (l leaky) Prepare(ctx context.Context, call client.Call, _ []string) (int, error) {
	call.Args = []string{"init"}
	return l.run(ctx, call)
}

func TestCredentialsReachEveryCallAndAppearInNoOutput(t *testing.T) {
	r := newRig(t, chain+hookBlock("before_hook", "login", "sets_env = true", "err=+ echo s3cret-${unit.name}", "out=TOKEN=s3cret-${unit.name}")+
		hookBlock("after_hook", "tell", "", "env=TOKEN"))
	var without []string
	leaks := func(o *Options) {
		l := leaky{installer{r}, &without}
		o.Installer, o.Launch = l, l.run
	}
	for _, unit := range []string{"net", "app"} {
		r.write(unit+"/given", "")
	}
	for _, units := range [][]string{{"net"}, {"net", "app"}} {
		for _, line := range []string{"plan", "apply -auto-approve given"} {
			summary := r.run(line, 0, nil, r.programs, leaks, only(units...))
			r.mustPrint("+ echo ***", "TOKEN is ***")
			seen := r.printed.String()
			if summary.Logs != "" {
				log, err := os.ReadFile(filepath.Join(summary.Logs, "net.log"))
				testbed.Must(t, err)
				seen += string(log)
			}
			if strings.Contains(seen, "s3cret") || !strings.Contains(seen, "the token is ***") || len(without) > 0 {
				t.Errorf("%s: %q had no token, and the output is:\n%s", line, without, seen)
			}
		}
	}
}

func TestAHookMayMakeAVarFile(t *testing.T) {
	r := newRig(t, `unit "app" {`+"\nvar_files = [\"made.tfvars\"]\n"+hookBlock("before_hook", "decrypt", "")+"}\n")
	r.run("plan", 1, []string{"app failed: tfcache could not run it"}, r.programs)
	r.mustPrint("made.tfvars")
	r.run("plan", 0, nil, func(o *Options) {
		o.Execute = func(context.Context, *exec.Cmd) (int, error) {
			r.write("made.tfvars", "")
			return 0, nil
		}
	})
}

func TestEachKeepsTheOrderAndIsNeverRetried(t *testing.T) {
	r := newRig(t, chain+`retry "all" { retryable_errors = ["."] }`)
	each := func(o *Options) { o.Each = true }
	r.run(filepath.Join(r.root, "program")+" lint env=TFCACHE_COMMAND", 0, nil, r.programs, each)
	if got := r.unitsThatRan("lint"); got != "net app web" {
		t.Errorf("it ran in %q", got)
	}
	r.mustPrint("[web] TFCACHE_COMMAND is each", "each: 4 units")
	r.run(filepath.Join(r.root, "program")+" lint err=no fail", 1, []string{"net failed: program exited 7", "app skipped: net failed"}, r.programs, each)
	if got := r.unitsThatRan("lint"); got != "net" {
		t.Errorf("it ran in %q", got)
	}
}

func TestAPipelinesOutputKeepsItsFormForOneChosenUnit(t *testing.T) {
	r := newRig(t, chain)
	inCI := func(o *Options) { o.Env = client.Env{"CI=true"} }
	for _, c := range []struct {
		line   string
		with   func(*Options)
		marked bool
	}{
		{"plan", inCI, true},
		{"apply -auto-approve", func(o *Options) { o.ByChanges = true }, true},
		{"plan", func(*Options) {}, false},
		{"plan -json", inCI, false},
		{"state list", inCI, false},
	} {
		r.run(c.line, 0, nil, only("dns"), c.with)
		if printed := r.printed.String(); strings.Contains(printed, "[dns] ") != c.marked || strings.Contains(printed, ": 1 unit in ") != c.marked {
			t.Errorf("%s printed:\n%s", c.line, printed)
		}
	}
}

func TestAFailedMigrationIsNotAdvisedAgain(t *testing.T) {
	r := newRig(t, chain)
	for _, c := range []struct{ line, failure, advice string }{
		{"init -migrate-state", "Can't ask approval for state migration when interactive input is disabled.\n", "-- init -force-copy -migrate-state"},
		{"init", "Error: Backend configuration changed\n", "-- init -reconfigure"},
		{"init -migrate-state", "Error: Access denied\n", "-- init -migrate-state"},
	} {
		r.failures["dns init"] = c.failure
		if advice := r.run(c.line, 1, nil).Retry; !strings.HasSuffix(advice, "tfcache run --failed "+c.advice) {
			t.Errorf("after %q: %s", c.failure, advice)
		}
	}
}

// tally counts what is printed.
type tally struct{ bytes int }

func (c *tally) Write(data []byte) (int, error) {
	c.bytes += len(data)
	return len(data), nil
}

func TestAUnitsOutputIsNotHeldInMemory(t *testing.T) {
	const size = 8 << 20
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	r := newRig(t, chain)
	pieces := map[string]string{"net": strings.Repeat(" + a line of a long plan, padded\n", 1<<10)[:32<<10], "dns": strings.Repeat("x", 32<<10)}
	var printed tally
	before, most := heap(), 0
	r.run("plan", 0, nil, only("net", "dns"), func(o *Options) {
		o.Console = console.New(&printed, io.Discard, nil)
		o.Launch = func(ctx context.Context, call client.Call) (int, error) {
			if call.Args[0] != "plan" {
				return r.launch(ctx, call)
			}
			for range size / (32 << 10) {
				_, _ = io.WriteString(call.Stdout, pieces[filepath.Base(call.Dir)])
			}
			most = max(most, heap())
			return r.launch(ctx, call)
		}
	})
	if most-before > size/2 || printed.bytes < 2*size {
		t.Errorf("the heap grew by %d bytes, and %d were printed", most-before, printed.bytes)
	}
}
