package transcript

import (
	"slices"
	"strings"
)

// Diagnostic is one error or warning.
type Diagnostic struct {
	Warning bool
	Title   string
	// Text is the whole of it, with no colour or frame.
	Text string
}

const (
	// longestDiagnostic is how many bytes of one diagnostic are kept.
	longestDiagnostic = 256 << 10
	// diagnosticsKept bounds the text of all those in a stream. Later ones keep only their title.
	diagnosticsKept = 4 << 20
	cutShort        = "(The rest of this message is too long to repeat here.)"
)

// diagnosticReader finds the errors and warnings in a client's output.
type diagnosticReader struct {
	found  []Diagnostic
	kept   int
	open   strings.Builder // the one that is being read
	framed bool
}

// addLine reports whether the line is part of a diagnostic.
func (r *diagnosticReader) addLine(line string) bool {
	if line == "╷" || line == "╵" {
		r.end()
		r.framed = line == "╷"
		return true
	}
	if r.framed {
		line = strings.TrimPrefix(strings.TrimPrefix(line, "│"), " ")
	}
	opens := strings.HasPrefix(line, "Error: ") || strings.HasPrefix(line, "Warning: ")
	if opens && !r.framed {
		r.end()
	}
	if (opens || r.open.Len() > 0) && r.open.Len() < longestDiagnostic {
		r.open.WriteString(line + "\n")
	}
	return r.open.Len() > 0
}

func (r *diagnosticReader) addEvent(e event) {
	if e.Type == "diagnostic" {
		r.keep(e.diagnostic())
	}
}

func (r *diagnosticReader) end() {
	if r.open.Len() == 0 {
		return
	}
	heading, _, _ := strings.Cut(r.open.String(), "\n")
	kind, title, _ := strings.Cut(heading, ": ")
	r.keep(Diagnostic{Warning: kind == "Warning", Title: strings.Clone(title), Text: noteIfCut(strings.TrimSpace(r.open.String()), r.open.Len())})
	r.open.Reset()
}

func (r *diagnosticReader) keep(d Diagnostic) {
	if r.kept > diagnosticsKept {
		heading, _, _ := strings.Cut(d.Text, "\n")
		d.Text = heading + "\n" + cutShort
	}
	r.found, r.kept = append(r.found, d), r.kept+len(d.Text)
}

// noteIfCut marks a text of which so many bytes were read that the rest was not.
func noteIfCut(text string, read int) string {
	if read >= longestDiagnostic {
		return text + "\n" + cutShort
	}
	return text
}

func (e event) diagnostic() Diagnostic {
	d := e.Diagnostic
	text := d.Summary + "\n\n"
	if d.Address != "" {
		text += "  with " + d.Address + ",\n"
	}
	for _, value := range d.Snippet.Values {
		text += "  " + value.Traversal + " " + value.Statement + "\n"
	}
	return Diagnostic{Warning: d.Severity == "warning", Title: d.Summary, Text: text + d.Detail}
}

// Errors returns the diagnostics that are not warnings.
func Errors(diagnostics []Diagnostic) []Diagnostic {
	return slices.DeleteFunc(slices.Clone(diagnostics), func(d Diagnostic) bool { return d.Warning })
}

// MissingState reports whether a terraform_remote_state found no state.
func (d Diagnostic) MissingState() bool {
	return d.Title == "Unable to find remote state" || strings.HasSuffix(d.Title, ": Unable to read remote state")
}

// MissingInput reports whether the error is one that applying another unit may
// cure: a state, an output or something that a data source looks up is not there.
func (d Diagnostic) MissingInput() bool {
	if d.MissingState() {
		return true
	}
	if d.Title == "Unsupported attribute" || d.Title == "Invalid index" {
		return strings.Contains(d.Text, " is object with ")
	}
	for line := range strings.Lines(d.Text) {
		if address, ok := strings.CutPrefix(line, "  with "); ok {
			return strings.HasPrefix(address, "data.") || strings.HasPrefix(address, "module.") && strings.Contains(address, ".data.")
		}
	}
	return false
}

// LockNotAcquired reports whether the client stopped because it could not lock the state.
func (d Diagnostic) LockNotAcquired() bool {
	return d.Title == "Error acquiring the state lock" || strings.HasPrefix(d.Title, "Error locking state")
}

// StalePlan reports whether the client refused a plan file, before applying any of it, because its state has changed.
func (d Diagnostic) StalePlan() bool { return d.Title == "Saved plan is stale" }

// AfterApply reports whether the error comes from what a client does once it has applied.
func (d Diagnostic) AfterApply() bool {
	return slices.ContainsFunc([]string{"Failed to save state", "Failed to persist state", "Failed to serialize state", "Error saving state", "Error releasing the state lock"},
		func(title string) bool { return strings.HasPrefix(d.Title, title) })
}

// Unwrapped is the text with single spaces for all white space, as the client breaks lines where it likes.
func (d Diagnostic) Unwrapped() string { return strings.Join(strings.Fields(d.Text), " ") }
