package proxy

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
)

// rig is a proxy whose processes only write down what they are asked.
type rig struct {
	t        *testing.T
	listener *bufconn.Listener

	mu     sync.Mutex
	calls  [][]string // by process
	faults []error
}

type fakeProcess struct {
	rig *rig
	n   int
}

func (p fakeProcess) Close() string { return "" }

func (p fakeProcess) Call(_ context.Context, method rpc.Method, request rpc.Message) (rpc.Message, error) {
	p.rig.mu.Lock()
	defer p.rig.mu.Unlock()
	p.rig.calls[p.n] = append(p.rig.calls[p.n], strings.TrimSpace(method.Name()+" "+string(request.Get(1))))
	if method.Kind() == rpc.Schema {
		return rpc.Message{}.With(1, nil), nil // It does not say that it can do without being asked.
	}
	return nil, nil
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, listener: bufconn.Listen(1 << 16)}
	proxy := Serve(r.listener, Options{
		Protocol: 6,
		Admit:    func(net.Conn) error { return nil },
		Fault: func(err error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.faults = append(r.faults, err)
		},
		Start: func(context.Context) (Process, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.calls = append(r.calls, nil)
			return fakeProcess{r, len(r.calls) - 1}, nil
		},
	})
	t.Cleanup(func() { proxy.Close() })
	return r
}

// connect returns a function that makes calls, such as "ReadResource a", as one instance.
func (r *rig) connect() func(calls ...string) error {
	connection, err := grpc.NewClient("passthrough:proxy", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return r.listener.DialContext(ctx) }))
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = connection.Close() })
	return func(calls ...string) (err error) {
		for _, call := range calls {
			method, argument, _ := strings.Cut(call, " ")
			request := rpc.Message{}.With(1, []byte(argument))
			err = errors.Join(err, connection.Invoke(r.t.Context(), "/tfplugin6.Provider/"+method, &request, new(rpc.Message), rpc.AsBytes()))
		}
		return err
	}
}

func (r *rig) want(err error, calls ...[]string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil || !slices.EqualFunc(r.calls, calls, slices.Equal) {
		r.t.Errorf("the processes got %q and the client %v, want %q", r.calls, err, calls)
	}
}

func TestOnlyAConfiguredInstanceGetsAProcessAndSeesItsOwnBlockLast(t *testing.T) {
	r := newRig(t)
	validator, a, b := r.connect(), r.connect(), r.connect()
	err := errors.Join(
		validator("GetProviderSchema", "ValidateResourceConfig thing"), a("ValidateProviderConfig a"), b("ValidateProviderConfig b"),
		a("ConfigureProvider a", "ValidateResourceConfig thing"), b("ConfigureProvider b"), a("ReadResource thing"))
	r.want(err,
		[]string{
			"GetProviderSchema", "ValidateResourceConfig thing", "ValidateProviderConfig a", "ValidateProviderConfig b",
			"ValidateProviderConfig a", "ConfigureProvider a", "ValidateResourceConfig thing", "ReadResource thing",
		},
		[]string{"GetProviderSchema", "ValidateProviderConfig b", "ConfigureProvider b"})
}

func TestAStoppedProcessIsNotUsedAgain(t *testing.T) {
	r := newRig(t)
	err := errors.Join(r.connect()("StopProvider", "GetFunctions", "StopProvider"), r.connect()("ConfigureProvider"))
	r.want(err, []string{"GetProviderSchema", "GetFunctions", "StopProvider"}, []string{"GetProviderSchema", "ConfigureProvider"})
}

func TestNoProviderIsEverAskedToApply(t *testing.T) {
	r := newRig(t)
	err := r.connect()("ApplyResourceChange thing")
	r.want(nil)
	if err == nil || len(r.faults) != 1 {
		t.Errorf("the client got %v, and the faults are %v", err, r.faults)
	}
}
