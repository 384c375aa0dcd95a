package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/usertext"
)

// slowestShown is how many units the timings list.
const slowestShown = 10

func (r Run) started() []*Result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(r *Result) bool { return r.Started.IsZero() })
}

// Timings lists the slowest units, the time in each phase, and the critical path.
func (r Run) Timings() string {
	results := r.started()
	slices.SortStableFunc(results, func(a, b *Result) int { return cmp.Compare(b.Took(), a.Took()) })
	var text strings.Builder
	text.WriteString("\n" + bold + "Slowest units" + reset + "\n")
	phases := map[string]time.Duration{}
	for i, result := range results {
		var parts []string
		for _, phase := range result.Phases {
			phases[phase.Name] += phase.Ended.Sub(phase.Started)
			parts = append(parts, phase.Name+" "+formatDuration(phase.Ended.Sub(phase.Started)))
		}
		if i < slowestShown {
			fmt.Fprintf(&text, "%8s  %s (%s)\n", formatDuration(result.Took()), usertext.Printable(result.Name), strings.Join(parts, ", "))
		}
	}
	text.WriteString(bold + "Phases, over all units" + reset + "\n")
	for _, name := range slices.SortedFunc(maps.Keys(phases), func(a, b string) int { return cmp.Compare(phases[b], phases[a]) }) {
		fmt.Fprintf(&text, "%8s  %s\n", formatDuration(phases[name]), name)
	}
	path, total := criticalPath(results)
	fmt.Fprintf(&text, "%sCritical path: %s%s\n", bold, formatDuration(total), reset)
	for _, result := range path {
		fmt.Fprintf(&text, "%8s  %s\n", formatDuration(result.Took()), usertext.Printable(result.Name))
	}
	return text.String()
}

// criticalPath is the chain of dependencies that took longest: with any number
// of slots, the run would have been no shorter.
func criticalPath(results []*Result) (path []*Result, total time.Duration) {
	lengths := map[*Result]time.Duration{}
	var length func(*Result) time.Duration
	longest := func(results []*Result) (found *Result) {
		for _, result := range results {
			if found == nil || length(result) > length(found) {
				found = result
			}
		}
		return found
	}
	length = func(result *Result) time.Duration {
		if _, known := lengths[result]; !known && result != nil {
			lengths[result] = result.Took() + length(longest(result.After))
		}
		return lengths[result]
	}
	for at := longest(results); at != nil; at = longest(at.After) {
		if !at.Started.IsZero() {
			path, total = append(path, at), total+at.Took()
		}
	}
	slices.Reverse(path)
	return path, total
}

// Trace is the run in Chrome's trace event format, with a row for each slot.
func (r Run) Trace() ([]byte, error) {
	type event struct {
		Name     string `json:"name"`
		Category string `json:"cat"`
		Kind     string `json:"ph"`
		Start    int64  `json:"ts"`
		Duration int64  `json:"dur"`
		Process  int    `json:"pid"`
		Row      int    `json:"tid"`
	}
	events := []event{}
	add := func(name, category string, started, ended time.Time, row int) {
		start := started.Sub(r.Started).Microseconds()
		events = append(events, event{name, category, "X", start, ended.Sub(r.Started).Microseconds() - start, 1, row + 1})
	}
	results := r.started()
	slices.SortFunc(results, func(a, b *Result) int { return a.Started.Compare(b.Started) })
	var busyUntil []time.Time
	for _, result := range results {
		row := slices.IndexFunc(busyUntil, func(end time.Time) bool { return !end.After(result.Started) })
		if row < 0 {
			row, busyUntil = len(busyUntil), append(busyUntil, time.Time{})
		}
		busyUntil[row] = result.Ended
		add(result.Name, "unit", result.Started, result.Ended, row)
		for _, phase := range result.Phases {
			add(phase.Name, "phase", phase.Started, phase.Ended, row)
		}
	}
	return indented(struct {
		Events []event `json:"traceEvents"`
	}{events})
}
