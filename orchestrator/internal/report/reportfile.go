package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// Format returns what writes a report file of that name.
func Format(name string) (func(Run) ([]byte, error), error) {
	switch extension := strings.ToLower(filepath.Ext(name)); {
	case extension == ".json":
		return Run.asJSON, nil
	case extension == ".csv":
		return Run.asCSV, nil
	case IsMarkdown(name):
		return func(r Run) ([]byte, error) { return []byte(r.Markdown()), nil }, nil
	}
	return nil, fmt.Errorf("%s: the name must end in .json, .csv or .md", name)
}

// IsMarkdown reports whether a report file of that name is one.
func IsMarkdown(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".md" || extension == ".markdown"
}

func (r Run) asJSON() ([]byte, error) {
	type unit struct {
		Name        string              `json:"name"`
		Environment string              `json:"environment,omitempty"`
		Workspace   string              `json:"workspace,omitempty"`
		Client      string              `json:"client,omitempty"`
		Result      Outcome             `json:"result"`
		Provisional bool                `json:"provisional"`
		Replanned   bool                `json:"replanned,omitempty"`
		Reason      string              `json:"reason,omitempty"`
		Failure     Failure             `json:"failure,omitempty"`
		Retries     int                 `json:"retries,omitempty"`
		Started     time.Time           `json:"started,omitzero"`
		Ended       time.Time           `json:"ended,omitzero"`
		Seconds     float64             `json:"seconds"`
		Changes     *transcript.Changes `json:"changes,omitempty"`
		Providers   []ProviderMove      `json:"moved_providers,omitempty"`
	}
	units := []unit{}
	for _, u := range r.Results {
		units = append(units, unit{
			u.Name, u.Environment, u.Workspace, u.Client, u.Outcome, u.Provisional, u.Replanned, u.Reason, u.Failure, u.Retries,
			u.Started.UTC(), u.Ended.UTC(), u.Took().Seconds(), u.Changes, u.Providers,
		})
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
		Removed    []Removed `json:"removed,omitempty"`
	}{r.Command, r.Exit, r.Started.UTC(), r.Ended.UTC(), r.Traffic.Downloads, r.Traffic.Downloaded, r.Traffic.Saved, units, r.Removed})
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
	for _, unit := range r.Removed {
		row := make([]string, len(rows[0]))
		copy(row, []string{csvCell(unit.Name), "", "removed", "false"})
		rows = append(rows, row)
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
