package runner

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
)

// output takes what one job's programs print. That is captured, logged and shown
// as its command's display says. On a raw screen the job writes straight to the
// streams, and is captured only if a flag or a secret needs that.
type output struct {
	screen   *screen
	name     string
	captured bool
	// secrets are the values that the job's hooks have supplied.
	secrets *redact.Secrets

	stdout, stderr, unaskedInit, hooks *capture
	// earlier are the diagnostics in stderr up to tfcache's last notice, which is among them.
	earlier []transcript.Diagnostic

	logMu sync.Mutex
	log   *os.File
}

func (s *screen) newOutput(j *job) *output {
	plans, flags := s.command.is("plan"), s.options
	o := &output{screen: s, name: j.result.Name, secrets: new(redact.Secrets)}
	// An apply may make a plan of its own, which a hosted backend may refuse to save.
	plansInApply := s.command.applies() && (flags.Replan || flags.NoDestroy && tfconfig.Hosted(j.target.Unit.Backend))
	o.captured = !s.raw || plans && (flags.OutDir != "" || flags.JSONOutDir != "" || flags.NoDestroy) || plansInApply || flags.Reports && s.command.isRoutine()

	stdoutSecrets := o.secrets
	if s.command.printsExactData() {
		stdoutSecrets = new(redact.Secrets)
	}
	o.stdout, o.stderr = newCapture(s.spool, stdoutSecrets), newCapture(s.spool, o.secrets)
	o.unaskedInit, o.hooks = newCapture(s.spool, o.secrets), newCapture(s.spool, o.secrets)
	if s.raw {
		o.stdout.copyTo, o.stderr.copyTo, o.unaskedInit.copyTo, o.hooks.copyTo = s.out, s.err, s.err, s.err
		return o
	}
	live := s.command.display() == streamed
	o.stdout.emit = o.emitter(s.out, live, !s.command.printsData())
	o.stderr.emit = o.emitter(s.err, live, true)
	o.unaskedInit.emit = o.emitter(s.err, false, true)
	o.hooks.emit = o.emitter(s.err, true, true)
	if s.logs != "" {
		o.openLog(j)
	}
	return o
}

func (o *output) openLog(j *job) {
	name := o.name
	if j.target.Unit.Name == "." {
		name = "_root" + name[1:]
	}
	path := filepath.Join(o.screen.logs, filepath.FromSlash(name)+".log")
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		o.log, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	if err != nil {
		o.screen.options.Log.Warn("a unit's log is not kept", zap.Error(err))
	}
}

// emitter returns what takes a capture's lines: to the log, and at once to the stream.
func (o *output) emitter(stream *console.Stream, shown, logged bool) func(*io.SectionReader) {
	return func(lines *io.SectionReader) {
		if logged {
			o.writeLog(io.NewSectionReader(lines, 0, lines.Size()))
		}
		if shown {
			stream.CopyMarked(o.name, lines)
		}
	}
}

func (o *output) writeLog(text io.Reader) {
	if o.log == nil {
		return
	}
	o.logMu.Lock()
	defer o.logMu.Unlock()
	log := bufio.NewWriter(o.log)
	for piece := range transcript.Pieces(text) {
		_, _ = log.WriteString(transcript.Plain(piece))
	}
	_ = log.Flush() // a full disk must not stop an apply
}

// connect gives a call its streams. If it downloads, its progress shares the terminal.
func (o *output) connect(call client.Call, downloads bool) client.Call {
	s := o.screen
	call.Notice, call.Stdout, call.Stderr = o.notice, o.stdout, o.stderr
	if s.jobs.alone() {
		call.Stdin = s.options.Stdin
	}
	if !s.raw {
		return call
	}
	if !downloads {
		s.stopStatus() // the terminal is the client's from here on
	}
	if !o.captured {
		shared := downloads && s.options.Console.Live
		call.Stdout, call.Stderr = o.rawWriter(s.out, o.stdout, shared), o.rawWriter(s.err, o.stderr, shared)
	}
	return call
}

// rawWriter gives a program the stream itself, unless that may be a log and there is a secret to keep out of it.
func (o *output) rawWriter(stream *console.Stream, masked *capture, sharedWithStatus bool) io.Writer {
	switch {
	case masked.masker.Secrets.Any() && !stream.Terminal:
		return masked
	case sharedWithStatus:
		return stream
	}
	return stream.Direct
}

// atTerminal reports whether the job's programs talk to a person directly.
func (o *output) atTerminal() bool {
	return o.screen.raw && (o.screen.out.Terminal || o.screen.err.Terminal)
}

// connectUnaskedInit is connect for an init that the user did not ask for. Unless the
// screen is raw, its output is only logged, or shown if endUnaskedInit is told that it failed.
func (o *output) connectUnaskedInit(call client.Call) client.Call {
	call.Stdout, call.Stderr, call.Notice = o.unaskedInit, o.unaskedInit, o.notice
	return call
}

func (o *output) endUnaskedInit(failed bool) {
	if failed && o.screen.raw {
		o.earlier = append(o.earlier, o.unaskedInit.reader.Diagnostics()...)
	} else if failed {
		logged := o.stderr.emit
		o.stderr.flush()
		o.stderr.emit = o.emitter(o.screen.err, o.screen.command.display() == streamed, false)
		_, _ = io.Copy(o.stderr, o.unaskedInit.all())
		o.stderr.flush()
		o.stderr.emit = logged
	}
	o.unaskedInit.restart()
}

// progress shows one line of tfcache's own at once, which is no failure.
func (o *output) progress(text string) {
	o.flush()
	_, _ = io.WriteString(o.hooks, "tfcache: "+text+"\n")
}

// notice adds tfcache's own account of a failure, after all that the client has printed.
func (o *output) notice(text string) {
	o.endUnaskedInit(true)
	o.flush()
	title, _, _ := strings.Cut(text, "\n")
	text = "tfcache: " + strings.TrimRight(text, "\n")
	o.earlier = append(slices.Concat(o.earlier, o.stderr.reader.Diagnostics()), transcript.Diagnostic{Title: title, Text: strings.TrimSpace(text)})
	_, _ = io.WriteString(o.stderr, text+"\n")
	o.stderr.reader = new(transcript.Reader)
}

// restart forgets what the job's clients have printed, before one is run again. The log keeps it.
func (o *output) restart() {
	for _, c := range []*capture{o.stdout, o.stderr, o.unaskedInit} {
		c.restart()
	}
	o.earlier = nil
}

func (o *output) flush() {
	for _, c := range []*capture{o.stdout, o.stderr, o.unaskedInit, o.hooks} {
		c.flush()
	}
}

// changes is what the captured plan or apply says that it would do, or did.
func (o *output) changes() transcript.Changes { return o.stdout.reader.Changes() }

// dataSourcesRead are those that the captured plan says it has read.
func (o *output) dataSourcesRead() []string { return o.stdout.reader.DataSourcesRead() }

// diff is the captured plan, as the screen shows it for review.
func (o *output) diff() *io.SectionReader { return transcript.Diff(o.stdout.all()) }

// diagnostics gives a unit that failed at least one error, so that a crash is shown too.
func (o *output) diagnostics(failed bool) []transcript.Diagnostic {
	found := slices.Concat(o.earlier, o.stderr.reader.Diagnostics())
	if !o.screen.command.printsData() {
		found = append(found, o.stdout.reader.Diagnostics()...)
	}
	if failed && len(transcript.Errors(found)) == 0 {
		found = append(found, o.stderr.reader.Errors()...)
	}
	for i, d := range found {
		found[i].Title, found[i].Text = o.secrets.Hide(d.Title), o.secrets.Hide(d.Text)
	}
	return found
}

// foundPlanStale reports whether the client's only error is that the state has changed since its plan file was made.
func (o *output) foundPlanStale() bool {
	errs := transcript.Errors(o.diagnostics(false))
	return len(errs) == 1 && errs[0].StalePlan()
}

// explanation is the text of the job's errors, for a failure that no screen will show.
func (o *output) explanation() string {
	var texts []string
	for _, d := range transcript.Errors(o.diagnostics(true)) {
		texts = append(texts, d.Text)
	}
	return strings.Join(texts, "\n\n")
}

func (o *output) close() {
	o.flush()
	if o.log != nil {
		_ = o.log.Close()
	}
}
