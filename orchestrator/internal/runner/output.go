package runner

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
)

// output takes what one job's clients print. Among many, a unit's output is
// captured, logged and shown as its command's display says. A lone unit writes
// straight to the streams, and is captured only if a flag needs that.
type output struct {
	screen   *screen
	name     string
	captured bool

	stdout, stderr bytes.Buffer
	unaskedInit    bytes.Buffer
	// found are the diagnostics in stderr up to the offset scanned, tfcache's own among them.
	found   []transcript.Diagnostic
	scanned int

	mu    sync.Mutex
	log   *os.File
	lines []*console.Lines
}

func (s *screen) newOutput(j *job) *output {
	plans, flags := s.command.is("plan"), s.options
	o := &output{screen: s, name: j.result.Name}
	o.captured = !s.jobs.alone() || plans && (flags.OutDir != "" || flags.NoDestroy) || flags.CountChanges && (plans || s.command.applies())
	if s.logs == "" {
		return o
	}
	name := o.name
	if j.target.Unit.Name == "." {
		name = "_root" + name[1:]
	}
	path := filepath.Join(s.logs, filepath.FromSlash(name)+".log")
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		o.log, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	if err != nil {
		s.options.Log.Warn("a unit's log is not kept", zap.Error(err))
	}
	return o
}

// connect gives a call its streams. If it downloads, its progress shares the terminal.
func (o *output) connect(call client.Call, downloads bool) client.Call {
	s := o.screen
	call.Notice = o.notice
	if !s.jobs.alone() {
		call.Stdout, call.Stderr = o.writer(&o.stdout, s.out, !s.command.printsData()), o.writer(&o.stderr, s.err, true)
		return call
	}
	if !downloads {
		s.stopStatus() // the terminal is the client's from here on
	}
	call.Stdin, call.Stdout, call.Stderr = s.options.Stdin, s.out.Direct, s.err.Direct
	if o.captured {
		call.Stdout, call.Stderr = io.MultiWriter(s.out, &o.stdout), io.MultiWriter(s.err, &o.stderr)
	} else if downloads && s.options.Console.Live {
		call.Stdout, call.Stderr = s.out, s.err
	}
	return call
}

// connectUnaskedInit is connect for an init that the user did not ask for. Among
// many units its output is only logged, unless endUnaskedInit is told that it failed.
func (o *output) connectUnaskedInit(call client.Call) client.Call {
	call.Stderr = o.screen.err
	if !o.screen.jobs.alone() {
		call.Stderr = o.writer(&o.unaskedInit, nil, true)
	}
	call.Stdout, call.Notice = call.Stderr, o.notice
	return call
}

func (o *output) endUnaskedInit(failed bool) {
	o.flush()
	if failed {
		_, _ = o.unaskedInit.WriteTo(o.writer(&o.stderr, o.screen.err, false))
	}
	o.unaskedInit = bytes.Buffer{}
}

// writer appends whole lines to buffer. It also prints them at once, if there is
// a stream and the command's display is streamed.
func (o *output) writer(buffer *bytes.Buffer, stream *console.Stream, logged bool) io.Writer {
	lines := &console.Lines{Emit: func(text string) {
		o.mu.Lock()
		defer o.mu.Unlock()
		buffer.WriteString(text)
		if logged && o.log != nil {
			_, _ = o.log.WriteString(transcript.Plain(text)) // a full disk must not stop an apply
		}
		if stream != nil && o.screen.command.display() == streamed {
			stream.Print(console.Mark(o.name, text))
		}
	}}
	o.lines = append(o.lines, lines)
	return lines
}

func (o *output) flush() {
	for _, lines := range o.lines {
		lines.Flush()
	}
}

// notice adds tfcache's own account of a failure, after all that the client has printed.
func (o *output) notice(text string) {
	o.endUnaskedInit(true)
	title, _, _ := strings.Cut(text, "\n")
	text = "tfcache: " + text
	if o.screen.jobs.alone() {
		o.screen.err.Print(text)
		return
	}
	o.found = append(o.stderrDiagnostics(), transcript.Diagnostic{Title: title, Text: strings.TrimSpace(text)})
	_, _ = io.WriteString(o.writer(&o.stderr, o.screen.err, true), text+"\n")
	o.scanned = o.stderr.Len()
}

func (o *output) stderrDiagnostics() []transcript.Diagnostic {
	o.flush()
	return slices.Concat(o.found, transcript.ReadDiagnostics(o.stderr.String()[o.scanned:]))
}

// diagnostics gives a unit that failed at least one error, so that a crash is shown too.
func (o *output) diagnostics(failed bool) []transcript.Diagnostic {
	found := o.stderrDiagnostics()
	if !o.screen.command.printsData() {
		found = append(found, transcript.ReadDiagnostics(o.stdout.String())...)
	}
	if text := strings.TrimSpace(transcript.Plain(o.stderr.String())); failed && len(transcript.Errors(found)) == 0 && text != "" {
		title, _, _ := strings.Cut(text, "\n")
		found = append(found, transcript.Diagnostic{Title: title, Text: text})
	}
	return found
}

func (o *output) close() {
	o.flush()
	if o.log != nil {
		_ = o.log.Close()
	}
}
