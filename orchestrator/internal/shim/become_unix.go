//go:build unix

package shim

import (
	"fmt"
	"syscall"
)

// Become hands this process over to a program, which so gets its signals, its
// terminal and its exit code with nothing in between. It returns only on failure.
func Become(program string, args, env []string) (exit int, err error) {
	err = syscall.Exec(program, append([]string{program}, args...), env)
	return 1, fmt.Errorf("starting %s: %w", program, err)
}
