package serverapi

import (
	"context"
	"time"

	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/registry"
)

// PackageName is how the API names a provider's package.
type PackageName struct {
	Provider string            `json:"provider"`
	Version  string            `json:"version"`
	Platform registry.Platform `json:"platform"`
}

// PackageList is what a server has cached, as far as the caller may see it.
type PackageList struct {
	Packages []ListedPackage `json:"packages"`
	Modules  []ListedModule  `json:"modules"`
	Clients  []ListedClient  `json:"clients,omitempty"`
	// Warning is set if the bucket could not be listed, so that only the disk was.
	Warning string `json:"warning,omitempty"`
}

// ListedPackage is one archive of a provider.
type ListedPackage struct {
	PackageName
	Digest  registry.Digest `json:"sha256"`
	Size    int64           `json:"size"`
	Via     string          `json:"via"`
	LastUse time.Time       `json:"last_use,omitzero"`
}

// ListedModule is one version of a registry's module.
type ListedModule struct {
	Module  string          `json:"module"`
	Version string          `json:"version"`
	Digest  registry.Digest `json:"sha256"`
	Size    int64           `json:"size"`
	LastUse time.Time       `json:"last_use,omitzero"`
}

// ListedClient is one archive of OpenTofu or Terraform.
type ListedClient struct {
	Client   string            `json:"client"`
	Version  string            `json:"version"`
	Platform registry.Platform `json:"platform"`
	Digest   registry.Digest   `json:"sha256"`
	Size     int64             `json:"size"`
	LastUse  time.Time         `json:"last_use,omitzero"`
}

// Packages lists what the server has cached.
func (c Client) Packages(ctx context.Context) (PackageList, error) {
	return Read[PackageList](ctx, c, route.Packages)
}
