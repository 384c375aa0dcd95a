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
	for _, via := range v.vias() {
		for _, held := range v.cache.survey(ctx, joinKey(providerFolder(via, provider), version.String()), bucketAlso) {
			if v.cache.installable(held) && !slices.Contains(platforms, held.pkg.Platform) {
				platforms = append(platforms, held.pkg.Platform)
			}
		}
	}
	return platforms
}
