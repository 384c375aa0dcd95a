package proxy

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
)

// closingTime bounds the wait for providers to close what an aborted run left open.
const closingTime = 30 * time.Second

// leases are the ephemeral resources that the client has opened and not closed.
// A client whose plan fails leaves some open, and an abort must not cost the user that.
type leases struct {
	mu   sync.Mutex
	open []lease
}

// lease is the call that closes an ephemeral resource.
type lease struct {
	holder *instance
	pendingCall
}

// note takes account of a call that has been answered.
func (l *leases) note(from *instance, method rpc.Method, request, reply rpc.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if closing, closeRequest, opened := method.Closing(request, reply); opened {
		l.open = append(l.open, lease{from, pendingCall{closing, closeRequest}})
	}
	at := slices.IndexFunc(l.open, func(open lease) bool {
		return open.holder == from && open.method == method &&
			bytes.Equal(open.request.Get(1), request.Get(1)) && bytes.Equal(open.request.Get(2), request.Get(2))
	})
	if at >= 0 {
		l.open = slices.Delete(l.open, at, at+1)
	}
}

// closeAll goes from the newest to the oldest, which a newer one may depend on.
func (l *leases) closeAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closingTime)
	defer cancel()
	for _, open := range slices.Backward(l.open) {
		_, _ = open.holder.call(ctx, open.method, open.request) // A lease that cannot be closed is left to expire.
	}
}
