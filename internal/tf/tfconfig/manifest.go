package tfconfig

import (
	"path"
	"strings"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/registry"
)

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
func satisfies(r datadir.ModuleRecord, call Call, dialect Dialect) bool {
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
