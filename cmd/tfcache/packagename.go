package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/registry"
)

// packageName is a provider's package, a module or a client, in JSON output.
type packageName struct {
	Provider string `json:"provider,omitempty"`
	Module   string `json:"module,omitempty"`
	Client   string `json:"client,omitempty"`
	Version  string `json:"version,omitempty"`
	Platform string `json:"platform,omitempty"`
}

func nameOf(pkg registry.Package) packageName {
	if pkg.Provider.IsZero() {
		return packageName{}
	}
	return packageName{Provider: pkg.Provider.String(), Version: pkg.Version.String(), Platform: pkg.Platform.String()}
}

// nameOfModule gives a git module's commit as its version.
func nameOfModule(module modules.Module) packageName {
	if module.FromGit() {
		return packageName{Module: module.Address, Version: module.Revision}
	}
	return packageName{Module: module.Address, Version: module.Version}
}

// cells are a name's three columns in a table.
func (n packageName) cells() []string {
	if n.Client != "" {
		return []string{n.Client + " (client)", n.Version, n.Platform}
	}
	if n.Module == "" {
		return []string{n.Provider, n.Version, n.Platform}
	}
	if !strings.Contains(n.Version, ".") {
		n.Version = fmt.Sprintf("%.12s", n.Version)
	}
	return []string{n.Module, cmp.Or(n.Version, "-"), "module"}
}

// amountOf counts packages, and modules if there are any.
func amountOf(packages, modules int) string {
	if modules == 0 {
		return quantity.Count(packages, "package")
	}
	return quantity.Count(packages, "package") + " and " + quantity.Count(modules, "module")
}
