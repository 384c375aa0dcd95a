package history

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// Each target has up to two small files that hold a time. They are written at
// once, and not by Save: a killed run may have changed outputs too, and a run in
// another process must not apply a plan that rests on the old ones.
func outputNotes(target string) (changed, changing string) {
	sum := sha256.Sum256([]byte(target))
	return fmt.Sprintf("changed-%x", sum[:8]), fmt.Sprintf("changing-%x", sum[:8])
}

// OutputsChanged is when a target's outputs last changed, or may have.
func (h *History) OutputsChanged(target string) (last time.Time) {
	changed, changing := outputNotes(target)
	for _, name := range []string{changed, changing} {
		var at time.Time
		if raw, err := os.ReadFile(filepath.Join(h.dir, name)); err == nil && at.UnmarshalText(raw) == nil && at.After(last) {
			last = at
		}
	}
	return last
}

// BeginChange comes before a command that may change a target's outputs. They
// count as changed from then on, unless [History.EndChange] says otherwise.
func (h *History) BeginChange(target string, at time.Time) error {
	changed, changing := outputNotes(target)
	// If there is one, its run was killed, and this run's end must not erase that.
	_ = os.Rename(filepath.Join(h.dir, changing), filepath.Join(h.dir, changed))
	return h.writeTime(changing, at)
}

// EndChange follows that command. A zero time says that the outputs are as they were.
func (h *History) EndChange(target string, at time.Time) error {
	changed, changing := outputNotes(target)
	if !at.IsZero() {
		if err := h.writeTime(changed, at); err != nil {
			return err
		}
	}
	if err := os.Remove(filepath.Join(h.dir, changing)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (h *History) writeTime(name string, at time.Time) error {
	return h.write(name, at.UTC().AppendFormat(nil, time.RFC3339Nano))
}
