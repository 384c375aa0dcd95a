//go:build !unix

package shim

import (
	"context"
	"os"
	"os/exec"

	"github.com/tfcache/tfcache/internal/process"
)

// Become runs a program on this process's streams, and returns its exit code.
func Become(program string, args, env []string) (exit int, err error) {
	command := exec.Command(program, args...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	processes := process.NewGroup(1)
	ctx, stop := processes.Listen(context.Background())
	defer stop()
	return processes.Run(ctx, command)
}
