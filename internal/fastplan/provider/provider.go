// Package provider starts a provider's program as a client does, and calls it.
package provider

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// handshake is what a provider checks to know that a client has started it.
var handshake = plugin.HandshakeConfig{
	MagicCookieKey:   "TF_PLUGIN_MAGIC_COOKIE",
	MagicCookieValue: "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
}

// Command says how to start a provider.
type Command struct {
	Path  string
	Dir   string
	Env   client.Env
	Stdin *os.File // may be nil
	// SocketDir is a private folder, in which the provider is asked to listen.
	SocketDir string
}

// Process is a running provider.
type Process struct {
	// Protocol is the version that it speaks.
	Protocol rpc.Protocol

	plugin     *plugin.Client
	connection *grpc.ClientConn
	program    *program
}

// Start starts a provider and connects to it. Cancelling ctx kills one that has
// not answered yet. The provider is also killed if this process dies.
func Start(ctx context.Context, command Command) (*Process, error) {
	p := &Process{}
	starting, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, abandon)()
	p.plugin = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  handshake,
		VersionedPlugins: map[int]plugin.PluginSet{5: {}, 6: {}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		AutoMTLS:         command.Env.Get("TF_DISABLE_PLUGIN_TLS") == "",
		Logger:           hclog.New(&hclog.LoggerOptions{Level: hclog.Off}),
		SkipHostEnv:      true,
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: command.SocketDir},
		RunnerFunc: func(_ hclog.Logger, wanted *exec.Cmd, _ string) (runner.Runner, error) {
			p.program = newProgram(starting, command, wanted.Env)
			return p.program, nil
		},
	})
	connected, err := p.plugin.Client()
	if err != nil {
		p.plugin.Kill()
		return nil, fmt.Errorf("starting %s: %w", command.Path, err)
	}
	p.connection, p.Protocol = connected.(*plugin.GRPCClient).Conn, rpc.Protocol(p.plugin.NegotiatedVersion())
	return p, nil
}

// Call sends one request, and returns the reply or the provider's gRPC status.
func (p *Process) Call(ctx context.Context, method rpc.Method, request rpc.Message) (reply rpc.Message, err error) {
	err = p.connection.Invoke(ctx, string(method), &request, &reply, rpc.AsBytes())
	return reply, err
}

// Close asks the provider to exit, and kills it if it has not after two seconds.
// It returns the stack trace of a provider that had crashed, and otherwise "".
func (p *Process) Close() (stackTrace string) {
	p.program.killAfter(gracePeriod)
	p.plugin.Kill()
	return p.program.crash.stackTrace()
}
