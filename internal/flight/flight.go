// Package flight asks a question once, and shares the answer among the
// goroutines that want it.
package flight

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrSlow is the error of [Call.WaitUpTo] when it gives up.
var ErrSlow = errors.New("it is slow to answer")

// Keep says which answers a [Group] gives to callers who come after the answer.
type Keep int

// Callers who were already waiting get the answer in any case.
const (
	KeepNothing Keep = iota
	KeepSuccesses
	KeepAll // failures too
)

// Group runs one call at a time for each key. The zero value keeps nothing, and
// is ready to use. Set its fields before the first call.
type Group[K comparable, V any] struct {
	Keep Keep
	// MaxAge is how long after its start a call is shared. Zero is for ever.
	MaxAge time.Duration

	mu    sync.Mutex
	calls map[K]*Call[V]
}

// Call is one question, which may have been answered already.
type Call[V any] struct {
	began time.Time
	done  chan struct{}
	value V
	err   error
	// abandoned is set if the call failed because its caller left, which says
	// nothing about the question.
	abandoned bool
}

// Do returns the shared answer for key. If there is none, it runs ask on the
// caller's goroutine. If that caller's context ends, another caller takes over.
func (g *Group[K, V]) Do(ctx context.Context, key K, ask func() (V, error)) (V, error) {
	for {
		call, first := g.join(key)
		if first {
			call.value, call.err = ask()
			call.abandoned = call.err != nil && ctx.Err() != nil
			g.finish(key, call)
			return call.value, call.err
		}
		value, err := call.Wait(ctx)
		if ctx.Err() != nil || !call.abandoned {
			return value, err
		}
	}
}

// Start returns the shared call for key at once, and whether it is a new one. A
// new one runs ask as one of tasks, so it goes on when its callers leave. It fails
// with [ErrStopped] if the tasks are stopped first.
func (g *Group[K, V]) Start(tasks *Tasks, key K, ask func(context.Context) (V, error)) (call *Call[V], started bool) {
	call, first := g.join(key)
	if !first {
		return call, false
	}
	started = tasks.Go(func(ctx context.Context) {
		call.value, call.err = ask(ctx)
		if call.err != nil && ctx.Err() != nil {
			call.err = ErrStopped
		}
		g.finish(key, call)
	})
	if !started {
		call.err = ErrStopped
		g.finish(key, call)
	}
	return call, started
}

// Values lists the successful answers that are kept, in no set order.
func (g *Group[K, V]) Values() (values []V) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, call := range g.calls {
		if call.finished() && call.err == nil {
			values = append(values, call.value)
		}
	}
	return values
}

// join returns the call for key. If first is set, the caller must finish it.
func (g *Group[K, V]) join(key K) (call *Call[V], first bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if call = g.calls[key]; call != nil && (g.MaxAge == 0 || time.Since(call.began) < g.MaxAge) {
		return call, false
	}
	if g.calls == nil {
		g.calls = map[K]*Call[V]{}
	}
	call = &Call[V]{began: time.Now(), done: make(chan struct{})}
	g.calls[key] = call
	return call, true
}

func (g *Group[K, V]) finish(key K, call *Call[V]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	kept := g.Keep == KeepAll && !call.abandoned || g.Keep == KeepSuccesses && call.err == nil
	if !kept && g.calls[key] == call {
		delete(g.calls, key)
	}
	close(call.done)
}

func (c *Call[V]) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Wait returns the answer, or the cause of ctx if that ends before there is one.
func (c *Call[V]) Wait(ctx context.Context) (value V, err error) {
	select {
	case <-c.done:
	case <-ctx.Done():
		if !c.finished() {
			return value, context.Cause(ctx)
		}
	}
	return c.value, c.err
}

// WaitUpTo gives up with [ErrSlow] when the call is that old, so that callers
// who come late to a stalled call do not wait at all.
func (c *Call[V]) WaitUpTo(ctx context.Context, age time.Duration) (V, error) {
	ctx, cancel := context.WithDeadlineCause(ctx, c.began.Add(age), ErrSlow)
	defer cancel()
	return c.Wait(ctx)
}
