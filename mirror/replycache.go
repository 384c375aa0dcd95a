package mirror

import (
	"strconv"
	"sync"
	"time"

	"github.com/tfcache/tfcache/mirror/internal/access"
)

const (
	// recentLife is too short for anybody to notice, and long enough that a busy
	// server builds each reply once for thousands of requests.
	recentLife = time.Second
	recentSize = 32 << 20
)

// jsonReply is a reply that is ready to send, with its headers' values.
type jsonReply struct {
	body                []byte
	contentType, length []string
}

func newJSONReply(body []byte) jsonReply {
	return jsonReply{body, []string{"application/json"}, []string{strconv.Itoa(len(body))}}
}

func (j jsonReply) send(x *exchange) {
	header := x.Header()
	header["Content-Type"], header["Content-Length"] = j.contentType, j.length
	_, _ = x.Write(j.body) // a caller that has left needs no error
}

// replyKey has the caller because a reply's URLs are signed for one.
type replyKey struct {
	path   string
	caller access.Caller
}

// recentReplies remembers JSON replies for at most recentLife, and about
// recentSize bytes of them. A nil one remembers nothing.
type recentReplies struct {
	now func() time.Time

	mu     sync.RWMutex
	values map[replyKey]jsonReply
	size   int
	until  time.Time
}

func (c *recentReplies) get(key replyKey) (value jsonReply, known bool) {
	if c == nil {
		return jsonReply{}, false
	}
	now := c.now()
	c.mu.RLock()
	defer c.mu.RUnlock()
	if now.Before(c.until) {
		value, known = c.values[key]
	}
	return value, known
}

func (c *recentReplies) put(key replyKey, value jsonReply) {
	if c == nil {
		return
	}
	now := c.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !now.Before(c.until) || c.size > recentSize {
		c.values, c.size, c.until = map[replyKey]jsonReply{}, 0, now.Add(recentLife)
	}
	c.values[key] = value
	c.size += len(key.path) + len(value.body)
}
