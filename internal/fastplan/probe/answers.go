package probe

import (
	"errors"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
	"github.com/tfcache/tfcache/internal/fastplan/schema"
)

// The provider's types. Each of them, and the provider block, has one optional string called name.
const (
	// Thing is a resource type. It is also a data source, which reads as the provider block.
	Thing = "probe_thing"
	// Relic is a second resource type.
	Relic = "probe_relic"
)

// answer replies by the field numbers of protocol 6. Any method that it does not
// name gets an empty reply, which means success.
func (p *process) answer(method rpc.Method, request rpc.Message) (reply rpc.Message, _ error) {
	switch method.Name() {
	case "GetProviderSchema":
		return schemaReply(), nil
	case "ConfigureProvider":
		config := request.Get(2)
		if !p.config.CompareAndSwap(nil, &config) {
			return nil, errors.New("one process was configured twice")
		}
	case "UpgradeResourceState":
		stateAsJSON := request.Get(3).Get(1)
		reply = reply.With(1, rpc.Message{}.With(2, stateAsJSON))
	case "ReadResource":
		reply = reply.With(1, request.Get(2)) // The state is as it was.
	case "PlanResourceChange", "ApplyResourceChange":
		reply = reply.With(1, request.Get(3)) // The new state is the one that was proposed.
	case "ReadDataSource":
		config := p.config.Load()
		if config == nil {
			return nil, errors.New("a process that was not configured was asked to read")
		}
		reply = reply.With(1, *config)
	}
	return reply, nil
}

func schemaReply() rpc.Message {
	const optional, computed = 5, 6
	name := rpc.Message{}.With(1, []byte("name")).With(2, []byte(`"string"`)).WithUint(optional, 1)
	withAttribute := func(attribute rpc.Message) rpc.Message {
		return rpc.Message{}.With(2, rpc.Message{}.With(2, attribute))
	}
	entry := func(name string, value rpc.Message) rpc.Message {
		return rpc.Message{}.With(1, []byte(name)).With(2, value)
	}
	// A long description makes the schema large enough to be stored and stubbed.
	described := rpc.Message{}.With(3, make([]byte, schema.LargeSize))
	return rpc.Message{}.
		With(1, withAttribute(name)).
		With(2, entry(Thing, withAttribute(name))).
		With(2, entry(Relic, withAttribute(append(described, name...)))).
		With(3, entry(Thing, withAttribute(append(rpc.Message{}.WithUint(computed, 1), name...))))
}
