package plans

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// step is a line of the journal. Applies append to that and leave the index as
// it is, so that a step costs the same in an estate of any size, and two applies
// from one folder keep each other's steps.
type step struct {
	Target string `json:"target"`
	State  State  `json:"state,omitempty"`
	// Taken is set as an apply starts, whether or not the plan then gets its turn.
	Taken bool `json:"taken,omitempty"`
	// Replanned is the record of a plan that takes the place of the target's.
	Replanned *Record `json:"replanned,omitempty"`
}

func (f *Folder) journal() string { return filepath.Join(f.dir, "tfcache-applies.jsonl") }

// Take notes that an apply has set out to apply these plans. Each is
// [Folder.Unfinished] from then on, until it has been applied.
func (f *Folder) Take(targets []*estate.Target) error {
	var steps []step
	for _, target := range targets {
		steps = append(steps, step{Target: target.Name, Taken: true})
	}
	return f.append(steps...)
}

// Advance notes on disk how far the apply of a plan has come.
func (f *Folder) Advance(target *estate.Target, state State) error {
	return f.append(step{Target: target.Name, State: state})
}

// Replace puts a plan that an apply has made, in file, in the place of the target's.
func (f *Folder) Replace(target *estate.Target, file string, record Record) error {
	plan, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	record.File, record.Taken = fileName(target), true
	if record.SHA256, err = digest(file); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.Path(target)), 0o700); err != nil {
		return err
	}
	// After a kill between these two, the old record does not fit the file, and neither is applied.
	if err := atomicfile.Write(f.Path(target), plan, 0o600); err != nil {
		return err
	}
	return f.append(step{Target: target.Name, Replanned: &record})
}

func (f *Folder) append(steps ...step) error {
	var lines []byte
	for _, next := range steps {
		line, err := json.Marshal(next)
		if err != nil {
			return err
		}
		// The newline comes first, so that a line which a full disk cut short does not spoil this one.
		lines = append(append(lines, '\n'), line...)
	}
	file, err := os.OpenFile(f.journal(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	for _, next := range steps {
		f.applyStep(next)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

func (f *Folder) readJournal() error {
	raw, err := userfile.ReadRegular(f.journal(), userfile.Record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for line := range bytes.Lines(raw) {
		var next step
		if userfile.DecodeJSON(line, &next) == nil {
			f.applyStep(next)
		}
	}
	return err
}

// applyStep ignores a step of a plan that has since been replaced.
func (f *Folder) applyStep(next step) {
	f.mu.Lock()
	defer f.mu.Unlock()
	record, planned := f.index.Plans[next.Target]
	switch {
	case !planned || record.State == Unplanned || record.State == Applied:
		return
	case next.Taken:
		record.Taken = true
	case next.Replanned != nil:
		record = *next.Replanned
	case next.State != "" && (record.State == Ready || record.State == Applying):
		record.State = next.State
	}
	f.index.Plans[next.Target] = record
}
