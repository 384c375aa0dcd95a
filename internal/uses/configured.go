package uses

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// Of lists what a root module has installed or locked. With a search, it adds what
// the configuration asks for and has neither. The uses name no unit.
func Of(root string, search *tfconfig.Search, dataDirs ...string) (found []Use, _ error) {
	var dialect tfconfig.Dialect
	if search != nil {
		dialect = search.Dialect
	}
	packages, failure := installed(root, dialect, dataDirs)
	for _, pkg := range packages {
		found = append(found, Use{Package: pkg})
	}
	if search == nil {
		return found, failure
	}
	search.DataDir = cmp.Or(dataDirs...)
	needs, err := tfconfig.Requirements(root, *search)
	add := func(use Use) {
		settled := func(pkg Package) bool {
			return pkg.Address() == use.Address() && (use.Version == "" || use.Version == pkg.Version)
		}
		if !slices.ContainsFunc(packages, settled) && !slices.Contains(found, use) {
			found = append(found, use)
		}
	}
	for provider, constraints := range needs.Providers {
		if !provider.IsBuiltIn() {
			add(wanted(Package{Provider: provider.String()}, constraints.String()))
		}
	}
	for _, call := range needs.RemoteCalls {
		if pkg, remote := Module(withHost(call.Source, dialect), ""); remote && call.Installed == nil {
			add(wanted(pkg, call.Version))
		}
	}
	return found, errors.Join(failure, err)
}

// wanted is a package with its constraint, which is its version if it allows only one.
func wanted(pkg Package, constraint string) Use {
	exact := strings.TrimLeft(constraint, "= v")
	if exact != "" && strings.Count(exact, ".") >= 2 && !strings.ContainsAny(exact, "<>~!, ") {
		pkg.Version, constraint = exact, ""
	}
	return Use{Package: pkg, Constraint: constraint}
}

// withHost spells a registry's module as the client's manifest does.
func withHost(source string, dialect tfconfig.Dialect) string {
	module, err := hostname.Module(source)
	if err != nil {
		return registry.NormalSource(source)
	}
	if address, _, _ := strings.Cut(source, "//"); dialect.OpenTofu && strings.Count(address, "/") == 2 {
		module.Package.Host = registry.OpenTofuHost
	}
	return module.Package.String()
}
