package modules

import (
	"errors"
	"fmt"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// This file has what the walk does only in a unit that has a module lock file.

func lockedCall(call tfconfig.KeyedCall) modulelock.Call {
	return modulelock.Call{Key: call.Key, Source: lockedSource(call.Source), Constraints: call.Version}
}

// isLockable reports whether the unit has a lock file, and a call belongs in it.
func (w *unitWalk) isLockable(call tfconfig.KeyedCall) bool {
	return w.unit.Lock != nil && lockedSource(call.Source) != ""
}

// entryOf returns the entry that a call is held to, or nil.
func (w *unitWalk) entryOf(call tfconfig.KeyedCall) *modulelock.Entry {
	if !w.isLockable(call) {
		return nil
	}
	wanted := lockedCall(call)
	entry, found := w.unit.Lock.Find(wanted)
	if !found {
		return nil
	}
	entry.Call = wanted
	return &entry
}

// isInstalledAsLocked reports whether a key's folder has an entry's content.
func (w *unitWalk) isInstalledAsLocked(entry *modulelock.Entry) bool {
	if entry == nil {
		return false
	}
	hash, err := w.hashes.of(entry.Key, w.manifest.records)
	return err == nil && compareWithEntry(*entry, w.manifest.records[entry.Key].Version, hash) == nil
}

// use puts an installed package's entry in the next lock file.
func (w *unitWalk) use(entry modulelock.Entry) {
	w.unit.Lock.Use(entry)
	w.hashes.setConstraints(entry.Key, entry.Constraints)
}

// checkMayAdd returns an error if the lock file may not get a new entry.
func (w *unitWalk) checkMayAdd(call tfconfig.KeyedCall) error {
	if !w.unit.Lock.ReadOnly {
		return nil
	}
	return remedy.Add(fmt.Errorf("%s: %s has no entry that fits module %q, and %w", call.Position, modulelock.Name, call.Key, modulelock.ErrReadOnly),
		`run "tfcache lock", and commit the file`)
}

// refusal adds the way on to an error that wraps [errNotAsLocked].
func refusal(key string, err error) error {
	return remedy.Add(err, fmt.Sprintf(`find out why it changed, and to accept that, run "tfcache lock --upgrade module.%s"`, key))
}

// placeCall is [unitWalk.place], and in a locked unit also checks the copy and notes
// its entry. entry is nil for a call that the file lacks.
func (w *unitWalk) placeCall(call tfconfig.KeyedCall, entry *modulelock.Entry, archive *modules.Archive, remote, folder string) (err error) {
	if !w.isLockable(call) {
		return w.place(packageID{location: archive.ID}, archive, remote, folder)
	}
	if entry == nil {
		if entry, err = w.newEntry(call, archive); err != nil {
			return err
		}
	}
	id := packageID{archive.ID, entry.Hash}
	if err := w.place(id, archive, remote, folder); err != nil {
		return err
	}
	if w.placedIn[id] == folder { // further copies are made from this one
		if err := w.checkCopy(*entry, archive, folder); err != nil {
			delete(w.placedIn, id)
			return err
		}
	}
	w.hashes.set(call.Key, entry.Hash)
	w.use(*entry)
	return nil
}

func (w *unitWalk) newEntry(call tfconfig.KeyedCall, archive *modules.Archive) (*modulelock.Entry, error) {
	contents, err := w.contentsOf(archive)
	if err != nil {
		return nil, err
	}
	if one, other := contents.CaseClash(); one != "" {
		w.Log.Warn("a module has names that differ only in case, so a file system that ignores case cannot hold what is locked",
			zap.Stringer("module", archive), zap.Strings("names", []string{one, other}))
	}
	commit, err := w.commitOf(archive)
	return &modulelock.Entry{Call: lockedCall(call), Version: archive.Version, Commit: commit, Hash: contents.Hash()}, err
}

// entryOfRecord is [unitWalk.entryOf] for what the client has installed for a call.
func (w *unitWalk) entryOfRecord(call tfconfig.KeyedCall) (wanted modulelock.Call, _ *modulelock.Entry) {
	record := w.manifest.records[call.Key]
	call.Source = record.Source
	wanted = lockedCall(call)
	if !call.Computed {
		return wanted, w.entryOf(call)
	}
	if entry, found := w.unit.Lock.FindInstalled(wanted, record.Version); found {
		return wanted, &entry
	}
	return wanted, nil
}

// awaitClient readies a call that tfcache cannot install. The client keeps any module whose
// record fits, so one that is not as locked is removed.
func (w *unitWalk) awaitClient(call tfconfig.KeyedCall) error {
	w.Left = append(w.Left, call.Key)
	if wanted, entry := w.entryOfRecord(call); wanted.Source == "" || w.isInstalledAsLocked(entry) {
		return nil
	}
	return w.clear(call)
}

// takeFromClient locks or checks what the client has installed for a call that was left to it.
// It returns the module's folder, or "" if there is none.
func (w *unitWalk) takeFromClient(call tfconfig.KeyedCall) (dir string, _ error) {
	record, recorded := w.manifest.records[call.Key]
	dir = filepath.FromSlash(record.Dir)
	if !recorded || !isFolder(w.path(dir)) {
		return "", w.leaveToClient(call.Key, fmt.Errorf("the client did not install %q", call.Key))
	}
	wanted, entry := w.entryOfRecord(call)
	if wanted.Source == "" {
		return dir, nil
	}
	hash, err := w.hashes.of(call.Key, w.manifest.records)
	if err != nil {
		return "", err
	}
	if entry == nil {
		entry, err = &modulelock.Entry{Call: wanted, Version: record.Version, Hash: hash}, w.checkMayAdd(call)
	} else if differs := compareWithEntry(*entry, record.Version, hash); differs != nil {
		err = refusal(call.Key, fmt.Errorf("%s: as the client fetched it, %w", call.Position, differs))
	}
	if err != nil {
		return "", errors.Join(err, w.clear(call)) // so that not even a plain client goes on to use it
	}
	w.use(*entry)
	return dir, nil
}
