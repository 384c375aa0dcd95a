package published

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// Kind says whether a package is a provider or a module.
type Kind string

// The kinds of packages.
const (
	Provider Kind = "provider"
	Module   Kind = "module"
)

// Plural is how paths and keys spell the kind.
func (k Kind) Plural() string { return string(k) + "s" }

func (k Kind) archiveKind() layout.Kind {
	if k == Provider {
		return layout.Zip
	}
	return layout.Tarball
}

// Name is a package's address without a host, since a server has whichever host
// name it is asked by. It is in lower case, as registries ignore case.
type Name struct {
	Kind Kind `json:"kind"`
	// Address is "namespace/type" or "namespace/name/system".
	Address string `json:"address"`
}

// anyHost stands in where the clients' parsers need a host.
const anyHost svchost.Hostname = "registry.example.com"

// namePart is narrower than what clients take for a provider, so that no two names look alike.
var namePart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`) })

// ParseName reads an address that has no host.
func ParseName(kind Kind, address string) (Name, error) {
	var clientErr error
	form, count := "NAMESPACE/TYPE, like corp/db", 2
	if kind == Provider {
		_, clientErr = registry.ParseProvider(anyHost.String()+"/"+address, "")
	} else {
		form, count = "NAMESPACE/NAME/SYSTEM, like corp/network/aws", 3
		_, clientErr = hostname.Module(anyHost.String() + "/" + strings.ToLower(address))
	}
	parts := strings.Split(address, "/")
	valid := len(parts) == count && (kind == Provider || kind == Module)
	for _, part := range parts {
		valid = valid && namePart().MatchString(part)
	}
	if !valid {
		return Name{}, remedy.Add(fmt.Errorf("%q is not the name of a %s to publish", address, kind),
			"write it as "+form+", with no host, and at most 64 letters, digits and dashes in each part")
	}
	if clientErr != nil {
		return Name{}, fmt.Errorf("no client would take %q as the name of a %s: %w", address, kind, innermost(clientErr))
	}
	return Name{kind, strings.ToLower(address)}, nil
}

// innermost drops the wrapping that would name [anyHost].
func innermost(err error) error {
	if wrapper, ok := err.(interface{ Unwrap() error }); ok && wrapper.Unwrap() != nil {
		return innermost(wrapper.Unwrap())
	}
	return err
}

// nameOf undoes [Name.parts].
func nameOf(parts []string) (Name, bool) {
	address := strings.Join(parts[1:], "/")
	name, err := ParseName(Kind(strings.TrimSuffix(parts[0], "s")), address)
	return name, err == nil && name.Kind.Plural() == parts[0] && name.Address == address
}

// parts is the name as [layout] takes it.
func (n Name) parts() []string { return strings.Split(n.Path(), "/") }

// Path is the name as URLs have it, like "providers/corp/db".
func (n Name) Path() string { return n.Kind.Plural() + "/" + n.Address }

// Namespace is the part of the name for which rights are given.
func (n Name) Namespace() string {
	namespace, _, _ := strings.Cut(n.Address, "/")
	return namespace
}

// ProviderAt is a provider's address on a server that is asked by this host name.
func (n Name) ProviderAt(host svchost.Hostname) tfaddr.Provider {
	namespace, providerType, _ := strings.Cut(n.Address, "/")
	return tfaddr.Provider{Hostname: host, Namespace: namespace, Type: providerType}
}

// ModuleAt is a module's address on a server that is asked by this host name.
func (n Name) ModuleAt(host svchost.Hostname) tfaddr.ModulePackage {
	parts := strings.Split(n.Address, "/")
	return tfaddr.ModulePackage{Host: host, Namespace: parts[0], Name: parts[1], TargetSystem: parts[2]}
}

func (n Name) String() string { return string(n.Kind) + " " + n.Address }

func (n Name) compare(other Name) int {
	return cmp.Or(cmp.Compare(other.Kind, n.Kind), cmp.Compare(n.Address, other.Address))
}

// Version is the number of a published version, in its one spelling.
type Version string

const maxVersionLength = 64

// ParseVersion reads a semantic version. It drops a leading "v", as git tags have.
func ParseVersion(text string) (Version, error) {
	bare := strings.TrimPrefix(text, "v")
	version, err := registry.ParseVersion(bare)
	switch {
	case err != nil, version.String() != bare, version == versions.Unspecified, len(bare) > maxVersionLength,
		version.Prerelease != "" && strings.Contains("."+string(version.Prerelease)+".", ".."):
		return "", remedy.Add(fmt.Errorf("%q is not a version to publish", text), fmt.Sprintf("write it like 1.4.0 or 1.4.0-rc.1, in at most %d characters", maxVersionLength))
	case version.Metadata != "":
		return "", remedy.Add(fmt.Errorf("version %s has a + part, which no constraint can tell from another", text), "leave that part out")
	}
	return Version(bare), nil
}

// Semantic is the version as the clients' library has it.
func (v Version) Semantic() versions.Version {
	version, _ := registry.ParseVersion(string(v)) // it passed ParseVersion
	return version
}

func (v Version) valid() bool {
	parsed, err := ParseVersion(string(v))
	return err == nil && parsed == v
}
