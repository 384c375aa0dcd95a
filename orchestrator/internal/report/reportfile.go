package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/internal/usertext"
)

// Format returns what writes a report file of that name.
func Format(name string) (func(Run) ([]byte, error), error) {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json":
		return Run.asJSON, nil
	case ".csv":
		return Run.asCSV, nil
	case ".md", ".markdown":
		return Run.asMarkdown, nil
	}
	return nil, fmt.Errorf("%s: the name must end in .json, .csv or .md", name)
}

func (r Run) asJSON() ([]byte, error) {
	type unit struct {
		Name        string              `json:"name"`
		Workspace   string              `json:"workspace,omitempty"`
		Client      string              `json:"client,omitempty"`
		Result      Outcome             `json:"result"`
		Provisional bool                `json:"provisional"`
		Reason      string              `json:"reason,omitempty"`
		Started     time.Time           `json:"started,omitzero"`
		Ended       time.Time           `json:"ended,omitzero"`
		Seconds     float64             `json:"seconds"`
		Changes     *transcript.Changes `json:"changes,omitempty"`
	}
	units := []unit{}
	for _, u := range r.Results {
		units = append(units, unit{u.Name, u.Workspace, u.Client, u.Outcome, u.Provisional, u.Reason, u.Started.UTC(), u.Ended.UTC(), u.Took().Seconds(), u.Changes})
	}
	return indented(struct {
		Command    string    `json:"command"`
		ExitCode   int       `json:"exit_code"`
		Started    time.Time `json:"started"`
		Ended      time.Time `json:"ended"`
		Downloads  int       `json:"downloads"`
		Downloaded int64     `json:"downloaded_bytes"`
		Saved      int64     `json:"saved_bytes"`
		Units      []unit    `json:"units"`
	}{r.Command, r.Exit, r.Started.UTC(), r.Ended.UTC(), r.Traffic.Downloads, r.Traffic.Downloaded, r.Traffic.Saved, units})
}

func indented[Document any](document Document) ([]byte, error) {
	raw, err := json.MarshalIndent(document, "", "  ")
	return append(raw, '\n'), err
}

func (r Run) asCSV() ([]byte, error) {
	rows := [][]string{{"name", "workspace", "result", "provisional", "reason", "started", "ended", "seconds", "add", "change", "destroy", "import", "forget"}}
	when := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format("2006-01-02T15:04:05.000Z")
	}
	for _, u := range r.Results {
		numbers := make([]string, 5)
		if c := u.Changes; c != nil {
			for i, n := range []int{c.Add, c.Change, c.Destroy, c.Import, c.Forget} {
				numbers[i] = strconv.Itoa(n)
			}
		}
		rows = append(rows, append([]string{
			csvCell(u.Name), csvCell(u.Workspace), string(u.Outcome), strconv.FormatBool(u.Provisional), csvCell(u.Reason),
			when(u.Started), when(u.Ended), fmt.Sprintf("%.3f", u.Took().Seconds()),
		}, numbers...))
	}
	var out bytes.Buffer
	err := csv.NewWriter(&out).WriteAll(rows)
	return out.Bytes(), err
}

// csvCell keeps a spreadsheet from taking text for a formula.
func csvCell(text string) string {
	if text != "" && strings.ContainsRune("=+-@\t\r", rune(text[0])) {
		return "'" + text
	}
	return text
}

const (
	// commentSize keeps a table below the 65,536 characters of a GitHub comment.
	commentSize = 60_000
	// listedAddresses is how many replaced or deleted resources a row names.
	listedAddresses = 10
)

func (r Run) asMarkdown() ([]byte, error) {
	var out bytes.Buffer
	fmt.Fprintf(&out, "### %s\n", markdownText(r.headline()))
	// What went wrong or destroys comes first, so that a cut never hides it.
	var urgent, rest []string
	for _, u := range r.Results {
		if !u.needsAttention() {
			continue
		}
		numbers := " | | "
		if c := u.Changes; c != nil {
			numbers = fmt.Sprintf("%d | %d | %d", c.Add, c.Change, c.Destroy)
		}
		safe := *u
		safe.Reason = markdownText(u.Reason)
		row := fmt.Sprintf("| %s | %s | %s |\n", markdownCode(u.Name), numbers, strings.Join(safe.notes(listedAddresses, markdownCode), "; "))
		if u.Outcome == Failed || u.Changes != nil && u.Changes.Destroy > 0 {
			urgent = append(urgent, row)
		} else {
			rest = append(rest, row)
		}
	}
	rows := slices.Concat(urgent, rest)
	if len(rows) > 0 {
		out.WriteString("\n| Unit | Add | Change | Destroy | Notes |\n|---|--:|--:|--:|---|\n")
	}
	for i, row := range rows {
		if out.Len()+len(row) > commentSize {
			fmt.Fprintf(&out, "\n%d more did not fit.\n", len(rows)-i)
			break
		}
		out.WriteString(row)
	}
	return out.Bytes(), nil
}

// markdownCode shows text literally in a table's cell.
func markdownCode(text string) string {
	text = strings.ReplaceAll(usertext.Printable(text), "|", `\|`)
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if fence != "`" {
		text = " " + text + " "
	}
	return fence + text + fence
}

var markdownSyntax = regexp.MustCompile("[\\\\`*_[\\]<>|~&#$!]")

// markdownText keeps text from becoming markup, HTML or a mention.
func markdownText(text string) string {
	return strings.ReplaceAll(markdownSyntax.ReplaceAllString(usertext.Printable(text), `\$0`), "@", "@<!-- -->")
}
