package proxy

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
)

// instance is one connection from the client, and so one instance of the provider.
// It is also that connection's remote address, which is how a call finds it.
type instance struct {
	proxy *Proxy
	// own is the process that serves this instance alone, once it has one.
	own atomic.Pointer[worker]

	mu sync.Mutex // held while it is getting its own process
	// validation is its check of its provider block, if the spare answered that.
	validation *pendingCall
}

type pendingCall struct {
	method  rpc.Method
	request rpc.Message
}

func (*instance) Network() string { return "unix" }
func (*instance) String() string  { return "client" }

// call sends a request to the instance's own process if it has or now needs one,
// and otherwise to the spare.
func (i *instance) call(ctx context.Context, method rpc.Method, request rpc.Message) (rpc.Message, error) {
	own, err := i.ownFor(ctx, method, request)
	switch {
	case err != nil:
		return nil, err
	case own != nil:
		return i.proxy.forward(ctx, own, method, request)
	}
	spare, giveBack := i.proxy.pool.borrow()
	defer giveBack()
	if method.Kind() == rpc.ValidateProvider {
		spare.validating.Lock()
		defer spare.validating.Unlock()
		spare.lastValidated = i
	}
	reply, err := i.proxy.forward(ctx, spare, method, request)
	if status.Code(err) == codes.Unavailable {
		// Under the plain client, the other instances would not have failed with it.
		return nil, i.proxy.fault(fmt.Errorf("the process that several instances share has ended: %w", err))
	}
	return reply, err
}

// ownFor returns the instance's own process, or nil if the spare can answer the call.
func (i *instance) ownFor(ctx context.Context, method rpc.Method, request rpc.Message) (*worker, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if method.Kind() == rpc.ValidateProvider {
		i.validation = &pendingCall{method, request}
	}
	if own := i.own.Load(); own != nil || method.Kind() != rpc.Configured {
		return own, nil
	}
	own := i.proxy.pool.take()
	i.own.Store(own)
	own.borrowers.Wait()
	// A provider may expect to be configured with the block that it has just checked.
	if i.validation != nil && own.lastValidated != i {
		if _, err := i.proxy.forward(ctx, own, i.validation.method, i.validation.request); err != nil {
			return nil, err
		}
	}
	return own, nil
}

// stop passes on the client's request to stop. A stopped provider stays stopped,
// so a spare that is sent this request is never used again.
func (i *instance) stop(ctx context.Context, method rpc.Method, request rpc.Message) (rpc.Message, error) {
	w := i.own.Load()
	if w == nil {
		w = i.proxy.pool.retireSpare()
	}
	if w == nil {
		return nil, nil
	}
	return i.proxy.forward(ctx, w, method, request)
}

// instanceListener makes an instance of each connection that it admits.
type instanceListener struct {
	net.Listener
	proxy *Proxy
}

func (l instanceListener) Accept() (net.Conn, error) {
	for {
		connection, err := l.Listener.Accept()
		if err != nil {
			// No later connection would be answered, and the client would wait for good.
			_ = l.proxy.fault(err)
			return nil, err
		}
		if err = l.proxy.options.Admit(connection); err == nil {
			return instanceConn{connection, &instance{proxy: l.proxy}}, nil
		}
		_ = l.proxy.fault(err)
		_ = connection.Close()
	}
}

type instanceConn struct {
	net.Conn
	instance *instance
}

func (c instanceConn) RemoteAddr() net.Addr { return c.instance }
