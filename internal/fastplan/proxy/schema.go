package proxy

import (
	"context"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
	"github.com/tfcache/tfcache/internal/fastplan/schema"
)

// largeSchema is a schema that the proxy answers with by itself.
type largeSchema struct {
	reply   rpc.Message // with the stubs in it
	stubbed schema.Types
	stored  bool // it came from the store, and no process of this run has confirmed it
}

func (i *instance) ask(ctx context.Context, method rpc.Method) (rpc.Message, error) {
	return i.call(ctx, method, nil)
}

// schema answers an instance's request for the schema.
func (p *Proxy) schema(ctx context.Context, from *instance) (reply rpc.Message, err error) {
	p.schemaMu.Lock()
	defer p.schemaMu.Unlock()
	if large := p.large.Load(); large != nil {
		return large.reply, nil
	}
	method, stored := p.options.Protocol.SchemaMethod(), false
	if p.options.Store == nil {
		reply, err = from.ask(ctx, method)
	} else {
		reply, stored, err = p.options.Store().Get(ctx, method, from.ask)
	}
	if err != nil {
		return nil, err
	}
	p.schemaOptional.Store(schema.Optional(reply))
	if p.options.Store == nil || len(reply) < schema.LargeSize || method.HasDiagnostics(reply) {
		return reply, nil
	}
	large, err := p.stub(reply)
	if err != nil {
		return nil, p.fault(err)
	}
	large.stored = stored
	p.large.Store(large)
	return large.reply, nil
}

func (p *Proxy) stub(reply rpc.Message) (_ *largeSchema, err error) {
	large := &largeSchema{reply: reply}
	if p.options.Keep != nil {
		large.reply, large.stubbed, err = schema.Stub(reply, p.options.Keep)
	}
	return large, err
}

// identitySchemas are stored only for a provider whose main schema is.
func (p *Proxy) identitySchemas(ctx context.Context, from *instance, method rpc.Method) (reply rpc.Message, err error) {
	if p.large.Load() == nil {
		return from.ask(ctx, method)
	}
	reply, _, err = p.options.Store().Get(ctx, method, from.ask)
	return reply, err
}

// Stubbed reports whether the client was sent a stub for this type.
func (p *Proxy) Stubbed(name string) bool {
	large := p.large.Load()
	return large != nil && large.stubbed[name]
}

// SentStaleSchema reports whether the client was sent a stored schema that is not
// the provider's present one, and if so stops trusting the store. It takes as
// long as the provider takes to build its schema, so it is for a run that failed.
func (p *Proxy) SentStaleSchema(ctx context.Context) bool {
	sent := p.large.Load()
	if sent == nil || !sent.stored {
		return false
	}
	reply, err := (&instance{proxy: p}).ask(ctx, p.options.Protocol.SchemaMethod())
	if err != nil {
		return ctx.Err() == nil // What cannot be confirmed counts as stale.
	}
	if present, err := p.stub(reply); err == nil && schema.Same(sent.reply, present.reply) {
		return false
	}
	p.options.Store().Distrust()
	return true
}
