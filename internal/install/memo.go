package install

import (
	"context"
	"sync"
	"time"
)

// memo lets units share answers: one asks, and the others wait for it or come
// later. A failure is shared only with those who were waiting.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]*answer[V]
}

type answer[V any] struct {
	asked time.Time
	done  chan struct{}
	value V
	err   error
	// abandoned is set if the asker left, which says nothing about the question.
	abandoned bool
}

// forever is the age of an answer that cannot go out of date.
const forever = time.Duration(1<<63 - 1)

// get returns the answer for key, calling ask unless there is one younger than maxAge.
func (m *memo[K, V]) get(ctx context.Context, key K, maxAge time.Duration, ask func() (V, error)) (V, error) {
	for {
		a, mine := m.claim(key, maxAge)
		if mine {
			if a.value, a.err = ask(); a.err != nil {
				a.abandoned = ctx.Err() != nil
				m.forget(key, a)
			}
			close(a.done)
			return a.value, a.err
		}
		select {
		case <-a.done:
			if !a.abandoned {
				return a.value, a.err
			}
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		}
	}
}

func (m *memo[K, V]) claim(key K, maxAge time.Duration) (_ *answer[V], mine bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.answers[key]; a != nil && time.Since(a.asked) < maxAge {
		return a, false
	}
	if m.answers == nil {
		m.answers = map[K]*answer[V]{}
	}
	m.answers[key] = &answer[V]{asked: time.Now(), done: make(chan struct{})}
	return m.answers[key], true
}

func (m *memo[K, V]) forget(key K, a *answer[V]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers[key] == a {
		delete(m.answers, key)
	}
}
