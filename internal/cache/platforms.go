package cache

import (
	"context"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/registry"
)

// CachedPlatforms lists those for which a version can be installed with no source.
func (v *View) CachedPlatforms(ctx context.Context, provider tfaddr.Provider, version versions.Version) (platforms []registry.Platform) {
	v = v.at(ctx, provider.Hostname, registry.ProvidersService)
	folder := func(via string) string { return joinKey(providerFolder(via, provider), version.String()) }
	own, foreign := v.standInPackages(ctx, folder)
	for _, pkg := range slices.Concat(v.cached(ctx, folder, bucketAlso), own, foreign) {
		if !slices.Contains(platforms, pkg.Platform) {
			platforms = append(platforms, pkg.Platform)
		}
	}
	return platforms
}
