package runner

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
)

// output takes what one job's clients print. Among many, a unit's output is
// kept, logged and shown as its command's display says. A lone unit writes
// straight to the streams, and is kept only if a flag needs that.
type output struct {
	run  *run
	name string

	stdout, stderr bytes.Buffer
	beside         bytes.Buffer // of an init that the user did not ask for

	mu    sync.Mutex
	log   *os.File
	lines []*console.Lines
}

func (r *run) newOutput(j *job) *output {
	o := &output{run: r, name: j.result.Name}
	if r.logs == "" {
		return o
	}
	name := o.name
	if j.target.Unit.Name == "." {
		name = "_root" + name[1:]
	}
	path := filepath.Join(r.logs, filepath.FromSlash(name)+".log")
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		o.log, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	if err != nil {
		r.Log.Warn("a unit's log is not kept", zap.Error(err))
	}
	return o
}

func (o *output) captured() bool {
	r := o.run
	return !r.alone || r.command.is("plan") && (r.OutDir != "" || r.NoDestroy) || r.CountChanges && (r.command.is("plan") || r.command.applies())
}

// connect gives a call its streams. If it downloads, its progress shares the terminal.
func (o *output) connect(call client.Call, downloads bool) client.Call {
	r, c := o.run, o.run.Console
	if !r.alone {
		call.Stdout, call.Stderr = o.writer(&o.stdout, c.Out, !r.command.printsData()), o.writer(&o.stderr, c.Err, true)
		return call
	}
	if !downloads {
		r.stopStatus() // the terminal is the client's from here on
	}
	call.Stdin, call.Stdout, call.Stderr = r.Stdin, c.Out.Direct, c.Err.Direct
	if o.captured() {
		call.Stdout, call.Stderr = io.MultiWriter(c.Out, &o.stdout), io.MultiWriter(c.Err, &o.stderr)
	} else if downloads && c.Live {
		call.Stdout, call.Stderr = c.Out, c.Err
	}
	return call
}

// writer keeps whole lines in kept, and shows them at once if there is a stream
// and the command's display is to.
func (o *output) writer(kept *bytes.Buffer, stream *console.Stream, logged bool) io.Writer {
	lines := &console.Lines{Emit: func(text string) {
		o.mu.Lock()
		defer o.mu.Unlock()
		kept.WriteString(text)
		if logged && o.log != nil {
			_, _ = o.log.WriteString(transcript.Plain(text)) // a full disk must not stop an apply
		}
		if stream != nil && o.run.command.display() == streamed {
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

// aside takes the output of an init that the user did not ask for. Among many
// units it is only logged, unless endAside is told that the init failed.
func (o *output) aside() io.Writer {
	if o.run.alone {
		return o.run.Console.Err
	}
	return o.writer(&o.beside, nil, true)
}

func (o *output) endAside(failed bool) {
	if o.flush(); failed {
		_, _ = o.beside.WriteTo(o.writer(&o.stderr, o.run.Console.Err, false))
	}
	o.beside = bytes.Buffer{}
}

// complain adds tfcache's own words to the unit's errors.
func (o *output) complain(text string) {
	if o.flush(); o.run.alone {
		o.run.Console.Err.Print(text)
	} else {
		_, _ = io.WriteString(o.writer(&o.stderr, o.run.Console.Err, true), text+"\n")
	}
}

// diagnostics gives a unit that failed at least one error, so that a crash is shown too.
func (o *output) diagnostics(failed bool) []transcript.Diagnostic {
	o.flush()
	found := transcript.ReadDiagnostics(o.stderr.String())
	if !o.run.command.printsData() {
		found = append(found, transcript.ReadDiagnostics(o.stdout.String())...)
	}
	if text := strings.TrimSpace(transcript.Plain(o.stderr.String())); failed && len(transcript.Errors(found)) == 0 && text != "" {
		title, _, _ := strings.Cut(text, "\n")
		found = append(found, transcript.Diagnostic{Title: title, Text: text})
	}
	return found
}

func (o *output) close() {
	if o.flush(); o.log != nil {
		_ = o.log.Close()
	}
}
