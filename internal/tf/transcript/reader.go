package transcript

import (
	"bytes"
	"strings"
)

// longestLine is how much of one line a Reader looks at. Only a value makes a line longer.
const longestLine = 1 << 20

// Reader learns from one of a client's streams as that is written to it, and
// keeps only what it has learnt. The zero value is ready. Ask it once the
// client has ended.
type Reader struct {
	partial     []byte
	changes     changeReader
	diagnostics diagnosticReader
	stage       stageReader
	dataSources dataSourceReader
	opening     strings.Builder // the first lines, without colours
}

// Write never fails.
func (r *Reader) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		r.partial = append(r.partial, line[:min(len(line), longestLine-len(r.partial))]...)
		if line[len(line)-1] == '\n' {
			r.endLine()
		}
	}
	return len(data), nil
}

func (r *Reader) endLine() {
	if len(r.partial) == 0 {
		return
	}
	line := plainLine(string(r.partial))
	if r.partial = r.partial[:0]; cap(r.partial) > pieceSize {
		r.partial = nil
	}
	if e, isEvent := parseEvent(line); isEvent {
		r.changes.addEvent(e)
		r.diagnostics.addEvent(e)
		r.stage.addEvent(e)
		r.dataSources.addEvent(e)
		return
	}
	if r.opening.Len() < longestDiagnostic {
		r.opening.WriteString(line + "\n")
	}
	r.changes.addLine(line)
	r.dataSources.addLine(line)
	r.stage.addLine(line, r.diagnostics.addLine(line))
}

// Changes is for the standard output of a plan or an apply. Output that it does
// not know is taken for a change.
func (r *Reader) Changes() Changes {
	r.endLine()
	return r.changes.result()
}

// Diagnostics returns the errors and warnings so far.
func (r *Reader) Diagnostics() []Diagnostic {
	r.endLine()
	r.diagnostics.end()
	return r.diagnostics.found
}

// Errors is for the standard error of a program that has failed. If that holds no
// error in the client's form, as after a crash, its text counts as one.
func (r *Reader) Errors() []Diagnostic {
	errs := Errors(r.Diagnostics())
	if text := strings.TrimSpace(r.opening.String()); len(errs) == 0 && text != "" {
		title, _, _ := strings.Cut(text, "\n")
		errs = append(errs, Diagnostic{Title: title, Text: noteIfCut(text, r.opening.Len())})
	}
	return errs
}

// OnlyPlanned is for the standard output of an apply. It reports whether that
// shows the client to have stopped before it began to change anything.
func (r *Reader) OnlyPlanned() bool {
	r.endLine()
	return r.stage.onlyPlanned()
}

// DataSourcesRead is for the standard output of a plan. It returns the addresses of the
// data sources that the client said it was reading. With -concise it says that of none.
func (r *Reader) DataSourcesRead() []string {
	r.endLine()
	return r.dataSources.addresses
}
