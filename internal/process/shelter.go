package process

import (
	"io"
	"os/exec"
)

// A shelter sees a started child out if this process is killed. Left alone, a
// client dies of SIGPIPE as it announces that it is stopping, with its state
// unsaved and locked and its providers still running. The kernel's own signal
// will not do either: it may come once for each of this process's threads, and
// a second one makes a client give up its state.
//
// A nil shelter does nothing.
type shelter struct {
	keeper   *exec.Cmd
	lifeline io.WriteCloser
}

// keepQuiet is for a child that is stopping already, to which the shelter's
// signal would be the second. CI systems kill what outlasts their grace period.
func (s *shelter) keepQuiet() {
	if s != nil {
		_, _ = io.WriteString(s.lifeline, "quiet\n")
	}
}

func (s *shelter) dismiss() {
	if s != nil {
		_, _ = io.WriteString(s.lifeline, "\n")
		_ = s.keeper.Wait()
	}
}
