package rules

import (
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

// Kind says what a rule is about.
type Kind int

// The kinds. A rule of KindAny matches whichever its address can name.
const (
	KindAny Kind = iota
	KindProvider
	KindModule
)

// Name is a provider or a module, as rules see it.
type Name struct {
	kind     Kind
	shown    string
	provider tfaddr.Provider
	module   moduleAddress
	// ref is the git ref or OCI tag of a module that is not from a registry.
	ref string
}

// Provider names a provider.
func Provider(address tfaddr.Provider) Name {
	return Name{kind: KindProvider, shown: address.String(), provider: address}
}

// RegistryModule names a registry's module.
func RegistryModule(module tfaddr.ModulePackage) Name {
	address := splitModuleAddress(module.String())
	address.origin = fromRegistry
	return Name{kind: KindModule, shown: "module " + module.String(), module: address}
}

// Module names the module at a source that is not a local folder. A registry's
// address should have its host, as it has in modules.json.
func Module(source string) Name {
	if module, err := hostname.Module(source); err == nil {
		return RegistryModule(module.Package)
	}
	address := splitModuleAddress(registry.NormalSource(source))
	address.origin = fromElsewhere
	shown := strings.Join(append([]string{address.host}, address.path...), "/")
	return Name{kind: KindModule, shown: "module " + usertext.Printable(shown), module: address, ref: address.ref}
}

// String holds no credential.
func (n Name) String() string { return n.shown }

// At is the name with a version or a ref, which may be empty.
func (n Name) At(version string) string {
	return strings.TrimSpace(n.shown + " " + usertext.Printable(version))
}
