package process

import (
	"cmp"
	"io"
	"os"
	"sync"
)

// drain keeps reading a program's output after a write fails, and notes the first error.
type drain struct {
	mu  sync.Mutex // both streams may lead to one writer
	err error
}

// wrap leaves a file as it is, for the program to inherit.
func (d *drain) wrap(to io.Writer) io.Writer {
	if _, isFile := to.(*os.File); isFile || to == nil {
		return to
	}
	return drainWriter{d, to}
}

// drainWriter values are equal if their writers are, so such streams still share one pipe.
type drainWriter struct {
	drain *drain
	to    io.Writer
}

func (w drainWriter) Write(p []byte) (int, error) {
	w.drain.mu.Lock()
	defer w.drain.mu.Unlock()
	_, err := w.to.Write(p)
	w.drain.err = cmp.Or(w.drain.err, err)
	return len(p), nil
}
