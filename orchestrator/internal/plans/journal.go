package plans

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// step is a line of the journal. Applies append to that and leave the index as
// it is, so that a step costs the same in an estate of any size, and two applies
// from one folder keep each other's steps.
type step struct {
	Target string `json:"target"`
	State  State  `json:"state"`
}

func (f *Folder) journal() string { return filepath.Join(f.dir, "tfcache-applies.jsonl") }

// Advance notes on disk how far the apply of a plan has come.
func (f *Folder) Advance(target *estate.Target, state State) error {
	next := step{target.Name, state}
	line, err := json.Marshal(next)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(f.journal(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	// The newline comes first, so that a line which a full disk cut short does not spoil this one.
	_, err = file.Write(append([]byte{'\n'}, line...))
	f.applyStep(next)
	return errors.Join(err, file.Sync(), file.Close())
}

func (f *Folder) readJournal() error {
	raw, err := userfile.Read(f.journal(), userfile.Record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for line := range bytes.Lines(raw) {
		var next step
		if json.Unmarshal(line, &next) == nil {
			f.applyStep(next)
		}
	}
	return err
}

// applyStep ignores a step of a plan that has since been replaced.
func (f *Folder) applyStep(next step) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if record := f.index.Plans[next.Target]; record.State == Ready || record.State == Applying {
		record.State = next.State
		f.index.Plans[next.Target] = record
	}
}
