// Package report describes how a run went, and an estate's graph, for people
// and for programs.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// Outcome is how a unit's part in a run ended.
type Outcome string

// The outcomes, in the order that summaries count them.
const (
	Succeeded   Outcome = "succeeded"
	Waiting     Outcome = "waiting"   // it cannot be planned until a dependency is applied
	HeldBack    Outcome = "held back" // its saved plan was not applied
	Failed      Outcome = "failed"
	Skipped     Outcome = "skipped"
	Interrupted Outcome = "interrupted"
)

// AlreadyApplied is how a summary words the outcome of a [Result] with that field set.
const AlreadyApplied = "already applied"

// Result is one unit's part in a run, in one environment and workspace.
type Result struct {
	Name        string
	Environment string
	Workspace   string
	// Client is like "OpenTofu 1.11.5", or empty if the unit has none.
	Client  string
	Outcome Outcome
	// Provisional marks a plan that was made from outputs that are about to change.
	Provisional bool
	// Replanned is set if --replan made a new plan. If the unit is held back, that
	// plan is saved for review, and Changes are what it would do.
	Replanned bool
	// AlreadyApplied is set if it succeeded without a client, since an earlier run applied its saved plan.
	AlreadyApplied bool
	// Reason is in tfcache's own words, and holds no value from a plan or a state.
	Reason string
	// Exit is the client's exit code.
	Exit int
	// Changes is nil for a command that has none, or that failed.
	Changes *transcript.Changes
	// Failure is empty unless the unit failed.
	Failure Failure
	// Retries counts the times that one of its clients was run again.
	Retries int
	// Providers are those whose locked version has moved.
	Providers []ProviderMove
	// Diff and Diagnostics are the client's words, and go in no report file.
	// Diff can be read only until the run ends.
	Diff        *io.SectionReader
	Diagnostics []transcript.Diagnostic
	// Excerpt is the diff for the Markdown report, with its secrets masked. Only --report-diffs fills it.
	Excerpt string

	Started, Ended time.Time // zero if it never started
	Phases         []Phase
	// After holds the results that it had to wait for.
	After []*Result
}

// ProviderMove is a change of version in a unit's lock file.
type ProviderMove struct {
	Provider string `json:"provider"`
	From     string `json:"from"`
	To       string `json:"to"`
}

// Phase is a step of a unit's work.
type Phase struct {
	Name           string
	Started, Ended time.Time
}

// Run is a whole run.
type Run struct {
	// Command is the client's, without its flags, which may hold values.
	Command        string
	Results        []*Result
	Started, Ended time.Time
	Exit           int
	Traffic        Traffic
	// Removed are the units that --changed-since found deleted.
	Removed []Removed
	// Retry is the command to run next, if any, and Logs the folder of the units' logs.
	Retry, Logs string
}

// Traffic is what the cache did during a run.
type Traffic struct {
	Downloads         int
	Downloaded, Saved int64
}

// Took is how long the unit ran.
func (r *Result) Took() time.Duration { return r.Ended.Sub(r.Started) }

func (r *Result) changed() bool { return r.Changes != nil && r.Changes.Any }

func (r *Result) needsAttention() bool { return r.Outcome != Succeeded || r.Provisional || r.changed() }

// changeCounts gives "+1 ~2 -1", or nothing if no resource changes.
func changeCounts(c *transcript.Changes) string {
	if c == nil || c.Add+c.Change+c.Destroy == 0 {
		return ""
	}
	return fmt.Sprintf("+%d ~%d -%d", c.Add, c.Change, c.Destroy)
}

// notes says what a reviewer must know beyond the counts. It names up to
// limit addresses of each kind, and passes each through quote.
func (r *Result) notes(limit int, quote func(string) string) (notes []string) {
	switch {
	case r.Outcome != Succeeded:
		notes = append(notes, strings.TrimSuffix(string(r.Outcome)+": "+r.Reason, ": "))
	case r.Provisional:
		notes = append(notes, "provisional: "+r.Reason)
	case r.Reason != "":
		notes = append(notes, r.Reason)
	}
	if !r.changed() {
		return notes
	}
	c := r.Changes
	notes = slices.Concat(notes, listNote("replaces", c.Replaces, limit, quote), listNote("deletes", c.Deletes, limit, quote))
	if c.Import > 0 {
		notes = append(notes, fmt.Sprintf("imports %d", c.Import))
	}
	if c.Forget > 0 {
		notes = append(notes, fmt.Sprintf("forgets %d", c.Forget))
	}
	if changeCounts(c) == "" && c.Outputs {
		notes = append(notes, "outputs change")
	} else if changeCounts(c) == "" && c.Import+c.Forget == 0 {
		notes = append(notes, "only the state changes")
	}
	return notes
}

// listNote gives a note like "deletes a.b, a.c and 2 more", or none if there is no address.
func listNote(verb string, addresses []string, limit int, quote func(string) string) []string {
	if len(addresses) == 0 {
		return nil
	}
	var shown []string
	for _, address := range addresses[:min(limit, len(addresses))] {
		shown = append(shown, quote(address))
	}
	note := verb + " " + strings.Join(shown, ", ")
	if more := len(addresses) - len(shown); more > 0 {
		note += fmt.Sprintf(" and %d more", more)
	}
	return []string{note}
}

// outcomeCounts gives "2 changed, 1 unchanged, 1 failed".
func (r Run) outcomeCounts() string {
	order := []string{"changed", "unchanged", AlreadyApplied, string(Succeeded), "provisional", string(Waiting), string(HeldBack), string(Failed), string(Skipped), string(Interrupted)}
	count := map[string]int{}
	for _, result := range r.Results {
		switch {
		case result.AlreadyApplied:
			count[AlreadyApplied]++
		case result.Outcome != Succeeded || !result.Provisional && result.Changes == nil:
			count[string(result.Outcome)]++
		case result.Provisional:
			count["provisional"]++
		case result.changed():
			count["changed"]++
		default:
			count["unchanged"]++
		}
	}
	order = slices.DeleteFunc(order, func(word string) bool { return count[word] == 0 })
	for i, word := range order {
		order[i] = fmt.Sprintf("%d %s", count[word], word)
	}
	return strings.Join(order, ", ")
}

func (r Run) headline() string {
	line := fmt.Sprintf("%s: %s in %s", r.Command, quantity.Count(len(r.Results), "unit"), formatDuration(r.Ended.Sub(r.Started)))
	if len(r.Results) > 0 {
		line += ": " + r.outcomeCounts()
	}
	if len(r.Removed) > 0 {
		line += fmt.Sprintf("; %d removed", len(r.Removed))
	}
	return line
}

// formatDuration rounds a duration to what a person wants to read.
func formatDuration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return fmt.Sprintf("%.2fs", d.Seconds())
}
