// Package uses says which unit uses which version of a provider or a module. It has
// what a runner reports to a server, what "tfcache uses" asks, and the answer.
package uses

import (
	"cmp"
	"time"
)

// Package is one version of a provider or of a module. One of the two addresses is set.
type Package struct {
	// Provider is "host/namespace/type".
	Provider string `json:"provider,omitempty"`
	// Module is a registry's address, or a source with no login, query or sub-folder.
	Module string `json:"module,omitempty"`
	// Version is the ref of a module from git. It is empty if nothing names one.
	Version string `json:"version,omitempty"`
}

// Address is the provider's or the module's.
func (p Package) Address() string { return cmp.Or(p.Provider, p.Module) }

// ComparePackages orders modules after providers, and then by address and version.
func ComparePackages(a, b Package) int {
	return cmp.Or(cmp.Compare(a.Module, b.Module), cmp.Compare(a.Provider, b.Provider), cmp.Compare(a.Version, b.Version))
}

// Use is one line of an answer.
type Use struct {
	Caller     string `json:"caller,omitempty"`
	Repository string `json:"repository,omitempty"`
	Unit       string `json:"unit,omitempty"`
	Package
	// Constraint is set, and Version is not, where a unit has yet to choose a version.
	Constraint string    `json:"constraint,omitempty"`
	LastSeen   time.Time `json:"last_seen,omitzero"`
	// Download marks what a plain client fetched. It names no repository or unit.
	Download bool `json:"download,omitempty"`
	// Superseded says that the caller has since reported the unit without this package.
	// Another branch may still have it.
	Superseded bool `json:"superseded,omitempty"`
	// StoppedBy is the refusal that the proposed rules would give.
	StoppedBy string `json:"stopped_by,omitempty"`
}

// Answer lists uses.
type Answer struct {
	Uses []Use `json:"uses"`
	// Warning says why the list may not be whole.
	Warning string `json:"warning,omitempty"`
}
