package tfconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/registry"
)

// Record is the client's note, in modules.json, of one installed module.
type Record struct {
	// Key is the dotted path of calls that leads to the module.
	Key     string
	Source  string
	Version string `json:",omitempty"`
	// Dir is absolute, or relative to the root module.
	Dir string
}

// ManifestFile is where a data folder has its records.
func ManifestFile(dataDir string) string { return filepath.Join(dataDir, "modules", "modules.json") }

// ReadManifest returns the records in a data folder, by key. A folder with no
// manifest has none.
func ReadManifest(dataDir string) (map[string]Record, error) {
	name := ManifestFile(dataDir)
	raw, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(raw) == 0 {
		return map[string]Record{}, nil
	}
	if err != nil {
		return nil, err
	}
	var manifest struct{ Modules []Record }
	if err := json.Unmarshal(raw, &manifest); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	records := make(map[string]Record, len(manifest.Modules))
	for _, record := range manifest.Modules {
		records[record.Key] = record
	}
	return records, nil
}

// RegistryModule returns the address in a source that names a registry's module.
func (d Dialect) RegistryModule(source string) (tfaddr.Module, bool) {
	module, err := hostname.Module(source)
	if err != nil || (Call{Source: source}).Local() {
		return tfaddr.Module{}, false
	}
	if pkg, _, _ := strings.Cut(source, "//"); strings.Count(pkg, "/") == 2 {
		module.Package.Host = d.Host()
	}
	return module, true
}

// NormalSource returns a module's source as modules.json spells it. Rare
// shorthands are returned as they are, and so match no record.
func (d Dialect) NormalSource(source string) string {
	if (Call{Source: source}).Local() {
		clean := path.Clean(strings.ReplaceAll(source, `\`, "/"))
		if !strings.HasPrefix(clean, "../") {
			clean = "./" + clean
		}
		return clean
	}
	if module, ok := d.RegistryModule(source); ok {
		return module.String()
	}
	return registry.NormalSource(source)
}

// satisfies reports whether the client would keep this installation for a call.
func (r Record) satisfies(call Call, dialect Dialect) bool {
	if call.Computed || r.Source != dialect.NormalSource(call.Source) {
		return false
	}
	if call.Version == "" {
		return true
	}
	wanted, err := goversion.NewConstraint(call.Version)
	if err != nil {
		return false
	}
	installed, err := goversion.NewVersion(r.Version)
	return err == nil && wanted.Check(installed)
}
