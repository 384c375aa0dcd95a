package history

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/atomicfile"
)

// Outputs is a folder of notes on when units' outputs changed. A unit is known
// by its real path, which is the same whichever folder a run starts from.
//
// Each workspace has up to two small files that hold a time. They are written at
// once: a killed run may have changed outputs too, and a run in another process
// must not apply a plan that rests on the old ones.
type Outputs atomicfile.Folder

const (
	changedSuffix  = ".changed"
	changingSuffix = ".changing"
)

func shortName(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

// notes gives a unit's folder, and how the names of a workspace's notes begin.
func (o Outputs) notes(unitDir, workspace string) (folder atomicfile.Folder, stem string) {
	return atomicfile.Folder(o).In(shortName(unitDir)), shortName(workspace)
}

// Changed is when a workspace's outputs last changed, or may have. An empty
// workspace stands for any.
func (o Outputs) Changed(unitDir, workspace string) (last time.Time) {
	folder, stem := o.notes(unitDir, workspace)
	notes, _ := os.ReadDir(folder.Dir)
	for _, note := range notes {
		if workspace != "" && !strings.HasPrefix(note.Name(), stem) {
			continue
		}
		var at time.Time
		if raw, err := os.ReadFile(folder.Path(note.Name())); err == nil && at.UnmarshalText(raw) == nil && at.After(last) {
			last = at
		}
	}
	return last
}

// BeginChange comes before a command that may change a workspace's outputs. They
// count as changed from then on, unless [Outputs.EndChange] says otherwise.
func (o Outputs) BeginChange(unitDir, workspace string, at time.Time) error {
	folder, stem := o.notes(unitDir, workspace)
	// If there is one, its run was killed, and this run's end must not erase that.
	_ = os.Rename(folder.Path(stem+changingSuffix), folder.Path(stem+changedSuffix))
	return writeTime(folder, stem+changingSuffix, at)
}

// EndChange follows that command. A zero time says that the outputs are as they were.
func (o Outputs) EndChange(unitDir, workspace string, at time.Time) error {
	folder, stem := o.notes(unitDir, workspace)
	if !at.IsZero() {
		if err := writeTime(folder, stem+changedSuffix, at); err != nil {
			return err
		}
	}
	if err := os.Remove(folder.Path(stem + changingSuffix)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func writeTime(folder atomicfile.Folder, name string, at time.Time) error {
	return folder.Write(name, at.UTC().AppendFormat(nil, time.RFC3339Nano), 0o600)
}
