//go:build linux

package fastplan

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
)

const hanging = `data "widget_process" "slow" { hold = "gate" }` + "\n"

const stateLock = ".terraform.tfstate.lock.info"

// startHanging starts a plan in a process group of its own, and waits until its provider hangs.
func (u *unit) startHanging(args []string) *testbed.Process {
	command := u.Command("tfcache", args...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process := testbed.Start(u.t, command)
	process.Until("the provider hangs", func() bool { return u.Exists("gate.waiting") })
	if !u.Exists(stateLock) || u.count("started by tfcache") == 0 {
		u.t.Fatalf("want a locked state and a provider behind the proxy: %s", process.Output())
	}
	return process
}

// eachRunner runs a test under run and beneath exec.
func eachRunner(t *testing.T, config string, test func(t *testing.T, u *unit, plan []string)) {
	t.Parallel()
	first := loneUnit(t, config)
	for name, runner := range map[string]func(*unit, ...string) []string{"run": (*unit).underRun, "exec": (*unit).beneathExec} {
		t.Run(name, func(t *testing.T) {
			u := newUnit(t, first.bed, first.client, config)
			test(t, u, runner(u, "plan", "-no-color"))
		})
	}
}

func TestProgressShowsWhileAProviderHangsAndCtrlCStopsIt(t *testing.T) {
	eachRunner(t, large+hanging, func(t *testing.T, u *unit, plan []string) {
		process := u.startHanging(plan)
		process.Until("progress is shown", func() bool { return strings.Contains(process.Output(), "data.widget_process.slow: Reading...") })
		testbed.Must(t, syscall.Kill(-process.Pid, syscall.SIGINT))
		process.Until("the provider is asked to stop", func() bool { return u.Exists("gate.stopping") })
		process.Until("the client says so", func() bool { return strings.Contains(process.Output(), "Interrupt received") })
		u.Write("gate", "")
		if result := process.Wait(); result.Exit == 0 || u.Exists(stateLock) {
			t.Errorf("want a failure and a free state: %s", result)
		}
		u.wantCount("configured", 1)
		u.wantNoProviderRunning()
	})
}

func TestASecondCtrlCLeavesNoProviderRunning(t *testing.T) {
	eachRunner(t, large+hanging, func(t *testing.T, u *unit, plan []string) {
		process := u.startHanging(plan)
		testbed.Must(t, syscall.Kill(-process.Pid, syscall.SIGINT))
		process.Until("the provider is asked to stop", func() bool { return u.Exists("gate.stopping") })
		testbed.Must(t, syscall.Kill(-process.Pid, syscall.SIGINT))
		process.Wait()
		u.wantNoProviderRunning()
	})
}

func TestNeverStuckAfterTheProxyIsKilled(t *testing.T) {
	eachRunner(t, large+hanging, func(t *testing.T, u *unit, plan []string) {
		u.startHanging(plan)
		provider, err := os.ReadFile("/proc/" + u.runningProviders()[0] + "/status")
		testbed.Must(t, err)
		proxy, err := strconv.Atoi(regexp.MustCompile(`PPid:\s*(\d+)`).FindStringSubmatch(string(provider))[1])
		testbed.Must(t, err)
		testbed.Must(t, syscall.Kill(proxy, syscall.SIGKILL))
		testbed.Until(t, "the provider has gone and the state is free", func() bool { return len(u.runningProviders()) == 0 && !u.Exists(stateLock) })
		u.Write("gate", "")
		u.OK("tfcache", plan...)
	})
}

func TestVerifiedEvenAfterAnEditThatKeepsSizeAndTime(t *testing.T) {
	t.Parallel()
	u := loneUnit(t, large+thing)
	u.same(fast, "plan")
	notices, err := filepath.Glob(u.Path(".terraform/providers/*/*/*/*/*/NOTICE.txt"))
	testbed.Must(t, err)
	before, err := os.Stat(notices[0])
	testbed.Must(t, err)
	testbed.Must(t, os.Chmod(notices[0], 0o644))
	u.Write(notices[0], strings.ToUpper(u.Read(notices[0])))
	testbed.Must(t, errors.Join(os.Chmod(notices[0], before.Mode()), os.Chtimes(notices[0], before.ModTime(), before.ModTime())))
	wantText(t, u.same(plain, "plan"), 1, "checksums")
}

func TestASchemaThatChangesUnseenIsNotTrustedAgain(t *testing.T) {
	t.Parallel()
	u := loneUnit(t, large+thing)
	u.same(fast, "plan")
	u.Write("widget-extra", "")
	u.same(plain, "plan")
	u.same(fast, "plan")
	u.wantCount("asked for its schema", 1)
	testbed.Must(t, os.Remove(u.Path("widget-extra")))
	u.samePlan(fast)
}

func TestNeverStuckOnDamagedRecords(t *testing.T) {
	t.Parallel()
	u := loneUnit(t, large+thing)
	u.same(fast, "plan")
	records, err := filepath.Glob(filepath.Join(u.bed.CacheDir, "v1/local/fastplan-*/*"))
	if err != nil || len(records) == 0 {
		t.Fatalf("found no records: %v", err)
	}
	for _, record := range records {
		u.Write(record, u.Read(record)[:len(u.Read(record))*9/10])
	}
	u.same(fast, "plan")
	u.wantCount("asked for its schema", 1)
}

// onTerminal returns all that a command leaves on a screen.
func (u *unit) onTerminal(program string, args ...string) testbed.Result {
	command := u.Command(program, args...)
	tty, err := pty.StartWithSize(command, &pty.Winsize{Rows: 24, Cols: 150})
	testbed.Must(u.t, err)
	defer tty.Close()
	screen, _ := io.ReadAll(tty) // It ends with an error when the program does.
	_ = command.Wait()
	return testbed.Result{Exit: command.ProcessState.ExitCode(), Stdout: string(screen)}
}

func TestAPlanThatFindsItsStateLockedRunsOnce(t *testing.T) {
	t.Parallel()
	u := loneUnit(t, large+hanging)
	holder := u.startHanging(u.beneathExec("plan"))
	result := u.onTerminal("tfcache", u.beneathExec("plan")...)
	wantText(t, result, 1, "Error acquiring the state lock", `"msg":"fast plan"`)
	u.Write("gate", "")
	holder.Wait()
}

func TestATerminalGetsTheSameText(t *testing.T) {
	t.Parallel()
	u := loneUnit(t, large+thing+relic)
	u.change(large + `resource "widget_thing" "a" { name = "new" }`)
	expected := u.onTerminal(u.client.Path, "plan")
	u.forgetEvents()
	got := u.onTerminal("tfcache", "exec", "--", u.client.Path, "plan")
	if diff := cmp.Diff(outline(expected), outline(got)); diff != "" || !strings.Contains(got.Stdout, strings.Repeat("─", 140)) {
		t.Errorf("the screen differs (-plain +tfcache):\n%s\n%s", diff, got)
	}
	u.wantCount("started by tfcache", u.count("started"))
}
