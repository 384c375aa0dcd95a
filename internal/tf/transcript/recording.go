package transcript

import (
	"bytes"
	"io"
	"slices"
	"sync"
)

// Recording holds a client's two streams, in order, until it is known whether
// the user is to see them. Read it only after the client has ended.
type Recording struct {
	mu    sync.Mutex
	parts []part
}

// part is a run of bytes from one stream.
type part struct {
	stderr bool
	text   []byte
}

type stream struct {
	*Recording
	stderr bool
}

// Streams returns the writers to give to the client.
func (r *Recording) Streams() (stdout, stderr io.Writer) { return stream{r, false}, stream{r, true} }

func (s stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.parts) == 0 || s.parts[len(s.parts)-1].stderr != s.stderr {
		s.parts = append(s.parts, part{stderr: s.stderr})
	}
	last := &s.parts[len(s.parts)-1]
	last.text = append(last.text, p...)
	return len(p), nil
}

// Says reports whether match accepts some of the output, without its colours.
func (r *Recording) Says(match func(string) bool) bool {
	return slices.ContainsFunc(r.parts, func(p part) bool { return match(Plain(string(p.text))) })
}

// Stdout is the whole standard output.
func (r *Recording) Stdout() (all []byte) {
	for _, p := range r.parts {
		if !p.stderr {
			all = append(all, p.text...)
		}
	}
	return all
}

// DropAttachedWarning applies [WithoutAttachedWarning]. Output on stderr may have
// come in the middle of the warning, so stdout is then joined into one last part.
func (r *Recording) DropAttachedWarning() {
	whole := r.Stdout()
	if rest := WithoutAttachedWarning(whole); len(rest) < len(whole) {
		r.parts = append(slices.DeleteFunc(r.parts, func(p part) bool { return !p.stderr }), part{text: rest})
	}
}

// Replay writes the streams out. It adds report under the client's heading for
// providers, or else at the end.
func (r *Recording) Replay(stdout, stderr io.Writer, report string) error {
	for _, p := range r.parts {
		w := stdout
		if p.stderr {
			w = stderr
		} else if _, after, found := bytes.Cut(p.text, []byte("Initializing provider plugins")); found {
			if _, rest, ended := bytes.Cut(after, []byte("\n")); ended {
				p.text, report = slices.Concat(p.text[:len(p.text)-len(rest)], []byte(report), rest), ""
			}
		}
		if _, err := w.Write(p.text); err != nil {
			return err
		}
	}
	if report == "" {
		return nil
	}
	_, err := io.WriteString(stdout, report)
	return err
}
