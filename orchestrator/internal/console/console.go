// Package console shares a process's two output streams among many units: it
// keeps their lines whole, and on a terminal keeps one status line below them.
package console

import (
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

const (
	redrawEvery  = 100 * time.Millisecond
	eraseLine    = "\r\x1b[K"
	defaultWidth = 80
)

// Console is safe for concurrent use.
type Console struct {
	Out, Err *Stream
	// Live is set if a status line can be drawn.
	Live bool

	mu      sync.Mutex
	status  string // what is on the screen
	midLine bool   // the cursor is after a prompt, where nothing may be drawn
	lost    error
}

// Stream is standard output or standard error.
type Stream struct {
	console *Console
	// Direct is the stream itself, for a client that is to keep its terminal.
	Direct   io.Writer
	Terminal bool
	colour   bool
}

// IsTerminal reports whether a reader or writer is one.
func IsTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// New returns a console for the streams. Colour is used only on a terminal, and
// never with NO_COLOR.
func New(stdout, stderr io.Writer, env client.Env) *Console {
	c := &Console{}
	capable := env.Get("TERM") != "dumb"
	stream := func(w io.Writer) *Stream {
		terminal := IsTerminal(w)
		return &Stream{console: c, Direct: w, Terminal: terminal, colour: terminal && capable && env.Get("NO_COLOR") == "" && takesEscapes(w)}
	}
	c.Out, c.Err = stream(stdout), stream(stderr)
	c.Live = c.Err.Terminal && capable && env.Get("CI") == "" && takesEscapes(stderr)
	return c
}

// Write passes bytes on as they are. It never fails: a client must not die,
// holding a lock, because the reader of our output has gone. See [Console.Lost].
func (s *Stream) Write(data []byte) (int, error) {
	s.console.mu.Lock()
	defer s.console.mu.Unlock()
	s.write(data)
	return len(data), nil
}

func (s *Stream) write(data []byte) {
	c := s.console
	if s.Terminal && len(data) > 0 {
		c.draw("")
		if plain := transcript.Plain(string(data)); plain != "" {
			c.midLine = !strings.HasSuffix(plain, "\n")
		}
	}
	if _, err := s.Direct.Write(data); err != nil && c.lost == nil {
		c.lost = err
	}
}

// Lost returns the first error in writing to either stream.
func (c *Console) Lost() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lost
}

// Print writes whole lines at once, without their colours where none are wanted.
func (s *Stream) Print(text string) {
	if !s.colour {
		text = transcript.Plain(text)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	_, _ = s.Write([]byte(text))
}

// Width is the number of columns, or 0 if the stream is not a terminal.
func (s *Stream) Width() int {
	if !s.Terminal {
		return 0
	}
	if columns, _, err := term.GetSize(int(s.Direct.(*os.File).Fd())); err == nil && columns > 0 {
		return columns
	}
	return defaultWidth
}

// Animate keeps the status line up to date until stop is called. An empty
// status draws nothing.
func (c *Console) Animate(status func() string) (stop func()) {
	if !c.Live {
		return func() {}
	}
	show := func(text string) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.draw(text)
	}
	done := make(chan struct{})
	var animation sync.WaitGroup
	animation.Go(func() {
		ticker := time.NewTicker(redrawEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				show(fit(status(), c.Err.Width()-1))
			case <-done:
				show("")
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		animation.Wait()
	})
}

func (c *Console) draw(status string) {
	if status != c.status && !c.midLine {
		c.status = status
		_, _ = io.WriteString(c.Err.Direct, eraseLine+status)
	}
}

// fit cuts text so that it cannot wrap, which would leave a line that is never erased.
func fit(text string, columns int) string {
	used, cut := 0, 0
	for at, r := range text {
		if used < columns {
			cut = at
		}
		used++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			used++
		}
		if used > columns {
			return text[:cut] + "…"
		}
	}
	return text
}

// Logger makes log clear the status line before each entry.
func (c *Console) Logger(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return clearingCore{core, c} }))
}

type clearingCore struct {
	zapcore.Core
	console *Console
}

func (c clearingCore) With(fields []zapcore.Field) zapcore.Core {
	return clearingCore{c.Core.With(fields), c.console}
}

func (c clearingCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c clearingCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	c.console.mu.Lock()
	defer c.console.mu.Unlock()
	c.console.draw("")
	return c.Core.Write(entry, fields)
}
