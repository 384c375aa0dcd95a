package process

import (
	"os/exec"
	"syscall"
)

// tieToParent has the kernel send the child a signal if this process is killed.
func tieToParent(cmd *exec.Cmd, signal syscall.Signal) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = signal
}
