package cache

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"
)

var (
	errClosed = errors.New("the cache is closed")
	errSlow   = errors.New("it is slow to answer")
)

// tasks is a set of goroutines that can be told to end, and waited for.
type tasks struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	sealed  bool
	running sync.WaitGroup
}

func newTasks() *tasks {
	ctx, cancel := context.WithCancel(context.Background())
	return &tasks{ctx: ctx, cancel: cancel}
}

// start reports false, and runs nothing, once wait has been called.
func (t *tasks) start(task func(context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.sealed {
		t.running.Go(func() { task(t.ctx) })
	}
	return !t.sealed
}

func (t *tasks) wait() {
	t.mu.Lock()
	t.sealed = true
	t.mu.Unlock()
	t.running.Wait()
}

func (t *tasks) stop() {
	t.cancel()
	t.wait()
}

// flights runs one piece of work at a time for each key, on behalf of everyone
// who asks meanwhile. The work goes on when they leave, and its result is not
// remembered.
type flights[T any] struct {
	mu   sync.Mutex
	live map[string]*flight[T]
}

type flight[T any] struct {
	began time.Time
	done  chan struct{}
	value T
	err   error
}

// join returns the flight for key, and whether this call started it.
func (g *flights[T]) join(c *Cache, key string, work func(context.Context) (T, error)) (f *flight[T], started bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f, ok := g.live[key]; ok {
		return f, false
	}
	f = &flight[T]{began: time.Now(), done: make(chan struct{})}
	started = c.tasks.start(func(ctx context.Context) {
		f.value, f.err = work(ctx)
		if errors.Is(f.err, fs.ErrNotExist) {
			// The cache folder was deleted under the work.
			f.value, f.err = work(ctx)
		}
		if f.err != nil && ctx.Err() != nil {
			f.err = errClosed
		}
		g.mu.Lock()
		delete(g.live, key)
		g.mu.Unlock()
		close(f.done)
	})
	if !started {
		f.err = errClosed
		close(f.done)
		return f, false
	}
	if g.live == nil {
		g.live = map[string]*flight[T]{}
	}
	g.live[key] = f
	return f, true
}

func (f *flight[T]) wait(ctx context.Context) (value T, err error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

// waitUpTo gives up with errSlow when the flight is that old, so that those who
// come late to a stalled flight do not wait at all.
func (f *flight[T]) waitUpTo(ctx context.Context, age time.Duration) (T, error) {
	ctx, cancel := context.WithDeadlineCause(ctx, f.began.Add(age), errSlow)
	defer cancel()
	return f.wait(ctx)
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
