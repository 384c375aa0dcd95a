package cache

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/registry"
)

// Name is what a user calls a provider or a module: ADDRESS[@VERSION]. It keeps
// every reading of the address, since "a/b/c" may be either, and an address with
// no host is on both public registries.
type Name struct {
	providers []tfaddr.Provider
	modules   []tfaddr.ModulePackage
	source    *registry.Location
	// version is empty for all. For a git address it is a ref, or the start of a commit.
	version string
	shown   string
}

// String leaves out any credentials in the address.
func (n Name) String() string { return n.shown }

// ParseName reads ADDRESS[@VERSION].
func ParseName(text string) (Name, error) {
	address := strings.TrimSpace(text)
	n, hasVersion := Name{shown: address}, false
	// The @ of "git@host:path" and of "https://user@host/path" is the address's own.
	if at := strings.LastIndex(address, "@"); at >= 0 && !strings.ContainsAny(address[at:], "/:") {
		address, n.version, hasVersion = address[:at], address[at+1:], true
	}
	for _, host := range []svchost.Hostname{registry.OpenTofuHost, registry.TerraformHost} {
		if provider, err := registry.ParseProvider(address, host); err == nil {
			n.providers = append(n.providers, provider)
		}
		for _, spelling := range []string{host.String() + "/" + address, address} {
			if module, err := hostname.Module(spelling); err == nil {
				n.modules = append(n.modules, module.Package)
			}
		}
	}
	location, err := registry.NewClient(registry.Options{}).Location(address)
	switch _, badVersion := goversion.NewVersion(n.version); {
	case hasVersion && n.version == "":
		return Name{}, errors.New("an address ends in @; add a version, or leave the @ out to mean every version")
	case err == nil && location.Fetchable():
		n.source, n.shown = &location, strings.TrimSuffix(location.String()+"@"+n.version, "@")
	case len(n.providers)+len(n.modules) == 0:
		return Name{}, fmt.Errorf(`%q is not the address of a provider or of a cached kind of module; write it as "tfcache ls" does`, withoutSecrets(address))
	case hasVersion && badVersion != nil:
		return Name{}, fmt.Errorf("%q is not a version; name one exactly, like %s@1.2.3", n.version, address)
	}
	return n, nil
}

// withoutSecrets keeps of a URL only what comes before its login or query.
func withoutSecrets(address string) string {
	if scheme, _, isURL := strings.Cut(address, "://"); isURL {
		return scheme + "://…"
	}
	return address
}

// hasVersion compares in the modules' looser way, so that "v1.2.3" names 1.2.3.
func (n Name) hasVersion(text string) bool {
	if n.version == "" {
		return true
	}
	version, err := goversion.NewVersion(n.version)
	return err == nil && version.String() == text
}

func (n Name) matchesPackage(pkg registry.Package) bool {
	return slices.Contains(n.providers, pkg.Provider) && n.hasVersion(pkg.Version.String())
}

func (n Name) matchesModule(m Module) bool {
	if m.Version != "" {
		module, err := hostname.Module(m.Address)
		return err == nil && slices.Contains(n.modules, module.Package) && n.hasVersion(m.Version)
	}
	if n.source == nil {
		return false
	}
	// A record's address has no query but a git ref. An address with none means every ref.
	wanted, wantedQuery, _ := strings.Cut(n.source.String(), "?")
	address, query, _ := strings.Cut(m.Address, "?")
	if address != wanted || wantedQuery != "" && query != wantedQuery {
		return false
	}
	const shortestCommit = 7
	return n.version == "" || query == "ref="+url.QueryEscape(n.version) ||
		len(n.version) >= shortestCommit && strings.HasPrefix(m.Revision, n.version)
}

// ownsList reports whether key is a version list of the named provider or module, by any via.
func (n Name) ownsList(key string) bool {
	parts := strings.Split(key, "/")
	if len(parts) < 3 {
		return false
	}
	return slices.ContainsFunc(n.providers, func(provider tfaddr.Provider) bool { return key == versionsKey(parts[2], provider) }) ||
		slices.ContainsFunc(n.modules, func(module tfaddr.ModulePackage) bool {
			return key == moduleFolder(parts[len(parts)-2], module)+"/"+listName
		})
}
