package holdback

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// terminal is a pseudo-terminal as large as the user's. A client wraps its text
// to the width of a terminal, and to 78 columns on anything else.
type terminal struct {
	clientEnd, ourEnd *os.File
	drained           chan struct{}
}

// imitateTerminal returns nil unless original is a terminal. What the client writes
// to the imitation arrives in into.
func imitateTerminal(original, into io.Writer) (_ *terminal, err error) {
	file, isFile := original.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return nil, nil
	}
	t := &terminal{drained: make(chan struct{})}
	if t.ourEnd, t.clientEnd, err = pty.Open(); err != nil {
		return nil, err
	}
	go func() {
		defer close(t.drained)
		_, _ = io.Copy(into, t.ourEnd) // It ends with an error once the other end is closed.
	}()
	_, err = term.MakeRaw(int(t.clientEnd.Fd())) // Newlines are for the real terminal to translate.
	if err = errors.Join(err, pty.InheritSize(file, t.clientEnd)); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *terminal) close() {
	_ = t.clientEnd.Close()
	select {
	case <-t.drained:
	case <-time.After(longestHold): // Something that the client started still has it open.
	}
	_ = t.ourEnd.Close()
}
