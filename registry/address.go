package registry

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/hostname"
)

// The public registries. Each client reads an address with no host as its own.
const (
	OpenTofuHost  svchost.Hostname = "registry.opentofu.org"
	TerraformHost svchost.Hostname = "registry.terraform.io"
)

// ParseProvider reads "[host/]namespace/type". An address with no host is on
// defaultHost.
func ParseProvider(address string, defaultHost svchost.Hostname) (tfaddr.Provider, error) {
	full := address
	if strings.Count(address, "/") == 1 {
		full = defaultHost.ForDisplay() + "/" + address
	}
	provider, err := hostname.Provider(full)
	if err != nil {
		return tfaddr.Provider{}, fmt.Errorf("%q is not a provider address: %w", address, err)
	}
	if !provider.HasKnownNamespace() || provider.Namespace == tfaddr.LegacyProviderNamespace {
		return tfaddr.Provider{}, fmt.Errorf("%q is not a provider address: write it as namespace/type, like hashicorp/aws", address)
	}
	return provider, nil
}

// ParseVersion reads a provider version as the clients do, so "v1.0.0" is an
// error.
func ParseVersion(text string) (version versions.Version, err error) {
	// The library panics on a number that overflows 64 bits.
	defer func() {
		if recover() != nil {
			version, err = versions.Unspecified, fmt.Errorf("%q is not a version: a number in it is too large", text)
		}
	}()
	if version, err = versions.ParseVersion(text); err != nil {
		return versions.Unspecified, fmt.Errorf("%q is not a version: %w", text, err)
	}
	return version, nil
}

// Platform is the system and processor that a package is built for. Its text
// form is "linux_amd64".
type Platform struct {
	OS, Arch string
}

var platformPattern = regexp.MustCompile(`^([a-z0-9]{1,32})_([a-z0-9]{1,32})$`)

// ParsePlatform reads "os_arch".
func ParsePlatform(text string) (Platform, error) {
	parts := platformPattern.FindStringSubmatch(text)
	if parts == nil {
		return Platform{}, fmt.Errorf("%q is not a platform: write it as os_arch, like linux_amd64", text)
	}
	return Platform{OS: parts[1], Arch: parts[2]}, nil
}

// ThisPlatform is the platform that this program was built for.
func ThisPlatform() Platform { return Platform{OS: runtime.GOOS, Arch: runtime.GOARCH} }

func (p Platform) String() string { return p.OS + "_" + p.Arch }

// MarshalText implements [encoding.TextMarshaler].
func (p Platform) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Platform) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePlatform(string(text))
	return err
}

// Package names one version of a provider, built for one platform.
type Package struct {
	Provider tfaddr.Provider
	Version  versions.Version
	Platform Platform
}

// ArchiveName is the usual name of the package's archive, and the one that a
// filesystem mirror must use.
func (p Package) ArchiveName() string {
	return fmt.Sprintf("terraform-provider-%s_%s_%s.zip", p.Provider.Type, p.Version, p.Platform)
}

func (p Package) String() string {
	return fmt.Sprintf("%s %s (%s)", p.Provider, p.Version, p.Platform)
}
