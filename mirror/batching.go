package mirror

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"sync"
)

// batchSize is the memory that each archive in transit costs.
const batchSize = 128 << 10

// batchingListener gives connections that can gather TLS records. crypto/tls
// makes a system call for each record of 16 KiB, which for an archive costs more
// than encrypting it.
type batchingListener struct {
	net.Listener
	buffers sync.Pool
}

func (l *batchingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &batchingConn{Conn: conn, buffers: &l.buffers}, nil
}

type batchingConn struct {
	net.Conn
	buffers *sync.Pool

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

// withBatching is an [net/http.Server]'s ConnContext.
func withBatching(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		return context.WithValue(ctx, batchingKey{}, secure.NetConn())
	}
	return ctx
}

// batch gathers what is written to a request's connection, if it can, until end is called.
func batch(ctx context.Context) (end func()) {
	c, ok := ctx.Value(batchingKey{}).(*batchingConn)
	if !ok {
		return func() {}
	}
	buffer, ok := c.buffers.Get().(*bufio.Writer)
	if !ok {
		buffer = bufio.NewWriterSize(nil, batchSize)
	}
	buffer.Reset(c.Conn)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffer = buffer
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if buffer.Flush() != nil {
			_ = c.Close() // TLS believes that those records were sent
		}
		c.buffer = nil
		c.buffers.Put(buffer)
	}
}
