package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/internal/usertext"
)

// The text here is coloured; the console removes that where it is not wanted.
const (
	bold   = "\x1b[1m"
	red    = "\x1b[31m"
	yellow = "\x1b[33m"
	reset  = "\x1b[0m"
)

// namedAddresses is how many replaced or deleted resources a unit's line names.
const namedAddresses = 3

// EndLine is printed as a unit ends, where there is no status line.
func (r *Result) EndLine(done, total int) string {
	outcome := string(r.Outcome)
	if r.AlreadyApplied {
		outcome = AlreadyApplied
	}
	words := []string{fmt.Sprintf("(%d/%d) %s: %s", done, total, usertext.Printable(r.Name), outcome)}
	if r.Provisional {
		words = append(words, "provisional")
	}
	if text := changeCounts(r.Changes); text != "" {
		words = append(words, text)
	} else if r.Changes != nil && !r.Changes.Any {
		words = append(words, "no changes")
	}
	if r.Retries > 0 {
		words = append(words, "retried "+quantity.Count(r.Retries, "time"))
	}
	if !r.Started.IsZero() {
		words = append(words, formatDuration(r.Took()))
	}
	return strings.Join(words, ", ")
}

// Problems gives each distinct error once, under the names of the units that
// had it, and then the title of each warning that no diff has shown.
func (r Run) Problems() string {
	var errs, warnings []string
	units := map[string][]string{}
	for _, result := range r.Results {
		for _, d := range result.Diagnostics {
			list, text := &errs, d.Text
			if d.Warning {
				list, text = &warnings, "Warning: "+d.Title
			}
			if d.Warning && result.Diff != nil || !d.Warning && result.Outcome == Waiting {
				continue
			}
			if units[text] == nil {
				*list = append(*list, text)
			}
			if names, name := units[text], usertext.Printable(result.Name); names == nil || names[len(names)-1] != name {
				units[text] = append(names, name)
			}
		}
	}
	var text strings.Builder
	for _, problem := range errs {
		first, rest, _ := strings.Cut(problem+"\n", "\n")
		fmt.Fprintf(&text, "\n%s[%s]%s %s%s%s\n%s", bold, strings.Join(units[problem], ", "), reset, red, first, reset, rest)
	}
	for _, warning := range warnings {
		names := units[warning]
		if len(names) > namedAddresses {
			names = []string{quantity.Count(len(names), "unit")}
		}
		fmt.Fprintf(&text, "\n[%s] %s%s%s\n", strings.Join(names, ", "), yellow, warning, reset)
	}
	return text.String()
}

// UnitLines has a line for each unit that changed or did not succeed. With a
// width, long lines are folded to fit.
func (r Run) UnitLines(width int) string {
	results := slices.DeleteFunc(slices.Clone(r.Results), func(r *Result) bool { return !r.needsAttention() })
	column := 0
	for _, result := range results {
		column = max(column, utf8.RuneCountInString(usertext.Printable(result.Name)))
	}
	var text strings.Builder
	for _, result := range results {
		notes := result.notes(namedAddresses, usertext.Printable)
		if errs := transcript.Errors(result.Diagnostics); result.Outcome == Failed && len(errs) > 0 && result.Failure != Timeout {
			notes[0] = "failed: " + usertext.Printable(errs[0].Title)
		}
		colour := ""
		if result.Outcome == Failed || result.changed() && result.Changes.Destroy > 0 {
			colour = red
		} else if result.Outcome != Succeeded || result.Provisional {
			colour = yellow
		}
		rest := fold(strings.TrimSpace(changeCounts(result.Changes)+"  "+strings.Join(notes, "; ")), min(column+2, width/2), column+2, width)
		fmt.Fprintf(&text, "%s%-*s%s  %s%s%s\n", bold, column, usertext.Printable(result.Name), reset, colour, rest, reset)
	}
	return text.String()
}

// fold breaks text that starts at column start between words, and indents the
// lines after the first. A width of 0 leaves it whole.
func fold(text string, indent, start, width int) string {
	if width == 0 {
		return text
	}
	var folded strings.Builder
	column := start
	for i, word := range strings.Split(text, " ") {
		size := utf8.RuneCountInString(word)
		if i > 0 && column+1+size > width {
			folded.WriteString("\n" + strings.Repeat(" ", indent))
			column = indent
		} else if i > 0 {
			folded.WriteByte(' ')
			column++
		}
		folded.WriteString(word)
		column += size
	}
	return folded.String()
}

// Closing is a run's last lines: units, time, traffic, and what to do next.
func (r Run) Closing(width int) string {
	text := bold + fold(r.headline(), 2, 0, width) + reset + "\n"
	traffic := "nothing"
	if r.Traffic.Downloads > 0 {
		traffic = fmt.Sprintf("%s (%s)", quantity.Count(r.Traffic.Downloads, "package"), quantity.Size(r.Traffic.Downloaded))
	}
	if r.Traffic.Saved > 0 {
		traffic += "; the cache saved " + quantity.Size(r.Traffic.Saved).String()
	}
	text += "Downloaded " + traffic + ".\n"
	if r.Logs != "" {
		text += "Logs: " + r.Logs + "\n"
	}
	if r.Retry != "" {
		text += r.Retry + "\n"
	}
	return text
}
