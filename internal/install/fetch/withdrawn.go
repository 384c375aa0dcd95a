package fetch

import (
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// Relisted adds to a list the withdrawn versions that the unit has pinned, or with
// keepsLock locked. constraints is called only if the list has a withdrawn version.
func (f *Fetcher) Relisted(provider tfaddr.Provider, list registry.VersionList, constraints func() lockfile.Constraints, keepsLock bool) registry.VersionList {
	return list.Relist(func(version versions.Version) bool {
		wanted := slices.Contains(constraints().Named(), version) || keepsLock && slices.Contains(f.lockedVersions(provider), version.String())
		if wanted {
			f.warnIfWithdrawn(provider, list, version)
		}
		return wanted
	})
}

func (f *Fetcher) warnIfWithdrawn(provider tfaddr.Provider, list registry.VersionList, version versions.Version) {
	if reason, withdrawn := list.Withdrawn(version); withdrawn {
		f.Log.Warn("installing a version that its publisher has withdrawn", zap.Stringer("provider", provider), zap.Stringer("version", version), zap.String("reason", reason))
	}
}
