// Package clientrelease knows how the makers of OpenTofu and Terraform publish
// them: the names of a release's files, where those are, and how they are signed.
// It stores nothing.
package clientrelease

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/registry"
)

// Product is one of the two clients. Its value is its name in keys and in JSON.
type Product string

// The products.
const (
	OpenTofu  Product = "opentofu"
	Terraform Product = "terraform"
)

// ParseProduct reads a product's name, or that of its command.
func ParseProduct(name string) (Product, bool) {
	for _, product := range []Product{OpenTofu, Terraform} {
		if strings.EqualFold(name, string(product)) || strings.EqualFold(name, product.Command()) {
			return product, true
		}
	}
	return "", false
}

// Title is the product's name in a sentence.
func (p Product) Title() string {
	if p == OpenTofu {
		return "OpenTofu"
	}
	return "Terraform"
}

// Command is the name of the product's program.
func (p Product) Command() string {
	if p == OpenTofu {
		return "tofu"
	}
	return "terraform"
}

// Registry is the public registry of the product's maker.
func (p Product) Registry() svchost.Hostname {
	if p == OpenTofu {
		return registry.OpenTofuHost
	}
	return registry.TerraformHost
}

// Release is one version of a product, for every platform.
type Release struct {
	Product Product
	Version versions.Version
}

func (r Release) String() string { return r.Product.Title() + " " + r.Version.String() }

// prefix begins the name of each of the release's files.
func (r Release) prefix() string { return fmt.Sprintf("%s_%s_", r.Product.Command(), r.Version) }

// SumsName names the file with the checksums of the release's archives.
func (r Release) SumsName() string { return r.prefix() + "SHA256SUMS" }

// SignatureName names the file with the maker's OpenPGP signature of the checksums.
func (r Release) SignatureName() string {
	if r.Product == OpenTofu {
		return r.SumsName() + ".gpgsig"
	}
	return r.SumsName() + ".sig"
}

// Format is the suffix of an archive.
type Format string

// The formats. tfcache and tenv install a Zip. Only OpenTofu has a Tarball, which tofudl takes.
const (
	Zip     Format = ".zip"
	Tarball Format = ".tar.gz"
)

// Archive is a release, packed for one platform.
type Archive struct {
	Release
	Platform registry.Platform
	Format   Format
}

// Zip is the archive that is installed on a platform.
func (r Release) Zip(platform registry.Platform) Archive { return Archive{r, platform, Zip} }

// Name is the archive's file name.
func (a Archive) Name() string { return a.prefix() + a.Platform.String() + string(a.Format) }

func (a Archive) String() string { return fmt.Sprintf("%s (%s)", a.Release, a.Platform) }

// Program is the client's file in the archive.
func (a Archive) Program() string {
	if a.Platform.OS == "windows" {
		return a.Product.Command() + ".exe"
	}
	return a.Product.Command()
}

// ParseArchive undoes [Archive.Name].
func ParseArchive(name string) (a Archive, ok bool) {
	a.Format = Tarball
	if strings.HasSuffix(name, string(Zip)) {
		a.Format = Zip
	}
	parts := strings.SplitN(strings.TrimSuffix(name, string(a.Format)), "_", 3)
	if len(parts) != 3 {
		return Archive{}, false
	}
	var versionErr, platformErr error
	a.Product, ok = ParseProduct(parts[0])
	a.Version, versionErr = registry.ParseVersion(parts[1])
	a.Platform, platformErr = registry.ParsePlatform(parts[2])
	if !ok || cmp.Or(versionErr, platformErr) != nil || a.Name() != name {
		return Archive{}, false
	}
	return a, true
}

// Compare orders archives by product, version, platform and format.
func Compare(a, b Archive) int {
	byVersion := 0
	if a.Version.LessThan(b.Version) {
		byVersion = -1
	} else if a.Version.GreaterThan(b.Version) {
		byVersion = 1
	}
	return cmp.Or(cmp.Compare(a.Product, b.Product), byVersion, cmp.Compare(a.Name(), b.Name()))
}

// MarshalText gives the archive's name.
func (a Archive) MarshalText() ([]byte, error) { return []byte(a.Name()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Archive) UnmarshalText(name []byte) error {
	parsed, ok := ParseArchive(string(name))
	if !ok {
		return fmt.Errorf("%.80q is not the name of a client's archive", name)
	}
	*a = parsed
	return nil
}
