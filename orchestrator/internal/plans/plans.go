// Package plans keeps a folder of saved plans, with a record of how each came
// out, so that an apply uses exactly what was reviewed. Plans hold secrets:
// only their owner can read anything written here.
package plans

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

const (
	indexName = "tfcache-plans.json"
	format    = 1
	extension = ".tfplan"
)

// State is how far a plan has come.
type State string

// The states. Only a Ready plan may be applied.
const (
	Unplanned   State = "unplanned" // its plan failed, was skipped or never ended
	Waiting     State = "waiting"
	Provisional State = "provisional"
	Ready       State = "ready"
	Applying    State = "applying" // its apply failed or never ended
	Applied     State = "applied"
)

// Record is what is known of one target's plan.
type Record struct {
	State State `json:"state"`
	// Reason says why it is waiting or provisional.
	Reason    string             `json:"reason,omitempty"`
	File      string             `json:"file"`
	SHA256    string             `json:"sha256,omitempty"`
	Made      time.Time          `json:"made,omitzero"`
	Workspace string             `json:"workspace,omitempty"`
	Stateless bool               `json:"stateless,omitempty"`
	Changes   transcript.Changes `json:"changes"`
	// Origin is nil for a plan that an earlier release saved.
	Origin *Origin `json:"origin,omitempty"`
	// Taken is set once an apply has set out to apply it.
	Taken bool `json:"taken,omitempty"`
}

// ChangedOutputsAfter reports whether the plan was made after a time, and its apply may have changed outputs.
func (r Record) ChangedOutputsAfter(t time.Time) bool {
	return r.Changes.Outputs && r.Made.After(t) && (r.State == Applying || r.State == Applied)
}

// Folder is an --out-dir. It is safe for concurrent use.
type Folder struct {
	dir   string
	mu    sync.Mutex
	index index
}

type index struct {
	Format  int               `json:"format"`
	Estate  estateID          `json:"estate"`
	Destroy bool              `json:"destroy"`
	Plans   map[string]Record `json:"plans"`
}

// Open reads the plans that were saved in dir.
func Open(dir string) (*Folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: dir}
	raw, err := userfile.ReadRegular(filepath.Join(dir, indexName), userfile.Record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, remedy.Add(fmt.Errorf("%s holds no saved plans", dir), "run plan with this --out-dir first")
	}
	if err == nil {
		// Only its size is bounded: thousands of units can take more words than userfile lets a user's file have.
		err = json.Unmarshal(raw, &f.index)
	}
	if err == nil && (f.index.Format != format || f.index.Plans == nil) {
		err = errors.New("it is not in the format that this tfcache writes")
	}
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("cannot read %s: %w", filepath.Join(dir, indexName), userfile.Cause(err)), "plan again")
	}
	if err := f.readJournal(); err != nil {
		return nil, remedy.Add(fmt.Errorf("cannot tell which plans were applied: %w", err), "plan again")
	}
	return f, nil
}

// Begin readies dir for the plans of targets in the estate at root. Earlier plans there
// are removed, so that none is applied unseen, unless keep is set and they are of the same kind.
func Begin(dir, root string, targets []*estate.Target, destroy, keep bool) (*Folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: dir, index: index{Format: format, Estate: identifyEstate(root, dir), Destroy: destroy, Plans: map[string]Record{}}}
	if earlier, err := Open(dir); err == nil && keep && earlier.index.Destroy == destroy && earlier.CheckEstate(root) == nil {
		f = earlier
	} else if err == nil {
		for _, record := range earlier.index.Plans {
			if filepath.IsLocal(record.File) && path.Ext(record.File) == extension {
				_ = os.Remove(filepath.Join(dir, record.File)) // with no record it is never applied
			}
		}
	}
	if err := makePrivateFolder(dir); err != nil {
		return nil, fmt.Errorf("--out-dir: %w", err)
	}
	for _, target := range targets {
		f.index.Plans[target.Name] = Record{State: Unplanned, File: fileName(target)}
		_ = os.Remove(f.Path(target))
	}
	if err := f.Save(); err != nil {
		return nil, err
	}
	// The index now holds what the journal did, which must not pass to the new plans.
	if err := os.Remove(f.journal()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--out-dir: %w", err)
	}
	return f, nil
}

// makePrivateFolder leaves a folder that exists as it is. Git ignores a new one.
func makePrivateFolder(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
}

func fileName(target *estate.Target) string { return fileStem(target) + extension }

func fileStem(target *estate.Target) string {
	if target.Variant() == "" {
		return path.Join(target.Unit.Name, "tfplan")
	}
	return path.Join(target.Unit.Name, "tfplan."+target.Variant())
}

// Path is where a target's plan is.
func (f *Folder) Path(target *estate.Target) string {
	return filepath.Join(f.dir, filepath.FromSlash(fileName(target)))
}

// Reserve makes an empty plan file. The client keeps its mode as it fills it.
func (f *Folder) Reserve(target *estate.Target) error {
	if err := os.MkdirAll(filepath.Dir(f.Path(target)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(f.Path(target), nil, 0o600)
}

// Keep records how a plan came out. [Folder.Save] writes the records.
func (f *Folder) Keep(target *estate.Target, record Record) (err error) {
	record.File = fileName(target)
	record.SHA256, err = digest(f.Path(target))
	if err == nil {
		err = os.Chmod(f.Path(target), 0o600)
	}
	// A waiting plan may have failed, and then has no file.
	if err != nil && (record.State != Waiting || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.index.Plans[target.Name] = record
	return nil
}

// Discard turns a target's plan into one that failed.
func (f *Folder) Discard(target *estate.Target) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.index.Plans[target.Name] = Record{State: Unplanned, File: fileName(target)}
	_ = os.Remove(f.Path(target)) // with that record it is never applied
}

// Save writes the records.
func (f *Folder) Save() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	raw, err := json.MarshalIndent(f.index, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(f.dir, indexName), append(raw, '\n'), 0o600)
}

// Destroy reports whether these are the plans of a destroy.
func (f *Folder) Destroy() bool { return f.index.Destroy }

// Records returns a copy of the records, by target.
func (f *Folder) Records() map[string]Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.index.Plans)
}

// Unfinished names the targets that have to be planned again: those with no plan
// that can be applied, and those that an apply took and did not bring to an end.
func (f *Folder) Unfinished() (names []string) {
	for name, record := range f.Records() {
		if record.State != Applied && (record.State != Ready || record.Taken) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Check returns an error if a target's plan is failed, missing or altered, which
// stops the whole apply. A plan that is only to be held back is no error.
func (f *Folder) Check(target *estate.Target) error {
	f.mu.Lock()
	record, planned := f.index.Plans[target.Name]
	f.mu.Unlock()
	switch {
	case !planned:
		return errors.New("its plan is missing: it was not among the units planned")
	case record.State == Waiting || record.State == Provisional || record.State == Applied:
		return nil
	case record.State == Applying:
		return errors.New("an earlier apply of its plan did not succeed, so the plan is out of date")
	case record.State != Ready:
		return errors.New("its plan failed or was not run")
	}
	return f.CheckFile(target)
}

// CheckFile returns an error if a target's plan file is not the one that was saved.
func (f *Folder) CheckFile(target *estate.Target) error {
	f.mu.Lock()
	record := f.index.Plans[target.Name]
	f.mu.Unlock()
	sum, err := digest(f.Path(target))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("its plan is missing: there is no %s", f.Path(target))
	} else if err == nil && sum != record.SHA256 {
		return fmt.Errorf("%s is not the plan that was saved", f.Path(target))
	}
	return err
}

func digest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}
