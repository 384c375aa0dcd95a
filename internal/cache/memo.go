package cache

import (
	"cmp"
	"maps"
	"strings"
	"sync"
)

// These bound a memo's entries, which keeps a long-lived server's memory flat.
const (
	memoSize = 2048
	// wideMemoSize is for values of a few words, one for each stored blob.
	wideMemoSize = 1 << 16
)

// memo keeps values in memory, and may drop any of them.
type memo[T any] struct {
	size int // memoSize if 0

	mu     sync.RWMutex
	values map[string]T
}

func (m *memo[T]) get(key string) (T, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	value, ok := m.values[key]
	return value, ok
}

func (m *memo[T]) put(key string, value T) { m.claim(key, value, func(T) bool { return false }) }

// claim puts the value and reports true, unless the present one stands.
func (m *memo[T]) claim(key string, value T, stands func(T) bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	present, ok := m.values[key]
	if ok && stands(present) {
		return false
	}
	if m.values == nil {
		m.values = map[string]T{}
	}
	if !ok && len(m.values) >= cmp.Or(m.size, memoSize) {
		for victim := range m.values {
			delete(m.values, victim)
			break
		}
	}
	m.values[key] = value
	return true
}

// drop removes the values whose key holds part.
func (m *memo[T]) drop(part string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.values, func(key string, _ T) bool { return strings.Contains(key, part) })
}
