package history

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
type Outputs string

const (
	changedSuffix  = ".changed"
	changingSuffix = ".changing"
)

func shortName(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

func (o Outputs) folder(unitDir string) string { return filepath.Join(string(o), shortName(unitDir)) }

func (o Outputs) notes(unitDir, workspace string) (changed, changing string) {
	stem := filepath.Join(o.folder(unitDir), shortName(workspace))
	return stem + changedSuffix, stem + changingSuffix
}

// Changed is when a workspace's outputs last changed, or may have. An empty
// workspace stands for any.
func (o Outputs) Changed(unitDir, workspace string) (last time.Time) {
	dir, stem := o.folder(unitDir), shortName(workspace)
	notes, _ := os.ReadDir(dir)
	for _, note := range notes {
		if workspace != "" && !strings.HasPrefix(note.Name(), stem) {
			continue
		}
		var at time.Time
		if raw, err := os.ReadFile(filepath.Join(dir, note.Name())); err == nil && at.UnmarshalText(raw) == nil && at.After(last) {
			last = at
		}
	}
	return last
}

// BeginChange comes before a command that may change a workspace's outputs. They
// count as changed from then on, unless [Outputs.EndChange] says otherwise.
func (o Outputs) BeginChange(unitDir, workspace string, at time.Time) error {
	changed, changing := o.notes(unitDir, workspace)
	// If there is one, its run was killed, and this run's end must not erase that.
	_ = os.Rename(changing, changed)
	return writeTime(changing, at)
}

// EndChange follows that command. A zero time says that the outputs are as they were.
func (o Outputs) EndChange(unitDir, workspace string, at time.Time) error {
	changed, changing := o.notes(unitDir, workspace)
	if !at.IsZero() {
		if err := writeTime(changed, at); err != nil {
			return err
		}
	}
	if err := os.Remove(changing); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func writeTime(path string, at time.Time) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, at.UTC().AppendFormat(nil, time.RFC3339Nano), 0o600)
}
