package protocol

import (
	"context"
	"net/http"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/registry"
)

// ModuleRules say which versions of registries' modules are offered.
type ModuleRules interface {
	// CheckModule returns why a version is not offered, or nil. With no version, it
	// says whether any could be.
	CheckModule(tfaddr.ModulePackage, *goversion.Version) error
	// ScreenModule finds the versions that a range may choose.
	ScreenModule(context.Context, *cache.View, tfaddr.ModulePackage, registry.ModuleList) (screen.Result[*goversion.Version], error)
}

// CallerWaits reports whether the request is from tfcache, which passes over new
// versions by itself. Its lists must have them, for the sake of pins and lock files.
func CallerWaits(r *http.Request) bool { return r.Header.Get(route.WaitingHeader) == route.CallerWaits }

// VersionsForRanges is [Provider.Versions] without those that are too new.
func (p Provider) VersionsForRanges(ctx context.Context, freshness cache.Freshness) (registry.VersionList, error) {
	if p.Screen == nil {
		return p.Versions(ctx, freshness)
	}
	all, err := p.unscreened(ctx, freshness)
	if err != nil {
		return all, err
	}
	screened, err := p.Screen(ctx, all)
	if err != nil {
		return registry.VersionList{}, err
	}
	return all.Only(func(version versions.Version, _ registry.Platform) bool { return screened.Reason(version) == nil }), screened.NoneLeft()
}

// screenModules leaves out of a module's list what the caller is not to choose.
func (h *Handlers) screenModules(r *http.Request, module moduleRequest, all registry.ModuleList) ([]byte, error) {
	if h.ModuleRules == nil {
		return all.Reply(), nil
	}
	reason := func(version *goversion.Version) error { return h.ModuleRules.CheckModule(module.address, version) }
	if !CallerWaits(r) {
		screened, err := h.ModuleRules.ScreenModule(r.Context(), module.view, module.address, all)
		if err != nil {
			return nil, err
		}
		reason = screened.Reason
	}
	left := all.Only(func(version *goversion.Version) bool { return reason(version) == nil })
	if listed := all.Versions(); len(listed) > 0 && len(left.Versions()) == 0 {
		return nil, reason(slices.MaxFunc(listed, (*goversion.Version).Compare))
	}
	return left.Reply(), nil
}
