// Package history remembers an estate's runs: how long units took, which did
// not succeed, when outputs changed, and each unit's log. It lives in the state
// folder, and all but the logs may have a copy in the cache.
package history

import (
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/statedir"
)

const (
	fileName = "history.json"
	// keptFor is how long an estate is remembered after its last run.
	keptFor = 30 * 24 * time.Hour
	// outputsKeptFor is how long a change of outputs is remembered. It is longer,
	// because it guards saved plans.
	outputsKeptFor = 365 * 24 * time.Hour
)

// History is safe for concurrent use.
type History struct {
	state, estate statedir.Notes
	mu            sync.Mutex
	old           record                   // what was known at the start
	durations     map[string]time.Duration // what this run has measured
}

// record is keyed by target.
type record struct {
	// Unfinished is nil if no run is remembered.
	Unfinished []string                 `json:"unfinished"`
	Durations  map[string]time.Duration `json:"durations"` // by "command target"
	// Saved tells which is newer, the state folder's record or the cache's.
	// Restoring a CI cache can give a file any time.
	Saved time.Time `json:"saved"`
}

// Open reads what the state folder holds on the estate at root.
func Open(state statedir.Notes, root string) *History {
	h := &History{state: state, estate: state.In("runs").In(shortName(root)), durations: map[string]time.Duration{}}
	h.old = h.read()
	return h
}

func (h *History) read() record {
	own, inCache := h.estate.Read(fileName)
	newer, older := parse(own), parse(inCache)
	if older.Saved.After(newer.Saved) {
		newer, older = older, newer
	}
	maps.Copy(older.Durations, newer.Durations)
	newer.Durations = older.Durations
	return newer
}

// parse takes a damaged record for none.
func parse(note statedir.Note) record {
	stored := record{Saved: note.Modified, Durations: map[string]time.Duration{}} // earlier releases wrote no time
	if json.Unmarshal(note.Text, &stored) != nil || stored.Durations == nil {
		return record{Durations: map[string]time.Duration{}}
	}
	return stored
}

// Unfinished names the targets that the last run did not bring to an end.
func (h *History) Unfinished() (names []string, remembered bool) {
	return h.old.Unfinished, h.old.Unfinished != nil
}

// Duration is how long a command last took for a target, or 0.
func (h *History) Duration(command, target string) time.Duration {
	return max(h.old.Durations[command+" "+target], 0)
}

// SetDuration notes how long a command took.
func (h *History) SetDuration(command, target string, took time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.durations[command+" "+target] = took
}

// Save writes what was noted, on top of what other runs have saved meanwhile.
func (h *History) Save(unfinished []string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	stored := h.read()
	stored.Unfinished, stored.Saved = append([]string{}, unfinished...), time.Now()
	maps.Copy(stored.Durations, h.durations)
	raw, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	// Old notes go as each new estate appears, so that CI jobs in ever-new
	// folders leave a bounded trail.
	if own, _ := h.estate.Read(fileName); !own.Exists() {
		h.state.In("runs").RemoveIdle(keptFor)
		OpenOutputs(h.state).units.RemoveIdle(outputsKeptFor)
	}
	return h.estate.Write(fileName, raw)
}
