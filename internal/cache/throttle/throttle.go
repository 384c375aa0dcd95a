// Package throttle lets a thing happen once in a while for each key, such as a
// warning about one host.
package throttle

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.uber.org/zap"
)

// Throttle remembers when each key was last let through.
type Throttle struct {
	period time.Duration

	mu   sync.Mutex
	last *simplelru.LRU[string, time.Time]
}

// New makes a throttle. It forgets the oldest keys, so a server's memory stays flat.
func New(period time.Duration) *Throttle {
	last, _ := simplelru.NewLRU[string, time.Time](1<<16, nil) // only a size of zero fails
	return &Throttle{period: period, last: last}
}

// Allow reports true at most once in a period for each key.
func (t *Throttle) Allow(key string, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last, ok := t.last.Get(key); ok && now.Sub(last) < t.period {
		return false
	}
	t.last.Add(key, now)
	return true
}

// Reset lets the key through the next time.
func (t *Throttle) Reset(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last.Remove(key)
}

// Log is a logger that can hold back repeated warnings.
type Log struct {
	*zap.Logger
	warnings *Throttle
}

// NewLog wraps a logger.
func NewLog(log *zap.Logger) Log { return Log{log, New(5 * time.Minute)} }

// WarnOnce logs a warning, unless the same one was logged lately about the same subject.
func (l Log) WarnOnce(subject, message string, fields ...zap.Field) {
	if l.warnings.Allow(subject+"\x00"+message, time.Now()) {
		l.Warn(message, fields...)
	}
}
