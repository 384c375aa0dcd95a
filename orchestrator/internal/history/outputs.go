package history

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/statedir"
)

// Outputs holds notes on when units' outputs changed. A unit is known by its
// real path, which is the same whichever folder a run starts from.
//
// Each workspace has up to two small files that hold a time. They are written at
// once: a killed run may have changed outputs too, and a run in another process
// must not apply a plan that rests on the old ones.
type Outputs struct{ units statedir.Notes }

// OpenOutputs returns the notes that the state folder holds on outputs.
func OpenOutputs(state statedir.Notes) Outputs { return Outputs{state.In("outputs")} }

const changedSuffix, changingSuffix = ".changed", ".changing"

func shortName(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

// notes gives a unit's folder, and how the names of a workspace's notes begin.
func (o Outputs) notes(unitDir, workspace string) (folder statedir.Notes, stem string) {
	return o.units.In(shortName(unitDir)), shortName(workspace)
}

// Changed is when a workspace's outputs last changed, or may have. An empty
// workspace stands for any.
func (o Outputs) Changed(unitDir, workspace string) (last time.Time) {
	folder, stem := o.notes(unitDir, workspace)
	own, inCache := folder.Dirs()
	for _, dir := range []string{own, inCache} {
		notes, _ := os.ReadDir(dir) // a unit that was never applied has no folder
		for _, note := range notes {
			if workspace == "" || strings.HasPrefix(note.Name(), stem) {
				last = later(last, readTime(folder, note.Name()))
			}
		}
	}
	return last
}

// BeginChange comes before a command that may change a workspace's outputs. They
// count as changed from then on, unless [Outputs.EndChange] says otherwise.
func (o Outputs) BeginChange(unitDir, workspace string, at time.Time) error {
	folder, stem := o.notes(unitDir, workspace)
	var err error
	// If there is one, its run was killed, and this run's end must not erase that.
	if killed := readTime(folder, stem+changingSuffix); !killed.IsZero() {
		err = writeTime(folder, stem+changedSuffix, later(killed, readTime(folder, stem+changedSuffix)))
	}
	return errors.Join(err, writeTime(folder, stem+changingSuffix, at))
}

// EndChange follows that command. A zero time says that the outputs are as they were.
func (o Outputs) EndChange(unitDir, workspace string, at time.Time) error {
	folder, stem := o.notes(unitDir, workspace)
	if !at.IsZero() {
		if err := writeTime(folder, stem+changedSuffix, at); err != nil {
			return err
		}
	}
	return folder.Remove(stem + changingSuffix)
}

// readTime returns the later time of a note and its copy. For one that is
// damaged it takes the time of the file, which was written at about that moment.
func readTime(folder statedir.Notes, name string) (last time.Time) {
	own, inCache := folder.Read(name)
	for _, note := range []statedir.Note{own, inCache} {
		var at time.Time
		if at.UnmarshalText(note.Text) != nil {
			at = note.Modified
		}
		last = later(last, at)
	}
	return last
}

func writeTime(folder statedir.Notes, name string, at time.Time) error {
	return folder.Write(name, at.UTC().AppendFormat(nil, time.RFC3339Nano))
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
