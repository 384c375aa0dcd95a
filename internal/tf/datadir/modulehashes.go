package datadir

import (
	"encoding/json"

	"github.com/tfcache/tfcache/internal/userfile"
)

// ModuleHash is tfcache's note of one installed package, in a unit whose modules are locked.
type ModuleHash struct {
	Hash string `json:"hash"`
	// Fingerprint tells whether the package's folder has changed since it was hashed.
	Fingerprint string `json:"fingerprint"`
	// Newest is the time of the package's newest file, in Unix nanoseconds.
	Newest int64 `json:"newest"`
	// Constraints is the version argument that it was installed for.
	Constraints string `json:"constraints,omitempty"`
}

func (d Dir) moduleHashesFile() string { return d.Path("tfcache-module-hashes") }

// ModuleHashes returns the notes by their modules' keys. A damaged file has none.
func (d Dir) ModuleHashes() map[string]ModuleHash {
	var notes map[string]ModuleHash
	text, _ := userfile.ReadRegular(d.moduleHashesFile(), userfile.Record)
	if userfile.DecodeJSON(text, &notes) != nil || notes == nil {
		return map[string]ModuleHash{}
	}
	return notes
}

// NoteModuleHashes replaces the notes.
func (d Dir) NoteModuleHashes(notes map[string]ModuleHash) error {
	text, _ := json.Marshal(notes) // it cannot fail on these types
	return write(d.moduleHashesFile(), text)
}
