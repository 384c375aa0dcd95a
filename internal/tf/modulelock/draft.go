package modulelock

import (
	"errors"
	"maps"
	"slices"
)

// ErrReadOnly is in the chain of the error for a call that a read-only lock file lacks.
var ErrReadOnly = errors.New("the lock file is read-only")

// Draft is a lock file while a unit's modules are installed. It says what each
// call is held to, and gathers the next file. It is not safe for concurrent use.
type Draft struct {
	// Old is the file as it was read.
	Old File
	// ReadOnly forbids a call that the file lacks.
	ReadOnly bool
	// Upgrades reports whether a call is to be taken afresh. It may be nil.
	Upgrades func(key string) bool
	// Partial is set if some calls were not seen, so that no entry is known to be unused.
	Partial bool

	used map[Call]Entry
	// varying has the keys at which other variables may make another call.
	varying map[string]bool
}

// Upgrading reports whether the old entries of a key no longer hold.
func (d *Draft) Upgrading(key string) bool { return d.Upgrades != nil && d.Upgrades(key) }

// Find returns the entry that a call is held to. See [File.Find].
func (d *Draft) Find(call Call) (Entry, bool) {
	if entry, found := d.used[call]; found || d.Upgrading(call.Key) {
		return entry, found
	}
	return d.Old.Find(call)
}

// FindInstalled is [Draft.Find] by the rule of [File.FindInstalled].
func (d *Draft) FindInstalled(call Call, version string) (Entry, bool) {
	if entry, found := d.used[call]; found && entry.Version == version {
		return entry, true
	}
	if d.Upgrading(call.Key) {
		return Entry{}, false
	}
	return d.Old.FindInstalled(call, version)
}

// Use notes what a call has installed.
func (d *Draft) Use(entry Entry) {
	if d.used == nil {
		d.used = map[Call]Entry{}
	}
	d.used[entry.Call] = entry
}

// NoteVarying keeps the unused entries at and below a key, which may be another environment's.
func (d *Draft) NoteVarying(key string) {
	if d.varying == nil {
		d.varying = map[string]bool{}
	}
	d.varying[key] = true
}

// SeenEveryEnvironment lets an upgrade drop the entries that none of them has used.
func (d *Draft) SeenEveryEnvironment() {
	maps.DeleteFunc(d.varying, func(key string, _ bool) bool { return d.Upgrading(key) })
}

// File returns the next file: the entries that were used, and the old ones that may still be needed.
func (d *Draft) File() File {
	next := File(slices.Collect(maps.Values(d.used)))
	for _, entry := range d.Old {
		if _, replaced := d.used[entry.Call]; !replaced && (d.Partial || d.varies(entry.Key)) {
			next = append(next, entry)
		}
	}
	slices.SortFunc(next, compare)
	return next
}

func (d *Draft) varies(key string) bool {
	for top := range d.varying {
		if IsAtOrBelow(key, top) {
			return true
		}
	}
	return false
}
