package process

import (
	"os/exec"
	"runtime"
	"syscall"
)

// StartDependent starts a program that is of no use without this process, and
// that the kernel therefore kills if this process dies. Only Linux can do that.
// Once the program has ended, StartDependent calls exited.
func StartDependent(cmd *exec.Cmd, exited func()) error {
	started := make(chan error)
	go func() {
		// The kernel ties a child to the thread that started it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		tieToParent(cmd, syscall.SIGKILL)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // Its state is in cmd, for a caller that wants it.
			exited()
		}
	}()
	return <-started
}
