package mirror

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// batchSize is the memory that each archive in transit costs.
const batchSize = 128 << 10

// batchingListener gives connections that can gather TLS records. crypto/tls
// makes a system call for each record of 16 KiB, which for an archive costs more
// than encrypting it.
type batchingListener struct{ net.Listener }

func (l batchingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &batchingConn{Conn: conn}, nil
}

type batchingConn struct {
	net.Conn

	mu     sync.Mutex // reading TLS can write too
	buffer *bufio.Writer
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffer != nil {
		return c.buffer.Write(p)
	}
	return c.Conn.Write(p)
}

type batchingKey struct{}

// withBatching is an [http.Server]'s ConnContext. It lets batchWrites find the connection.
func withBatching(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		return context.WithValue(ctx, batchingKey{}, secure.NetConn())
	}
	return ctx
}

// batchWrites is the middleware that gathers a reply's TLS records.
func batchWrites(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, ok := r.Context().Value(batchingKey{}).(*batchingConn); ok {
			conn.startBatching()
			defer conn.stopBatching()
		}
		next.ServeHTTP(w, r)
	})
}

var batchBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, batchSize) }}

func (c *batchingConn) startBatching() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffer = batchBuffers.Get().(*bufio.Writer)
	c.buffer.Reset(c.Conn)
}

func (c *batchingConn) stopBatching() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.buffer.Flush(); err != nil {
		_ = c.Close() // TLS believes that those records were sent
	}
	batchBuffers.Put(c.buffer)
	c.buffer = nil
}
