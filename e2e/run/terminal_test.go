//go:build unix

package run

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/tfcache/tfcache/internal/testbed"
)

// terminal is tfcache on a pseudo-terminal of 80 columns.
type terminal struct {
	t       *testing.T
	command *exec.Cmd
	tty     *os.File
	closed  chan struct{}

	mu     sync.Mutex
	screen strings.Builder
}

func onTerminal(t *testing.T, shell testbed.Shell, args ...string) *terminal {
	t.Helper()
	term := &terminal{t: t, command: shell.With("TERM=xterm").Command("tfcache", args...), closed: make(chan struct{})}
	var err error
	term.tty, err = pty.StartWithSize(term.command, &pty.Winsize{Rows: 24, Cols: 80})
	testbed.Must(t, err)
	go func() {
		_, _ = io.Copy(term, term.tty) // ends with an error when the program does
		close(term.closed)
	}()
	t.Cleanup(func() {
		if term.command.ProcessState == nil {
			_ = syscall.Kill(-term.command.Process.Pid, syscall.SIGKILL)
			_ = term.command.Wait()
		}
		if _ = term.tty.Close(); t.Failed() {
			t.Log(term.text())
		}
	})
	return term
}

func (term *terminal) Write(data []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.Write(data)
}

func (term *terminal) text() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.String()
}

func (term *terminal) await(text string) {
	term.t.Helper()
	testbed.Until(term.t, "the terminal to show "+text, func() bool { return strings.Contains(term.text(), text) })
}

func (term *terminal) press(keys string) {
	_, err := term.tty.WriteString(keys)
	testbed.Must(term.t, err)
}

func (term *terminal) wait() testbed.Result {
	<-term.closed
	_ = term.command.Wait()
	return testbed.Result{Args: term.command.Args, Exit: term.command.ProcessState.ExitCode(), Stdout: term.text()}
}

func TestManyUnitsAskOnce(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("a/main.tf", thing("touch made; until [ -e ../go ]; do sleep 0.05; done", "true"))
	bed.Write("b/main.tf", thing("touch made", "true"))

	term := onTerminal(t, bed.Shell, "run", "--", "apply")
	term.await("Enter a value")
	term.press("y\n")
	if expect(t, term.wait(), 1, "This will apply these units", "cancelled"); bed.Exists("a/.terraform") {
		t.Fatal("a unit was touched without a yes")
	}

	term = onTerminal(t, bed.With("NO_COLOR=1"), "run", "--", "apply")
	term.await("Enter a value")
	term.press("yes\n")
	term.await("apply 1/2 | a") // live progress
	bed.Write("go", "")
	result := term.wait()
	if expect(t, result, 0, "2 changed"); strings.Count(result.Stdout, "Enter a value") != 1 || !bed.Exists("a/made") || !bed.Exists("b/made") {
		t.Errorf("want one question, then both units: %s", result)
	}
	if strings.Contains(strings.ReplaceAll(result.Stdout, "\x1b[K", ""), "\x1b") {
		t.Errorf("NO_COLOR is not obeyed: %q", result.Stdout)
	}
}

func TestLoneUnitKeepsItsTerminal(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("a/main.tf", thing("touch made", "true"))
	bed.Write("b/main.tf", thing("touch made", "true"))
	for unit, c := range map[string]struct{ flag, question string }{
		"a": {"--no-destroy=false", "Do you want to perform these actions?"},
		"b": {"--no-destroy", "This plan deletes and replaces nothing. Apply it?"},
	} {
		term := onTerminal(t, bed.Shell, "run", "--filter", unit, c.flag, "--", "apply")
		term.await(c.question)
		if term.await("Enter a value"); bed.Exists(unit + "/made") {
			t.Fatal("it was applied before the answer")
		}
		term.press("yes\n")
		if expect(t, term.wait(), 0, "Apply complete!"); !bed.Exists(unit + "/made") {
			t.Errorf("%s was not applied", unit)
		}
	}
}

func TestDownloadsShowProgressOnATerminal(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{
		"many units":      {"run", "--", "init"},
		"a lone unit":     {"run", "--filter", "a", "--", "init"},
		"an unasked init": {"run", "--filter", "a", "--", "providers"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t)
			for _, unit := range []string{"a", "b"} {
				bed.Write(unit+"/main.tf", testbed.LocalBackend+testbed.Requires("acme/gadget"))
			}
			gate := make(chan struct{})
			open := sync.OnceFunc(func() { close(gate) })
			defer open()
			bed.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.HasSuffix(r.URL.Path, ".zip") {
					<-gate
				}
				next.ServeHTTP(w, r)
			})
			term := onTerminal(t, bed.Shell, args...)
			term.await("downloading 0 B (gadget)") // its size is not yet known
			open()
			screen := term.wait()
			expect(t, screen, 0, "Downloaded 1 package")
			if last := screen.Stdout[strings.LastIndex(screen.Stdout, "downloading "):]; !strings.Contains(last, "\r\x1b[K") {
				t.Errorf("the progress line was left on the screen: %q", last)
			}
		})
	}
}

// held is a unit whose apply, once started, holds its lock until ../go exists.
func held(bed *testbed.Bed, name string) (started func() bool) {
	bed.Write(name+"/main.tf", testbed.LocalBackend+testbed.Requires("acme/widget")+
		"resource \"widget_thing\" \"it\" {\n  name = \"it\"\n  hold = \""+bed.Path("go")+"\"\n}\n")
	return func() bool { return bed.Exists("go.waiting") }
}

func TestOneInterruptWaitsForTheStateLock(t *testing.T) {
	t.Parallel()
	ctrlC := func(term *terminal) { term.press("\x03") }
	for name, c := range map[string]struct {
		filter    string
		interrupt func(*terminal)
	}{
		"Ctrl-C":              {"*", ctrlC},
		"Ctrl-C, a lone unit": {"a", ctrlC},
		"SIGINT, a lone unit": {"a", func(term *terminal) { _ = term.command.Process.Signal(syscall.SIGINT) }},
		"SIGTERM":             {"*", func(term *terminal) { _ = term.command.Process.Signal(syscall.SIGTERM) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t)
			started := held(bed, "a")
			bed.Write("b/main.tf", thing("true", "true"))
			term := onTerminal(t, bed.Shell, "run", "--parallelism", "1", "--filter", c.filter, "--", "apply", "-auto-approve")
			testbed.Until(t, "the apply to start", started)
			c.interrupt(term)
			if term.await("Gracefully shutting down"); !bed.Exists("a/.terraform.tfstate.lock.info") {
				t.Fatal("the client does not hold its lock")
			}
			testbed.Until(t, "the provider to be asked to stop", func() bool { return bed.Exists("go.stopping") })
			bed.Write("go", "")
			result := term.wait()
			if c.filter == "*" {
				expect(t, result, 1, "skipped: the run was interrupted")
			}
			if strings.Contains(result.Stdout, "Two interrupts") || bed.Exists("a/.terraform.tfstate.lock.info") || bed.Exists("b/.terraform") {
				t.Errorf("want one interrupt, no lock left and nothing new started: %s", result)
			}
			if !strings.Contains(bed.Read("a/terraform.tfstate"), "widget_thing") {
				t.Error("what was made is not in the state")
			}
		})
	}
}

func TestSecondInterruptIsPassedOn(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	started := held(bed, "a")
	bed.Write("b/main.tf", testbed.LocalBackend)
	run := bed.Start("tfcache", "run", "--", "apply", "-auto-approve")
	run.Until("the apply to start", started)
	for _, reply := range []string{"Gracefully shutting down", "Two interrupts received"} {
		testbed.Must(t, run.Signal(syscall.SIGINT))
		testbed.Until(t, reply, func() bool { return strings.Contains(run.Output(), reply) })
	}
	bed.Write("go", "")
	expect(t, run.Wait(), 1, "a  interrupted")
}

func TestClosedPipeDoesNotKillAnApply(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("a/main.tf", thing("touch made", "true"))
	bed.Write("b/main.tf", thing("touch made", "true"))
	reader, writer, err := os.Pipe()
	testbed.Must(t, err)
	defer writer.Close()
	testbed.Must(t, reader.Close())
	command := bed.Command("tfcache", "run", "--", "apply", "-auto-approve")
	command.Stdout = writer
	expect(t, testbed.Start(t, command).Wait(), 1, "2 changed", "some of its output was lost")
}
