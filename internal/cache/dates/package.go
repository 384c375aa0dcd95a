package dates

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/registry"
)

// Package is a provider, or else a registry's module, as one source lists it.
type Package struct {
	Provider tfaddr.Provider
	Module   tfaddr.ModulePackage
	// Via names that source. See [layout.ViaOrigin].
	Via string
	// Reply is its answer to the registry protocol's request for versions.
	Reply []byte
}

// Source is what a version list came from, such as a view of the cache.
type Source interface {
	Via(ctx context.Context, host svchost.Hostname, service string) string
}

// OfProvider describes a provider by its source's list.
func OfProvider(ctx context.Context, from Source, provider tfaddr.Provider, list registry.VersionList) Package {
	return Package{Provider: provider, Via: from.Via(ctx, provider.Hostname, registry.ProvidersService), Reply: list.Reply()}
}

// OfModule describes a module by its source's list.
func OfModule(ctx context.Context, from Source, module tfaddr.ModulePackage, list registry.ModuleList) Package {
	return Package{Module: module, Via: from.Via(ctx, module.Host, registry.ModulesService), Reply: list.Reply()}
}

// IsModule tells the two kinds apart.
func (p Package) IsModule() bool { return p.Provider.IsZero() }

func (p Package) String() string {
	if p.IsModule() {
		return p.Module.String()
	}
	return p.Provider.String()
}

// Host is that of the package's registry.
func (p Package) Host() svchost.Hostname {
	if p.IsModule() {
		return p.Module.Host
	}
	return p.Provider.Hostname
}

func (p Package) folder() string {
	if p.IsModule() {
		return layout.ModuleFolder(p.Via, p.Module)
	}
	return layout.ProviderFolder(p.Via, p.Provider)
}

// query names the package to a tfcache server.
func (p Package) query() url.Values {
	if p.IsModule() {
		return url.Values{"module": {p.String()}}
	}
	return url.Values{"provider": {p.String()}}
}

// listedDates returns those in the version list itself, where a tfcache server
// puts the dates of what is published on it.
func (p Package) listedDates() Dates {
	type list struct {
		Versions []struct{ Version, Published string }
	}
	var reply struct {
		list
		Modules []list
	}
	_ = json.Unmarshal(p.Reply, &reply) // another registry's field of that name may be anything
	found := Dates{Published: map[string]time.Time{}}
	for _, l := range append(reply.Modules, reply.list) {
		for _, entry := range l.Versions {
			found.addPublished(entry.Version, entry.Published)
		}
	}
	return found
}

// addPublished skips what it cannot read, since no registry promises these fields.
func (d Dates) addPublished(versionText, dateText string) {
	version, badVersion := goversion.NewVersion(versionText)
	date, badDate := time.Parse(time.RFC3339, dateText)
	if badVersion == nil && badDate == nil && !date.IsZero() {
		d.Published[version.String()] = date.UTC()
	}
}

// laterThanAll returns a test for the versions above all of some. With none, it is always false.
func laterThanAll(texts []string) func(version string) bool {
	var all []*goversion.Version
	for _, text := range texts {
		if version, err := goversion.NewVersion(text); err == nil {
			all = append(all, version)
		}
	}
	if len(all) == 0 {
		return func(string) bool { return false }
	}
	last := slices.MaxFunc(all, (*goversion.Version).Compare)
	return func(text string) bool {
		version, err := goversion.NewVersion(text)
		return err == nil && version.GreaterThan(last)
	}
}
