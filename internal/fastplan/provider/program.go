package provider

import (
	"context"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/process"
)

// gracePeriod is how long a client gives a provider to exit.
const gracePeriod = 2 * time.Second

// program is go-plugin's runner.Runner. The library's own runner would give a
// provider this process's standard input, which in a run of many units is not its client's.
type program struct {
	cmd    *exec.Cmd
	stdout *io.PipeReader
	crash  crashLog
	exited chan struct{}
}

// newProgram adds go-plugin's variables to the command's. Cancelling ctx kills the program.
func newProgram(ctx context.Context, command Command, pluginEnv []string) *program {
	p := &program{cmd: exec.CommandContext(ctx, command.Path), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stderr = command.Dir, slices.Concat(command.Env, pluginEnv), &p.crash
	if command.Stdin != nil {
		p.cmd.Stdin = command.Stdin
	}
	// Something that the provider started may outlive it, and hold its output open.
	p.cmd.WaitDelay = gracePeriod
	return p
}

func (p *program) Start(context.Context) error {
	var stdout *io.PipeWriter
	p.stdout, stdout = io.Pipe()
	p.cmd.Stdout = stdout
	return process.StartDependent(p.cmd, func() {
		_ = stdout.Close()
		close(p.exited)
	})
}

func (p *program) Wait(context.Context) error {
	<-p.exited
	return nil
}

func (p *program) Kill(context.Context) error {
	if p.cmd.Process == nil {
		return nil
	}
	_ = p.stdout.Close() // This frees a write that nobody reads.
	return p.cmd.Process.Kill()
}

// killAfter bounds go-plugin's request to shut down, which a frozen provider never answers.
func (p *program) killAfter(delay time.Duration) {
	time.AfterFunc(delay, func() { _ = p.Kill(context.Background()) })
}

// ID is empty for a program that never started, which tells go-plugin not to wait for it.
func (p *program) ID() string {
	if p.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(p.cmd.Process.Pid)
}

func (p *program) Name() string                    { return p.cmd.Path }
func (p *program) Diagnose(context.Context) string { return "" }
func (p *program) Stdout() io.ReadCloser           { return p.stdout }

// Stderr is empty, because the real stream goes to the crash log.
func (p *program) Stderr() io.ReadCloser { return io.NopCloser(strings.NewReader("")) }

func (p *program) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (p *program) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
