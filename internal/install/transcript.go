package install

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/tf/client"
	clientoutput "github.com/tfcache/tfcache/internal/tf/transcript"
)

// transcript holds a client's two streams, in order, until it is known whether
// the user is to see them.
type transcript struct {
	mu    sync.Mutex
	parts []part
}

// part is a run of bytes from one stream.
type part struct {
	stderr bool
	text   []byte
}

type stream struct {
	*transcript
	stderr bool
}

func (t *transcript) stdout() io.Writer { return stream{t, false} }
func (t *transcript) stderr() io.Writer { return stream{t, true} }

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

// The methods below are for when the client has ended.

func (t *transcript) reset() { t.parts = nil }

// loginRejected reports whether the client's own git was turned away by a host.
func (t *transcript) loginRejected() bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return gitclone.ClientWasRejected(clientoutput.Plain(string(p.text))) })
}

// dropAttachedWarning removes the client's warning about the providers that
// tfcache told it to pass over. Output on stderr may have arrived in the middle
// of the warning, so the standard output is then joined into one last part.
func (t *transcript) dropAttachedWarning() {
	whole := []byte(t.text())
	if rest := clientoutput.WithoutAttachedWarning(whole); len(rest) < len(whole) {
		t.parts = append(slices.DeleteFunc(t.parts, func(p part) bool { return !p.stderr }), part{text: rest})
	}
}

// text is the standard output.
func (t *transcript) text() string {
	var all strings.Builder
	for _, p := range t.parts {
		if !p.stderr {
			all.Write(p.text)
		}
	}
	return all.String()
}

// replay writes the streams to the call's, with the report under the client's
// heading for providers, or else at the end.
func (t *transcript) replay(to client.Call, report string) error {
	for _, p := range t.parts {
		w := to.Stdout
		if p.stderr {
			w = to.Stderr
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
	_, err := io.WriteString(to.Stdout, report)
	return err
}
