//go:build unix

package process

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"testing"
)

const roleVariable = "PROCESS_TEST_ROLE"

// The test binary also plays a parent that listens, and its child.
func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "parent":
		group := NewGroup(1)
		ctx, stop := group.Listen(context.Background())
		child := play("child")
		child.Stdin, child.Stdout = os.Stdin, os.Stdout
		_, _ = group.Run(ctx, child)
		_, err := group.Run(context.Background(), exec.Command("true"))
		stop() // returns once every signal has been dealt with
		fmt.Println(err)
	case "child":
		signals := make(chan os.Signal, 9)
		signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(7)
		}()
		fmt.Println("ready")
		for sig := range signals {
			fmt.Println(sig)
		}
	default:
		os.Exit(m.Run())
	}
}

func play(role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	return cmd
}

// converse gives a program pipes, and returns what closes its input and what reads its next line.
func converse(t *testing.T, cmd *exec.Cmd) (hangUp func(), expect func(string)) {
	t.Helper()
	inR, inW, inErr := os.Pipe()
	outR, outW, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(inR.Close(), inW.Close(), outR.Close(), outW.Close()) })
	cmd.Stdin, cmd.Stdout = inR, outW
	lines := bufio.NewScanner(outR)
	return func() { _ = inW.Close() }, func(want string) {
		t.Helper()
		if lines.Scan(); lines.Text() != want {
			t.Fatalf("read %q, want %q", lines.Text(), want)
		}
	}
}

func TestEachSignalReachesTheChildOnce(t *testing.T) {
	// Signals are dealt with in order, so a doubled first one would be read in place of the second.
	for name, sign := range map[string]int{"sent to the parent": 1, "sent to the group": -1} {
		t.Run(name, func(t *testing.T) {
			parent := play("parent")
			parent.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			hangUp, expect := converse(t, parent)
			if err := parent.Start(); err != nil {
				t.Fatal(err)
			}
			expect("ready")
			_ = syscall.Kill(sign*parent.Process.Pid, syscall.SIGINT)
			expect("interrupt")
			_ = syscall.Kill(sign*parent.Process.Pid, syscall.SIGTERM)
			expect("terminated")
			hangUp()
			expect(ErrInterrupted.Error())
			if err := parent.Wait(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestWitnessTellsWhetherItWasSignalled(t *testing.T) {
	w := newWitness()
	defer w.close()
	if w == nil || w.sentToGroup(os.Interrupt) {
		t.Fatal("there is no witness, or it saw a signal that nobody sent")
	}
	_ = w.cmd.Process.Signal(syscall.SIGTERM)
	if !w.sentToGroup(syscall.SIGTERM) {
		t.Error("it missed a signal")
	}
}

func TestCancelInterruptsAndWaits(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	group, child := NewGroup(1), play("child")
	hangUp, expect := converse(t, child)
	var running sync.WaitGroup
	running.Go(func() {
		if exit, err := group.Run(ctx, child); exit != 7 || err != nil {
			t.Errorf("got %d, %v; want the child's own exit code", exit, err)
		}
	})
	expect("ready")
	cancel()
	if _, err := group.Run(ctx, exec.Command("true")); !errors.Is(err, ErrInterrupted) {
		t.Errorf("a second program gave %v", err)
	}
	expect("interrupt")
	hangUp()
	running.Wait()
}

func TestATimeLimitAlsoInterruptsWhatAScriptHasStarted(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	script := exec.Command("sh", "-c", `"$0"; true`, os.Args[0])
	script.Env = play("child").Env
	hangUp, expect := converse(t, script)
	var running sync.WaitGroup
	running.Go(func() { _, _ = NewGroup(1).Run(ctx, script) })
	expect("ready")
	cancel(ErrTimeLimit)
	expect("interrupt")
	hangUp()
	running.Wait()
}

func TestSlotsBoundThePrograms(t *testing.T) {
	group, dir := NewGroup(1), t.TempDir()
	var running sync.WaitGroup
	for range 8 {
		running.Go(func() {
			cmd := exec.Command("sh", "-c", "mkdir turn && ls && rmdir turn")
			cmd.Dir = dir
			if exit, err := group.Run(t.Context(), cmd); exit != 0 || err != nil {
				t.Errorf("two ran at once: %d, %v", exit, err)
			}
		})
	}
	running.Wait()
}

func TestExitCodes(t *testing.T) {
	group := NewGroup(1)
	if exit, err := group.Run(t.Context(), exec.Command("sh", "-c", "kill -KILL $$")); exit != 137 || err != nil {
		t.Errorf("a killed program gave %d, %v", exit, err)
	}
	if exit, err := group.Run(t.Context(), exec.Command("/no/such/program")); exit != 1 || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing program gave %d, %v", exit, err)
	}
}
