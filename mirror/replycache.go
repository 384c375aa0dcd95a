package mirror

import (
	"net/http"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/mirror/internal/tier"
)

const (
	// replyLife is too short for anybody to notice, and long enough that a busy
	// server builds each reply once for thousands of requests.
	replyLife      = time.Second
	replyCacheSize = 32 << 20
)

// replyKey has the caller because a reply's URLs are signed for one, and the
// scopes because two callers may share a name. A caller that waits by itself gets longer lists.
// What a tier gets depends on its mark, and what it gives on its upstream's restrictions.
type replyKey struct {
	path, caller, scopes, mark string
	callerWaits                bool
	upstreamChanges            int
}

// replyCache keeps JSON replies for at most replyLife. It drops them all at once
// when that has passed, or when they have grown past replyCacheSize bytes.
type replyCache struct {
	now      func() time.Time
	upstream *tier.Upstream

	mu      sync.RWMutex
	replies map[replyKey]*protocol.Document
	size    int
	until   time.Time
}

// repeat is the middleware that answers from the cache, and fills it.
func (c *replyCache) repeat(next http.Handler) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, r *http.Request) {
		w := writer.(*protocol.Response)
		key := replyKey{r.URL.Path, w.Caller, rights.Of(r).Scopes.String(), r.Header.Get(tier.Header), protocol.CallerWaits(r), c.upstream.Changes()}
		if reply := c.get(key); reply != nil && r.Method == http.MethodGet && !protocol.WantsFresh(r) {
			w.Repeat(reply)
			return
		}
		next.ServeHTTP(w, r)
		if w.Document != nil {
			c.put(key, w.Document)
		}
	})
}

func (c *replyCache) get(key replyKey) *protocol.Document {
	now := c.now()
	c.mu.RLock()
	defer c.mu.RUnlock()
	if !now.Before(c.until) {
		return nil
	}
	return c.replies[key]
}

func (c *replyCache) put(key replyKey, reply *protocol.Document) {
	now := c.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !now.Before(c.until) || c.size > replyCacheSize {
		c.replies, c.size, c.until = map[replyKey]*protocol.Document{}, 0, now.Add(replyLife)
	}
	c.replies[key] = reply
	c.size += len(key.path) + len(reply.Body)
}
