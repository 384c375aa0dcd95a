package process

import (
	"os/exec"
	"syscall"
)

// tieToParent has the kernel ask the child to stop if this process is killed.
func tieToParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
}
