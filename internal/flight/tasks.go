package flight

import (
	"context"
	"errors"
	"sync"
)

// ErrStopped is the error of a call whose [Tasks] were stopped.
var ErrStopped = errors.New("tfcache is shutting down")

// Tasks is a set of goroutines that their owner can end and wait for.
type Tasks struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	sealed  bool
	running sync.WaitGroup
}

// NewTasks makes an empty set, whose context ends with ctx or at Cancel.
func NewTasks(ctx context.Context) *Tasks {
	ctx, cancel := context.WithCancel(ctx)
	return &Tasks{ctx: ctx, cancel: cancel}
}

// Context is the one that each task gets.
func (t *Tasks) Context() context.Context { return t.ctx }

// Go starts a task. Once Wait has been called, it runs nothing and reports false.
func (t *Tasks) Go(task func(context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.sealed {
		t.running.Go(func() { task(t.ctx) })
	}
	return !t.sealed
}

// Cancel ends the tasks' context.
func (t *Tasks) Cancel() { t.cancel() }

// Wait refuses new tasks, and returns when those that were started have ended.
func (t *Tasks) Wait() {
	t.mu.Lock()
	t.sealed = true
	t.mu.Unlock()
	t.running.Wait()
}

// Stop is Cancel and then Wait.
func (t *Tasks) Stop() {
	t.Cancel()
	t.Wait()
}
