// Package proxy stands in for one provider during one run of a client.
//
// A client that attaches to a provider opens a new connection wherever it would
// have started a process, so each connection is one instance of the provider.
// The proxy gives a process of its own only to an instance that gets configured.
// All others share one spare process, and a large schema comes from a store.
package proxy

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
	"github.com/tfcache/tfcache/internal/fastplan/schema"
)

// Options say which provider a proxy stands in for.
type Options struct {
	Protocol rpc.Protocol
	// Start starts one more process. Cancelling its context abandons the start.
	Start func(context.Context) (Process, error)
	// Store returns the provider's stored schemas. If it is nil, a process is always asked.
	Store func() schema.Store
	// Keep names the types whose schemas the client needs. If it is nil, none is stubbed.
	Keep schema.Types
	// Admit returns an error for a connection that does not come from the client.
	Admit func(net.Conn) error
	// Fault is told why this run cannot give the plain client's result. It is
	// called before the client can learn of the trouble.
	Fault func(error)
}

// StubbedError is the fault of a call that names a type whose schema was stubbed.
// The configuration does not name such a type, so it comes from the state.
type StubbedError struct{ Type string }

func (e StubbedError) Error() string {
	return fmt.Sprintf("the client needs the schema of %s, which the configuration does not name", e.Type)
}

// Proxy serves one client.
type Proxy struct {
	options Options
	server  *grpc.Server
	pool    pool
	leases  leases
	// schemaOptional is set once the provider has said that it need not be asked for its schema.
	schemaOptional atomic.Bool

	// running ends the work of calls and starts, on Abort or Close.
	running context.Context
	abort   context.CancelFunc

	schemaMu sync.Mutex
	large    atomic.Pointer[largeSchema] // nil until a large schema has been sent
}

// Serve starts a proxy on the listener, which it will close.
func Serve(listener net.Listener, options Options) *Proxy {
	p := &Proxy{options: options}
	p.running, p.abort = context.WithCancel(context.Background())
	p.pool.start = func() (Process, error) { return options.Start(p.running) }
	p.server = rpc.NewServer(p.handle)
	go p.server.Serve(instanceListener{listener, p}) //nolint:errcheck // It ends with Close.
	return p
}

// StartSpare starts a process before the client has asked for anything.
func (p *Proxy) StartSpare() {
	_, giveBack := p.pool.borrow()
	giveBack()
}

// Abort fails the calls in progress and those that follow, except the ones that a
// lease needs to be given back. The client then ends in good order, as it does
// when a provider fails.
func (p *Proxy) Abort() { p.abort() }

// Close ends the provider's processes, and returns the stack trace of one that had crashed.
func (p *Proxy) Close() (stackTrace string) {
	if aborted := p.running.Err() != nil; aborted {
		p.leases.closeAll()
	}
	p.abort()
	p.server.Stop()
	return p.pool.close()
}

// fault reports an error that is the proxy's doing, unless the run is over anyway.
func (p *Proxy) fault(err error) error {
	if p.running.Err() == nil {
		p.options.Fault(err)
	}
	return status.Error(codes.Aborted, err.Error())
}

func (p *Proxy) handle(method rpc.Method, stream grpc.ServerStream) error {
	ctx := stream.Context()
	switch method.Kind() {
	case rpc.Unexpected:
		return p.fault(fmt.Errorf("the client called %s, which a plan is not known to call", method))
	case rpc.Plumbing:
		// Without an open stream, the client's gRPC library would drop an idle
		// connection, and its next one would be taken for a new instance.
		<-ctx.Done()
		return nil
	}
	var request rpc.Message
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	if err := p.running.Err(); err != nil && !method.Releases() {
		return p.fault(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !method.Releases() && !method.Acquires() {
		defer context.AfterFunc(p.running, cancel)()
	}
	caller, _ := peer.FromContext(ctx)
	reply, err := p.answer(ctx, caller.Addr.(*instance), method, request)
	if err != nil {
		return err
	}
	return stream.SendMsg(&reply)
}

func (p *Proxy) answer(ctx context.Context, from *instance, method rpc.Method, request rpc.Message) (reply rpc.Message, err error) {
	if err := p.refuseStubbed(method.TypesInRequest(request)); err != nil {
		return nil, err
	}
	switch method.Kind() {
	case rpc.Schema:
		return p.schema(ctx, from)
	case rpc.IdentitySchemas:
		return p.identitySchemas(ctx, from, method)
	case rpc.Stop:
		return from.stop(ctx, method, request)
	}
	if reply, err = from.call(ctx, method, request); err != nil {
		return nil, err
	}
	p.leases.note(from, method, request, reply)
	return reply, p.refuseStubbed(method.TypesInReply(reply))
}

func (p *Proxy) refuseStubbed(types []string) error {
	for _, name := range types {
		if p.Stubbed(name) {
			return p.fault(StubbedError{name})
		}
	}
	return nil
}

// forward sends a call to a worker, once that has started.
func (p *Proxy) forward(ctx context.Context, w *worker, method rpc.Method, request rpc.Message) (rpc.Message, error) {
	process, err := w.process()
	if err != nil {
		return nil, p.fault(err)
	}
	// An older provider sets itself up when it is asked for its schema, so the
	// client asks every process of it first.
	if method.Kind() == rpc.Schema || method.Kind() != rpc.Stop && !p.schemaOptional.Load() {
		reply, err := w.schemaOnce(func() (rpc.Message, error) { return process.Call(ctx, p.options.Protocol.SchemaMethod(), nil) })
		if err != nil || method.Kind() == rpc.Schema {
			return reply, err
		}
	}
	return process.Call(ctx, method, request)
}
