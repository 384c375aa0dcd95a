package fastplan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/fastplan/provider"
	"github.com/tfcache/tfcache/internal/fastplan/proxy"
	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/internal/fastplan/rpc"
	"github.com/tfcache/tfcache/internal/fastplan/schema"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// attachment is the proxies to which one run of the client attaches: one for each locked provider.
type attachment struct {
	// reattach is the value of TF_REATTACH_PROVIDERS that leads to them.
	reattach string
	// close ends the providers, and returns a report of those that crashed. It can be called again.
	close func() string

	plan    *Plan
	caller  caller
	sockets *os.File       // their private folder
	proxies []*proxy.Proxy // in the order of plan.packages

	// failed is cancelled by the first fault, which is its cause.
	failed context.Context
	fail   func(error)
}

// reattachEntry is one provider in TF_REATTACH_PROVIDERS.
type reattachEntry struct {
	Protocol        string
	ProtocolVersion rpc.Protocol
	Pid             int
	// Test keeps the client from killing Pid, and makes it heed ProtocolVersion.
	Test bool
	Addr struct{ Network, String string }
}

// attach starts the proxies. On the first fault it calls mute, and then makes the client fail.
func attach(ctx context.Context, plan *Plan, scratch string, keep schema.Types, mute func()) (_ *attachment, err error) {
	a := &attachment{plan: plan, caller: caller{command: plan.command, onConnect: plan.onConnect}, proxies: make([]*proxy.Proxy, len(plan.packages))}
	failed, fail := context.WithCancelCause(context.Background())
	a.failed, a.fail = failed, func(reason error) {
		mute()
		fail(reason)
	}
	dir, err := os.MkdirTemp(scratch, "sockets")
	if err != nil {
		return nil, err
	}
	if a.sockets, err = os.Open(dir); err != nil {
		return nil, err
	}
	a.close = sync.OnceValue(a.closeAll)

	entries := make([]reattachEntry, len(plan.packages))
	var starting errgroup.Group
	for i := range plan.packages {
		starting.Go(func() (err error) {
			a.proxies[i], entries[i], err = a.serve(ctx, plan.packages[i], a.socketPath(strconv.Itoa(i)), keep)
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		a.close()
		return nil, err
	}
	named := map[string]reattachEntry{}
	for i, entry := range entries {
		named[plan.packages[i].address.String()] = entry
	}
	reattach, _ := json.Marshal(named) // Strings and numbers always encode.
	a.reattach = string(reattach)
	return a, nil
}

// socketPath names a file in the private folder by way of its descriptor. A
// socket's path may have about 100 bytes, and the cache's may be longer.
func (a *attachment) socketPath(name string) string {
	return fmt.Sprintf("/proc/%d/fd/%d/%s", os.Getpid(), a.sockets.Fd(), name)
}

func (a *attachment) serve(ctx context.Context, pkg installed, socket string, keep schema.Types) (*proxy.Proxy, reattachEntry, error) {
	protocol, err := a.protocolOf(ctx, pkg)
	if err != nil {
		return nil, reattachEntry{}, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, reattachEntry{}, err
	}
	options := proxy.Options{Protocol: protocol, Keep: keep, Admit: a.caller.admit, Fault: a.fail}
	var started atomic.Int32
	options.Start = func(ctx context.Context) (proxy.Process, error) {
		env := a.caller.env()
		// A large provider spends a quarter of its time collecting garbage. One process
		// may use the memory that the client saves on the schema, but many aliases may not.
		if started.Add(1) == 1 && pkg.large && env.Get("GOGC") == "" {
			env = env.With("GOGC", "400")
		}
		process, err := a.start(ctx, pkg, env)
		if err == nil && process.Protocol != protocol {
			process.Close()
			return nil, fmt.Errorf("%s now speaks protocol %d", pkg.address, process.Protocol)
		}
		return process, err
	}
	if pkg.large {
		options.Store = func() schema.Store { return schema.NewStore(a.plan.planner.Records, pkg.hash, a.caller.env()) }
	}
	server := proxy.Serve(listener, options)
	context.AfterFunc(a.failed, server.Abort)
	// A large provider starts while the client reads the configuration. To show a
	// plan, none is needed. Behind a wrapper, its environment is not known yet.
	if pkg.large && a.plan.args.Command != "show" && !a.plan.call.Client.Wrapper {
		server.StartSpare()
	}
	entry := reattachEntry{Protocol: "grpc", ProtocolVersion: protocol, Pid: os.Getpid(), Test: true}
	entry.Addr.Network, entry.Addr.String = "unix", socket
	return server, entry, nil
}

// protocolOf returns the protocol that a package speaks, which the client must be
// told before it starts. Only the provider itself can say.
func (a *attachment) protocolOf(ctx context.Context, pkg installed) (rpc.Protocol, error) {
	version, err := a.plan.planner.Records.Once(ctx, records.KeyOf("protocol", string(pkg.hash)), func() ([]byte, bool, error) {
		process, err := a.start(ctx, pkg, a.caller.env())
		if err != nil {
			return nil, false, err
		}
		process.Close()
		return []byte{byte(process.Protocol)}, true, nil
	})
	if err != nil {
		return 0, err
	}
	return rpc.Protocol(version[0]), nil
}

func (a *attachment) start(ctx context.Context, pkg installed, env client.Env) (*provider.Process, error) {
	stdin, _ := a.plan.call.Stdin.(*os.File)
	return provider.Start(ctx, provider.Command{
		Path: pkg.executable, Dir: a.plan.root, Env: slices.Concat(env, a.plan.backendEnv), Stdin: stdin, SocketDir: a.socketPath(""),
	})
}

// fault returns the first fault that a proxy reported, or nil.
func (a *attachment) fault() error { return context.Cause(a.failed) }

// abort gives the run up, so that closing the proxies also gives back its leases.
func (a *attachment) abort() {
	for _, p := range a.proxies {
		p.Abort()
	}
}

// wereReached reports whether the client has connected to any provider.
func (a *attachment) wereReached() bool { return a.caller.connected() }

// stubbed reports whether any provider's schema had a stub for this type.
func (a *attachment) stubbed(name string) bool {
	return slices.ContainsFunc(a.proxies, func(p *proxy.Proxy) bool { return p.Stubbed(name) })
}

// staleSchema returns a provider whose stored schema has turned out to be wrong.
func (a *attachment) staleSchema(ctx context.Context) (_ tfaddr.Provider, found bool) {
	for i, p := range a.proxies {
		if p.SentStaleSchema(ctx) {
			return a.plan.packages[i].address, true
		}
	}
	return tfaddr.Provider{}, false
}

func (a *attachment) closeAll() string {
	reports := make([]string, len(a.proxies))
	var closing sync.WaitGroup
	for i, p := range a.proxies {
		if p == nil {
			continue
		}
		closing.Go(func() {
			if stackTrace := p.Close(); stackTrace != "" {
				reports[i] = provider.CrashReport(a.plan.packages[i].executable, stackTrace)
			}
		})
	}
	closing.Wait()
	_ = errors.Join(a.sockets.Close(), os.RemoveAll(a.sockets.Name())) // The scratch folder's owner removes what stays.
	return strings.Join(reports, "")
}
