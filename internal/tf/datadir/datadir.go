// Package datadir knows what a client keeps in a unit's data folder, which is
// .terraform unless TF_DATA_DIR names another:
//
//	environment           the selected workspace
//	environments/<name>   tfcache's own: a data folder like this one for each environment
//	terraform.tfstate     the backend's settings, and no state
//	tfcache-module-hashes tfcache's own: the hash of each installed module, if they are locked
//	modules/modules.json  a record of each installed module, beside their folders
//	providers/<host>/<namespace>/<type>/<version>/<os_arch>
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/userfile"
)

// DefaultName is the data folder's name when TF_DATA_DIR is not set.
const DefaultName = ".terraform"

// Dir is the path of a data folder, which need not exist.
type Dir string

// Path is the path of a file in the folder.
func (d Dir) Path(names ...string) string { return filepath.Join(string(d), filepath.Join(names...)) }

// WorkspaceFile holds the name of the selected workspace.
func (d Dir) WorkspaceFile() string { return d.Path("environment") }

// BackendFile holds the backend's settings.
func (d Dir) BackendFile() string { return d.Path("terraform.tfstate") }

// Providers holds the installed providers.
func (d Dir) Providers() string { return d.Path("providers") }

// Modules holds the installed modules.
func (d Dir) Modules() string { return d.Path("modules") }

// ManifestFile holds a [ModuleRecord] for each installed module.
func (d Dir) ManifestFile() string { return d.Path("modules", "modules.json") }

// Backend is the backend that an init has set up.
type Backend struct {
	Type   string
	Config map[string]json.RawMessage
}

// Backend has an empty Type if none is set up, or if its file is broken.
func (d Dir) Backend() Backend {
	var file struct{ Backend Backend }
	raw, _ := userfile.Read(d.BackendFile(), userfile.Record)
	_ = userfile.DecodeJSON(raw, &file)
	return file.Backend
}

// WriteLocalBackend records a local backend with its path and workspace_dir, if it has any. The record
// lacks the hash of the backend's block, which the client adds once it finds that the settings agree.
func (d Dir) WriteLocalBackend(settings map[string]string) error {
	config, _ := json.Marshal(settings) // it cannot fail on strings
	return write(d.BackendFile(), fmt.Appendf(nil, `{"version":3,"backend":{"type":"local","config":%s}}`, config))
}

// SelectedWorkspace is "" if none has been selected.
func (d Dir) SelectedWorkspace() string {
	name, _ := userfile.Read(d.WorkspaceFile(), userfile.Settings)
	return strings.TrimSpace(string(name))
}

// SelectWorkspace does what "workspace select" does, without asking whether the workspace exists.
func (d Dir) SelectWorkspace(name string) error {
	if selected, _ := userfile.Read(d.WorkspaceFile(), userfile.Settings); string(selected) == name {
		return nil
	}
	return write(d.WorkspaceFile(), []byte(name))
}

// write replaces a file, and makes its folder first.
func write(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, content, 0o666)
}

// Text returns a setting like "bucket" or "workspaces.name", or "" if it is missing or is not a string.
func (b Backend) Text(name string) (value string) {
	if outer, inner, nested := strings.Cut(name, "."); nested {
		var block Backend
		_ = json.Unmarshal(b.Config[outer], &block.Config)
		return block.Text(inner)
	}
	_ = json.Unmarshal(b.Config[name], &value)
	return value
}

// ModuleRecord is the client's note of one installed module.
type ModuleRecord struct {
	// Key is the dotted path of calls that leads to the module.
	Key     string
	Source  string
	Version string `json:",omitempty"`
	// Dir is absolute, or relative to the root module.
	Dir string
}

type manifest struct{ Modules []ModuleRecord }

// ReadManifest returns the records by key. A folder with no manifest has none.
func (d Dir) ReadManifest() (map[string]ModuleRecord, error) {
	records := map[string]ModuleRecord{}
	raw, err := userfile.Read(d.ManifestFile(), userfile.Record)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(raw) == 0 {
		return records, nil
	}
	if err != nil {
		return nil, err
	}
	var file manifest
	if err := userfile.DecodeJSON(raw, &file); err != nil {
		return nil, fmt.Errorf("%s: %w", d.ManifestFile(), err)
	}
	for _, record := range file.Modules {
		records[record.Key] = record
	}
	return records, nil
}

// WriteManifest writes the bytes that the client would.
func (d Dir) WriteManifest(records map[string]ModuleRecord) error {
	var file manifest
	for _, key := range slices.Sorted(maps.Keys(records)) {
		file.Modules = append(file.Modules, records[key])
	}
	raw, _ := json.Marshal(file) // it cannot fail on strings
	return write(d.ManifestFile(), raw)
}

// Sweep removes the temporary files that a killed tfcache left. The unit may be
// in working order all the same, and then nothing would ever replace them.
func (d Dir) Sweep(providers []ProviderDir) {
	for _, file := range []string{d.BackendFile(), d.WorkspaceFile(), d.ManifestFile(), d.moduleHashesFile()} {
		atomicfile.Sweep(file)
	}
	for _, p := range providers {
		atomicfile.SweepNamed(filepath.Dir(p.Path), temporaryPrefix)
	}
}
