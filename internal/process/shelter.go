package process

import (
	"io"
	"os/exec"
)

// A shelter is a shell that outlives this process. If this one is killed, it sends
// the child one SIGTERM and keeps reading its output. Otherwise a client would die
// of SIGPIPE as it announced that it is stopping, and leave its state unsaved and
// locked. The kernel's parent-death signal is no substitute: it may come once for
// each thread, and a second signal makes a client give up its state.
//
// A nil shelter does nothing.
type shelter struct {
	shell *exec.Cmd
	stdin io.WriteCloser
}

// withholdSignal is for a child that was interrupted already. A CI system may kill
// tfcache after a grace period, and the shelter's signal would then be the second.
func (s *shelter) withholdSignal() {
	if s != nil {
		_, _ = io.WriteString(s.stdin, "quiet\n")
	}
}

func (s *shelter) close() {
	if s != nil {
		_, _ = io.WriteString(s.stdin, "\n")
		_ = s.shell.Wait()
	}
}
