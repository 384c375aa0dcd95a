// Package history remembers an estate's runs: how long units took, which did
// not succeed, when outputs changed, and each unit's log. It lives in the cache
// folder, and anything missing or damaged there is simply not remembered.
package history

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/atomicfile"
)

const (
	fileName = "history.json"
	// keptRuns is how many runs of one estate keep their logs.
	keptRuns = 5
	// keptFor is how long an estate is remembered after its last run.
	keptFor = 30 * 24 * time.Hour
)

// History is safe for concurrent use.
type History struct {
	folder atomicfile.Folder
	mu     sync.Mutex
	// What was known at the start, and what this run has added.
	old, fresh record
}

// record is keyed by target.
type record struct {
	// Unfinished is nil if no run is remembered.
	Unfinished []string                 `json:"unfinished"`
	Durations  map[string]time.Duration `json:"durations"` // by "command target"
}

func newRecord() record {
	return record{Durations: map[string]time.Duration{}}
}

// Open reads what the folder runs holds on the estate at root.
func Open(runs atomicfile.Folder, root string) *History {
	h := &History{folder: runs.In(shortName(root)), fresh: newRecord()}
	h.old = h.read()
	return h
}

func (h *History) read() record {
	stored := newRecord()
	raw, err := os.ReadFile(h.folder.Path(fileName))
	if err != nil || json.Unmarshal(raw, &stored) != nil || stored.Durations == nil {
		return newRecord()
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
	h.fresh.Durations[command+" "+target] = took
}

// Save writes what was noted, on top of what other runs have saved meanwhile.
func (h *History) Save(unfinished []string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	stored := h.read()
	stored.Unfinished = append([]string{}, unfinished...)
	maps.Copy(stored.Durations, h.fresh.Durations)
	raw, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	if _, err := os.Stat(h.folder.Dir); err != nil {
		h.forgetIdleEstates()
	}
	return h.folder.Write(fileName, raw, 0o600)
}

// forgetIdleEstates runs as each new estate appears, so that CI jobs in
// ever-new folders leave a bounded trail.
func (h *History) forgetIdleEstates() {
	entries, _ := os.ReadDir(filepath.Dir(h.folder.Dir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keptFor {
			_ = os.RemoveAll(filepath.Join(filepath.Dir(h.folder.Dir), entry.Name()))
		}
	}
}

// NewLogs makes a folder for a run's logs, and removes those of old runs.
// Call it after Save.
func (h *History) NewLogs(started time.Time) (dir string, err error) {
	runs, _ := os.ReadDir(h.folder.Dir)
	runs = slices.DeleteFunc(runs, func(entry os.DirEntry) bool { return !entry.IsDir() })
	for _, run := range runs[:max(0, len(runs)-keptRuns+1)] {
		_ = os.RemoveAll(h.folder.Path(run.Name()))
	}
	// Names sort by time, and two runs in one millisecond get a folder each.
	for {
		dir = h.folder.Path(started.UTC().Format("20060102-150405.000"))
		if err = os.Mkdir(dir, 0o700); !os.IsExist(err) {
			return dir, err
		}
		started = started.Add(time.Millisecond)
	}
}
