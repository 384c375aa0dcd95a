// Package probe is a tiny provider, with which tfcache checks a client before it
// trusts that client with the fast plan.
//
// The provider lives in this process. What a client starts is a shell script,
// which claims one of the probe's sockets, prints its address and then waits.
package probe

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
)

// CrashVariable makes the provider print a panic and exit at once, if it is set.
const CrashVariable = "TFCACHE_PROBE_CRASH"

// maxProcesses is how many times the provider can be started.
const maxProcesses = 64

// script is the provider's program. Sprintf fills in the folder of sockets, and their number.
//
// A client reads a provider's standard error in the background, and may exit before
// it has seen a panic. So the panic is followed by more blanks than a pipe and the
// client's buffer hold: the script cannot end until the client has read past it.
const script = `#!/bin/sh
if [ -n "$` + CrashVariable + `" ]; then printf 'panic: on purpose\n%%300000s\n' '' >&2; exit 2; fi
set -C
n=0
until { echo $$ >"%[1]s/$n.pid"; } 2>/dev/null; do
  n=$((n + 1))
  [ $n -lt %[2]d ] || exit 1
done
echo "1|6|unix|%[1]s/$n|grpc|"
exec sleep 60
`

// Probe answers for every process of the provider.
type Probe struct {
	sockets *os.File
	servers []*grpc.Server
}

// Start writes the provider's program to executable, and keeps its sockets in the
// private folder dir. The provider needs TF_DISABLE_PLUGIN_TLS to be set.
func Start(dir, executable string) (_ *Probe, err error) {
	p := &Probe{}
	if p.sockets, err = os.Open(dir); err != nil {
		return nil, err
	}
	// This name of the folder is short enough for a socket, and needs no quoting.
	short := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), p.sockets.Fd())
	for n := range maxProcesses {
		socket := filepath.Join(short, strconv.Itoa(n))
		listener, err := net.Listen("unix", socket)
		if err != nil {
			p.Close()
			return nil, err
		}
		server := rpc.NewServer((&process{pidFile: socket + ".pid"}).handle)
		p.servers = append(p.servers, server)
		go server.Serve(listener) //nolint:errcheck // It ends with Close.
	}
	err = errors.Join(os.MkdirAll(filepath.Dir(executable), 0o700), writeProgram(executable, fmt.Sprintf(script, short, maxProcesses)))
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// writeProgram keeps this process from forking meanwhile. A child would hold the
// file open for writing, and until it let go the program could not be started.
func writeProgram(path, text string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(text), 0o700)
}

// Close stops answering.
func (p *Probe) Close() {
	for _, server := range p.servers {
		server.Stop()
	}
	_ = p.sockets.Close()
}

// process is what one started script stands for.
type process struct {
	pidFile string
	config  atomic.Pointer[rpc.Message] // its provider block
}

func (p *process) handle(method rpc.Method, stream grpc.ServerStream) error {
	if method.Name() == "Shutdown" {
		return p.kill()
	}
	if method.Kind() == rpc.Plumbing {
		<-stream.Context().Done()
		return nil
	}
	var request rpc.Message
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	reply, err := p.answer(method, request)
	if err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return stream.SendMsg(&reply)
}

func (p *process) kill() error {
	text, err := os.ReadFile(p.pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	script, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return script.Kill()
}
