package uses

import (
	"cmp"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-getter"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// Installed lists what is in a root module's lock files, and the remote modules in
// its data folders, sorted. With an error, it returns what could be read.
func Installed(root string, dataDirs ...string) ([]Package, error) {
	return installed(root, tfconfig.Dialect{}, dataDirs)
}

func installed(root string, dialect tfconfig.Dialect, dataDirs []string) (packages []Package, _ error) {
	lock, _, failure := lockfile.Read(root)
	for provider, entry := range lock {
		packages = append(packages, Package{Provider: provider.String(), Version: entry.Version.String()})
		dialect.OpenTofu = dialect.OpenTofu || provider.Hostname == registry.OpenTofuHost
	}
	addModule := func(source, version string) {
		if pkg, remote := Module(source, version); remote {
			packages = append(packages, pkg)
		}
	}
	for _, dir := range dataDirs {
		records, err := datadir.Dir(dir).ReadManifest()
		failure = errors.Join(failure, err)
		for _, record := range records {
			addModule(record.Source, record.Version)
		}
	}
	// The module lock file leaves out a public registry's host. An installed copy tells which it is.
	locked, _, err := modulelock.Read(root)
	for _, entry := range locked {
		isCopy := func(pkg Package) bool {
			return pkg.Version == entry.Version && strings.HasSuffix(pkg.Module, "/"+entry.Source)
		}
		if !slices.ContainsFunc(packages, isCopy) {
			addModule(withHost(entry.Source, dialect), entry.Version)
		}
	}
	slices.SortFunc(packages, ComparePackages)
	return slices.Compact(packages), errors.Join(failure, err)
}

// Module names the module at a source, unless that is on this machine. It drops the
// sub-folder, and the login and the query, where secrets are. version is that of a registry's module.
func Module(source, version string) (_ Package, remote bool) {
	address, query, _ := strings.Cut(source, "?")
	_, unforced, _ := strings.Cut(address, "::")
	place := cmp.Or(unforced, address)
	if place == "" || (tfconfig.Call{Source: place}).Local() || onThisMachine(place) {
		return Package{}, false
	}
	values, _ := url.ParseQuery(query) // it keeps the pairs that it can read
	if parsed, err := url.Parse(place); err == nil && parsed.Host != "" {
		parsed.User = nil
		address = strings.TrimSuffix(address, place) + parsed.String()
	} else { // the "?" may be in a password, so the login goes first
		address, _, _ = strings.Cut(redact.Address(source), "?")
	}
	address, _ = getter.SourceDirSubdir(address)
	return Package{Module: address, Version: cmp.Or(version, values.Get("ref"), values.Get("rev"), values.Get("tag"), values.Get("digest"))}, true
}

// Repository is a git remote's URL as it is reported, or is empty for one on this machine.
func Repository(remote string) string {
	if onThisMachine(remote) || !strings.Contains(remote, ":") {
		return ""
	}
	address, _, _ := strings.Cut(redact.Address(remote), "?")
	// What is left of a login is an SSH account, which may be a person's name.
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		scheme, rest = "ssh", strings.Replace(address, ":", "/", 1)
	}
	host, path, _ := strings.Cut(rest, "/")
	return scheme + "://" + host[strings.LastIndex(host, "@")+1:] + "/" + strings.Trim(path, "/")
}

func onThisMachine(address string) bool {
	return strings.HasPrefix(address, "file:") || strings.HasPrefix(address, "/") || filepath.IsAbs(address)
}
