package modules

import (
	"context"
	"slices"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/registry"
)

// versionsFor lists what a call may choose from. That has a withdrawn version only if the call pins it.
func (in *Installer) versionsFor(ctx context.Context, unit Unit, module tfaddr.ModulePackage, wanted constraint, refresh bool) (modules.Versions, error) {
	known, err := unit.Registries.Modules.Versions(ctx, module, refresh)
	known.Listed = in.relisted(module, known.Listed, []string{wanted.pinnedVersion()})
	known.Cached = slices.DeleteFunc(slices.Clone(known.Cached), func(version *goversion.Version) bool {
		_, withdrawn := known.Listed.Withdrawn(version)
		return withdrawn
	})
	return known, err
}

// Relisted adds to a list the withdrawn versions that the unit has locked.
func (s ClientSource) Relisted(module tfaddr.ModulePackage, list registry.ModuleList) registry.ModuleList {
	return s.installer.relisted(module, list, s.unit.lockedVersions(module))
}

func (in *Installer) relisted(module tfaddr.ModulePackage, list registry.ModuleList, wanted []string) registry.ModuleList {
	return list.Relist(func(version *goversion.Version) bool {
		if !slices.Contains(wanted, version.String()) {
			return false
		}
		reason, _ := list.Withdrawn(version)
		in.Log.Warn("installing a version that its publisher has withdrawn", zap.Stringer("module", module), zap.Stringer("version", version), zap.String("reason", reason))
		return true
	})
}
