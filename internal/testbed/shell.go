package testbed

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait, so that a hang fails its own test. It is no
// measure of speed.
const patience = 5 * time.Minute

// Shell runs programs, and reads and writes files, in one folder.
type Shell struct {
	t     testing.TB
	Dir   string
	Env   []string // the whole environment; a later entry wins
	stdin string
}

// In is the shell in another folder.
func (s Shell) In(dir string) Shell {
	s.Dir = s.Path(dir)
	return s
}

// For is the shell for a subtest, which its failures then end.
func (s Shell) For(t testing.TB) Shell {
	s.t = t
	return s
}

// With is the shell with more "NAME=value" entries.
func (s Shell) With(env ...string) Shell {
	s.Env = slices.Concat(s.Env, env)
	return s
}

// Typing is the shell with text on its programs' standard input.
func (s Shell) Typing(text string) Shell {
	s.stdin = text
	return s
}

// Path makes a path absolute.
func (s Shell) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.Dir, path)
}

// Write makes a file and its folders, and returns its path.
func (s Shell) Write(path, text string) string {
	s.t.Helper()
	path = s.Path(path)
	Must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(s.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// Read returns a file that must exist.
func (s Shell) Read(path string) string {
	s.t.Helper()
	text, err := os.ReadFile(s.Path(path))
	Must(s.t, err)
	return string(text)
}

// Exists reports whether there is anything at path, a dangling link included.
func (s Shell) Exists(path string) bool {
	_, err := os.Lstat(s.Path(path))
	return err == nil
}

// Command prepares a program, which is looked for on the shell's own PATH.
func (s Shell) Command(program string, args ...string) *exec.Cmd {
	command := exec.Command(s.lookPath(program), args...)
	command.Dir, command.Env, command.WaitDelay = s.Dir, s.Env, 10*time.Second
	if s.stdin != "" {
		command.Stdin = strings.NewReader(s.stdin)
	}
	return command
}

func (s Shell) lookPath(program string) string {
	for _, entry := range slices.Backward(s.Env) {
		list, isPath := strings.CutPrefix(entry, "PATH=")
		if !isPath || filepath.Base(program) != program {
			continue
		}
		for _, dir := range filepath.SplitList(list) {
			if found, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
				return found
			}
		}
		break
	}
	return program
}

// Run runs a program to its end, whatever its exit code.
func (s Shell) Run(program string, args ...string) Result {
	s.t.Helper()
	return s.Start(program, args...).Wait()
}

// OK runs a program that must succeed.
func (s Shell) OK(program string, args ...string) Result {
	s.t.Helper()
	result := s.Run(program, args...)
	if result.Exit != 0 {
		s.t.Fatal(result)
	}
	return result
}

// Result is how a program ended.
type Result struct {
	Args           []string
	Exit           int // -1 after a signal
	Stdout, Stderr string
}

// Output is both streams.
func (r Result) Output() string { return r.Stdout + r.Stderr }

func (r Result) String() string {
	return fmt.Sprintf("%q exited %d\n--- stdout\n%s--- stderr\n%s", r.Args, r.Exit, r.Stdout, r.Stderr)
}

// Process is a running program. It is killed when the test ends.
type Process struct {
	*os.Process
	t              testing.TB
	command        *exec.Cmd
	stdout, stderr lockedBuffer
	done           chan struct{}
}

// Start starts a program.
func (s Shell) Start(program string, args ...string) *Process {
	s.t.Helper()
	return Start(s.t, s.Command(program, args...))
}

// Start starts a command, collecting the streams that are not set.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, command: command, done: make(chan struct{})}
	if command.Stdout == nil {
		command.Stdout = &p.stdout
	}
	if command.Stderr == nil {
		command.Stderr = &p.stderr
	}
	Must(t, command.Start())
	p.Process = command.Process
	go func() {
		_ = command.Wait() // its state holds the exit code
		close(p.done)
	}()
	t.Cleanup(func() {
		if err := p.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
			t.Error(err)
		}
		<-p.done
		if strings.Contains(p.stderr.String(), "WARNING: DATA RACE") {
			t.Errorf("%q had a data race:\n%s", command.Args, p.stderr.String())
		}
	})
	return p
}

// Output is what the program has printed so far, on both streams.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the program's end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("%q hangs; so far it printed:\n%s", p.command.Args, p.Output())
	}
	return Result{p.command.Args, p.command.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// Until waits for a condition that the running program is to bring about.
func (p *Process) Until(what string, holds func() bool) {
	p.t.Helper()
	Until(p.t, what, func() bool {
		select {
		case <-p.done:
			if !holds() {
				p.t.Fatalf("ended before %s: %s", what, p.Wait())
			}
			return true
		default:
			return holds()
		}
	})
}

// Until waits for a condition that another process is to bring about.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
