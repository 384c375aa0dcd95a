package protocol

import (
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/testbed"
)

// pipes is a listener in memory, whose deadlines follow synctest's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }

func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

func TestNeverStuckOnACallerThatStalls(t *testing.T) {
	const get = "GET / HTTP/1.1\r\nHost: a\r\n"
	for name, caller := range map[string]struct {
		sends string
		reads bool
	}{
		"in its headers":   {get, true},
		"in its body":      {"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf", true},
		"before the reply": {get + "\r\n", false},
		"between requests": {get + "\r\n", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := NewHTTPServer(zap.NewNop(), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
				}))
				dropped, listener := make(chan struct{}), make(pipes)
				server.ConnState = func(_ net.Conn, state http.ConnState) {
					if state == http.StateClosed {
						close(dropped)
					}
				}
				go func() { _ = server.Serve(listener) }()
				defer server.Close()

				near, far := net.Pipe()
				defer near.Close()
				listener <- far
				_, err := io.WriteString(near, caller.sends)
				testbed.Must(t, err)
				if caller.reads {
					go func() { _, _ = io.Copy(io.Discard, near) }()
				}
				select {
				case <-dropped:
				case <-time.After(24 * time.Hour):
					t.Error("the caller still holds its connection")
				}
			})
		})
	}
}
