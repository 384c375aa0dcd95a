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

// ReadDiagnostics finds the errors and warnings in a client's output.
func ReadDiagnostics(output string) (found []Diagnostic) {
	var lines []string // of the open one
	end := func() {
		if len(lines) > 0 {
			kind, title, _ := strings.Cut(lines[0], ": ")
			found = append(found, Diagnostic{Warning: kind == "Warning", Title: title, Text: strings.TrimSpace(strings.Join(lines, "\n"))})
		}
		lines = nil
	}
	framed := false
	for line := range strings.Lines(output) {
		line = plainLine(line)
		if e, ok := parseEvent(line); ok {
			if e.Type == "diagnostic" {
				found = append(found, e.diagnostic())
			}
			continue
		}
		if line == "╷" || line == "╵" {
			end()
			framed = line == "╷"
			continue
		}
		if framed {
			line = strings.TrimPrefix(strings.TrimPrefix(line, "│"), " ")
		}
		opens := strings.HasPrefix(line, "Error: ") || strings.HasPrefix(line, "Warning: ")
		if opens && !framed {
			end()
		}
		if opens || len(lines) > 0 {
			lines = append(lines, line)
		}
	}
	end()
	return found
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
