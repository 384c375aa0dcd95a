package process

import (
	"io"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/term"
)

// A witness tells a signal sent to the whole process group from one sent to
// this process alone, which a Go program cannot learn from the signal itself.
// It is an idle cat(1) in the same group: if it still echoes, it got no signal.
// It ends when its input closes, so it never outlives this process.
//
// A nil witness, on a system with no cat, has seen nothing.
type witness struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out io.Reader
}

func newWitness() *witness {
	if runtime.GOOS == "windows" {
		return nil
	}
	for _, program := range []string{"/bin/cat", "cat"} {
		cmd := exec.Command(program, "-u")
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		if inErr != nil || outErr != nil || cmd.Start() != nil {
			continue
		}
		w := &witness{cmd: cmd, in: in, out: out}
		if !w.signalled() {
			return w
		}
		w.close()
	}
	return nil
}

func (w *witness) signalled() bool {
	if w == nil {
		return false
	}
	line := []byte{'\n'}
	if _, err := w.in.Write(line); err != nil {
		return true
	}
	_, err := io.ReadFull(w.out, line)
	return err != nil
}

// sentToGroup reports whether sig, just received, went to the whole group. With no
// witness, an interrupt at a terminal is taken to come from its keyboard.
func (w *witness) sentToGroup(sig os.Signal) bool {
	if w == nil {
		return sig == os.Interrupt && (term.IsTerminal(int(os.Stdin.Fd())) || term.IsTerminal(int(os.Stderr.Fd())))
	}
	return w.signalled()
}

func (w *witness) close() {
	if w != nil {
		_ = w.in.Close()
		_ = w.cmd.Wait()
	}
}
