package modules

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// installedHashes knows the hash of each package in a data folder. It keeps them there,
// so that a warm run reads no module. That also lets a module add files to its own
// folder, and a user's git filters change its files.
type installedHashes struct {
	data    datadir.Dir
	notes   map[string]datadir.ModuleHash
	current map[string]bool // the keys whose notes have been compared with their folders
	changed bool
}

func readInstalledHashes(data datadir.Dir) *installedHashes {
	return &installedHashes{data: data, notes: data.ModuleHashes(), current: map[string]bool{}}
}

// save may fail, which only has the packages read again.
func (h *installedHashes) save() {
	if h.changed {
		_ = h.data.NoteModuleHashes(h.notes)
	}
}

func (h *installedHashes) folder(key string) string { return filepath.Join(h.data.Modules(), key) }

// set notes the hash of a package that has just been placed or read.
func (h *installedHashes) set(key string, hash modulelock.Hash) {
	note := datadir.ModuleHash{Hash: string(hash)}
	note.Fingerprint, note.Newest = fingerprint(h.folder(key), math.MaxInt64)
	h.notes[key] = note
	h.current[key], h.changed = true, true
}

// forget drops the note of a package that is being removed.
func (h *installedHashes) forget(key string) {
	delete(h.notes, key)
	delete(h.current, key)
}

// setConstraints notes which of a key's entries the package was installed for.
func (h *installedHashes) setConstraints(key, constraints string) {
	if note := h.notes[key]; note.Constraints != constraints {
		note.Constraints = constraints
		h.notes[key], h.changed = note, true
	}
}

// noted returns a key's note, unless its folder has changed since.
func (h *installedHashes) noted(key string) (datadir.ModuleHash, bool) {
	note, found := h.notes[key]
	if found && !h.current[key] {
		now, _ := fingerprint(h.folder(key), note.Newest)
		h.current[key] = now == note.Fingerprint
	}
	return note, h.current[key]
}

// of returns the hash of the package under a key. records is the unit's manifest.
func (h *installedHashes) of(key string, records map[string]datadir.ModuleRecord) (modulelock.Hash, error) {
	if note, ok := h.noted(key); ok {
		return modulelock.Hash(note.Hash), nil
	}
	contents, err := modulelock.OfFolder(h.folder(key))
	if err != nil {
		return "", fmt.Errorf("reading the installed module %q: %w", key, err)
	}
	h.set(key, h.withHiddenFiles(key, contents, records).Hash())
	return modulelock.Hash(h.notes[key].Hash), nil
}

// withHiddenFiles returns the whole package that a folder is a copy of. The client gives
// a package's hidden files to only one of the calls that share it.
func (h *installedHashes) withHiddenFiles(key string, contents modulelock.Contents, records map[string]datadir.ModuleRecord) modulelock.Contents {
	if len(contents.Visible()) < len(contents) {
		return contents
	}
	source := lockedSource(records[key].Source)
	for _, other := range slices.Sorted(maps.Keys(records)) {
		if other == key || records[other].Version != records[key].Version || lockedSource(records[other].Source) != source {
			continue
		}
		if whole, err := modulelock.OfFolder(h.folder(other)); err == nil && len(whole) > len(contents) && maps.Equal(whole.Visible(), contents) {
			return whole
		}
	}
	return contents
}

// fingerprint changes when a package is installed again, or one of its files is edited or removed.
// A file from after until counts only if it is configuration, since modules write into their own
// folders. No zip file counts: a plan may have built it anew, and its apply needs that one.
// Times are in nanoseconds, and newest is the last of those that count.
func fingerprint(folder string, until int64) (_ string, newest int64) {
	sum := sha256.New()
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error { // errors go into the sum
		switch {
		case err != nil:
			fmt.Fprintln(sum, name, err)
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == ".hg"):
			return fs.SkipDir
		case !entry.IsDir() && filepath.Ext(name) != ".zip":
			info, err := entry.Info()
			if err == nil && (info.ModTime().UnixNano() <= until || tfconfig.Dialect{OpenTofu: true}.IsConfigFile(entry.Name())) {
				newest = max(newest, info.ModTime().UnixNano())
				fmt.Fprintln(sum, name, info.Size(), info.ModTime().UnixNano())
			}
		}
		return nil
	})
	return fmt.Sprintf("%.16x", sum.Sum(nil)), newest
}

// lockedSource spells a source as the lock file does. It is "" for a path on this
// machine, which is not locked, and for a shorthand that only the client can spell out.
func lockedSource(source string) string {
	if (tfconfig.Call{Source: source}).Local() {
		return ""
	}
	if module, ok := (tfconfig.Dialect{}).RegistryModule(source); ok {
		// Both clients then read one entry alike, each with its own public registry.
		if host := module.Package.Host; host == registry.TerraformHost || host == registry.OpenTofuHost {
			return module.Package.ForRegistryProtocol()
		}
		return module.Package.String()
	}
	location, err := new(registry.Client).Location(source)
	if address := location.String(); err == nil && strings.Contains(address, "://") && !strings.HasPrefix(address, "file:") {
		return address
	}
	return ""
}
