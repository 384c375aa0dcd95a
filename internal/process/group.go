// Package process runs child programs, a bounded number at a time, so that one
// interrupt reaches each of them exactly once.
//
// The count matters: on its first interrupt a client saves its state and
// releases its lock, and on its second it exits without doing either.
//
// Children stay in this process's group, so they keep the terminal, its prompts
// and job control. A signal sent to the whole group, as Ctrl-C is, reaches them
// by itself. One sent to this process alone is passed on.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// ErrInterrupted is returned for a program that was not started, because of an
// interrupt or a cancelled context.
var ErrInterrupted = errors.New("interrupted")

// ErrTimeLimit is a cause for a context's end that interrupts a program together with
// all that it has started, as Ctrl-C would. A script does not pass a signal on.
var ErrTimeLimit = errors.New("the time limit has passed")

// echoWindow is how long repeats of a signal count as the same one. Wrappers
// such as timeout(1) signal both their child and its group.
const echoWindow = 100 * time.Millisecond

// Group is a set of running programs. It is safe for concurrent use.
type Group struct {
	slots chan struct{}

	mu          sync.Mutex
	children    map[*child]struct{}
	witness     *witness // nil unless listening
	interrupted bool
}

type child struct {
	process     *os.Process
	interrupted bool     // it has had its first interrupt
	shelter     *shelter // nil if it has none
}

// NewGroup returns a group that runs at most slots programs at once.
func NewGroup(slots int) *Group {
	return &Group{slots: make(chan struct{}, max(slots, 1)), children: map[*child]struct{}{}}
}

// Run waits for a slot, runs cmd to its end and returns its exit code, which is
// 128 plus the signal's number if a signal killed it. An error means that the
// program did not start or that its output could not be delivered.
//
// Cancelling ctx interrupts the program once and never kills it, so build cmd
// with [exec.Command], not [exec.CommandContext].
func (g *Group) Run(ctx context.Context, cmd *exec.Cmd) (exit int, err error) {
	return g.run(ctx, cmd, false)
}

// RunSheltered is Run for a client that may hold a state lock. On Linux it adds a
// small process, the shelter, which stops the client cleanly if tfcache is killed.
func (g *Group) RunSheltered(ctx context.Context, cmd *exec.Cmd) (exit int, err error) {
	// The shelter keeps the pipes open, so a reader that gave up would block the program for good.
	var output drain
	cmd.Stdout, cmd.Stderr = output.wrap(cmd.Stdout), output.wrap(cmd.Stderr)
	exit, err = g.run(ctx, cmd, true)
	if err == nil && exit == 0 && output.err != nil {
		return 1, fmt.Errorf("running %s: %w", cmd.Path, output.err)
	}
	return exit, err
}

func (g *Group) run(ctx context.Context, cmd *exec.Cmd, sheltered bool) (exit int, err error) {
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	case <-ctx.Done():
		return 1, ErrInterrupted
	}
	// Linux signals the child when the thread that started it ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	sheltered = sheltered && canShelter()
	if !sheltered {
		tieToParent(cmd, syscall.SIGTERM)
	}
	c, err := g.start(ctx, cmd, sheltered)
	if err != nil {
		return 1, err
	}
	defer c.shelter.close()
	forget := context.AfterFunc(ctx, func() { g.cancel(c, context.Cause(ctx)) })
	err = cmd.Wait()
	forget()
	g.mu.Lock()
	delete(g.children, c)
	g.mu.Unlock()

	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := failed.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return 128 + int(status.Signal()), nil
		}
		return failed.ExitCode(), nil
	} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return 1, fmt.Errorf("running %s: %w", cmd.Path, err)
	}
	return 0, nil
}

func (g *Group) start(ctx context.Context, cmd *exec.Cmd, sheltered bool) (*child, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if ctx.Err() != nil || g.stopping() {
		return nil, ErrInterrupted
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", cmd.Path, err)
	}
	c := &child{process: cmd.Process}
	if sheltered {
		c.shelter = newShelter(cmd)
	}
	g.children[c] = struct{}{}
	if g.stopping() {
		// The group's signal may have come before the child existed. A child
		// this young holds no lock, so a second signal would do no harm.
		c.signal(os.Interrupt)
	}
	return c, nil
}

// Interrupted reports whether a signal has asked the group to stop.
func (g *Group) Interrupted() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stopping()
}

// stopping asks the witness too, as it knows of a signal before this process does.
func (g *Group) stopping() bool {
	g.interrupted = g.interrupted || g.witness.signalled()
	return g.interrupted
}

// cancel interrupts a child whose context has ended. If a signal was the cause,
// it does nothing, because [Group.Listen] delivers that signal.
func (g *Group) cancel(c *child, cause error) {
	time.Sleep(echoWindow)
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, running := g.children[c]; !running || g.stopping() || c.interrupted {
		return
	}
	var descendants []*os.Process
	if errors.Is(cause, ErrTimeLimit) {
		descendants = descendantsOf(c.process.Pid)
	}
	c.signal(os.Interrupt)
	for _, descendant := range descendants {
		_ = descendant.Signal(os.Interrupt) // it may have ended
		_ = descendant.Release()
	}
}

func (c *child) markInterrupted() {
	c.interrupted = true
	c.shelter.withholdSignal()
}

func (c *child) signal(sig os.Signal) {
	c.markInterrupted()
	// It fails if the child has ended, and on Windows, where only the console
	// can interrupt a program.
	_ = c.process.Signal(sig)
}
