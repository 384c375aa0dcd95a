package cache

import (
	"context"
	"errors"
	"maps"
	"slices"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// at returns the view for one of a host's services. Its via is the place that
// this service is fetched from, which a host block may have redirected.
func (v *View) at(ctx context.Context, host svchost.Hostname, service string) *View {
	via := v.source.ViaFor(host, service)
	if via == ViaOrigin {
		if services, fixed := v.source.Fixed(host); fixed {
			via = v.cache.serverVia(ctx, services.URLs[service])
		}
	}
	return &View{cache: v.cache, source: v.source, via: via}
}

// Via names the place that the view fetches one of a host's services from.
func (v *View) Via(ctx context.Context, host svchost.Hostname, service string) string {
	return v.at(ctx, host, service).via
}

// routed calls do with the view for a host's service. Only a tfcache server's
// answer shows whether the server redirects the host, so do may run twice.
func routed[T any](ctx context.Context, v *View, host svchost.Hostname, service string, do func(*View) (T, error)) (T, error) {
	result, err := do(v.at(ctx, host, service))
	if redirect, ok := errors.AsType[*registry.RedirectError](err); ok {
		v.cache.setServerVia(ctx, redirect.Route, redirect.Via)
		return do(v.at(ctx, host, service))
	}
	return result, err
}

// serverRecord says where a tfcache server last fetched one service from.
type serverRecord struct {
	Via string `json:"via"`
}

func (c *Cache) serverVia(ctx context.Context, route string) string {
	if via, ok := c.serverVias.get(route); ok {
		return via
	}
	// Online, the server itself says so, and a cached package need not wait for the bucket.
	record, ok := loadRecord(ctx, c, serverKey(route), reach(c.offline), func(r serverRecord) bool {
		return r.Via == ViaOrigin || registry.IsRedirect(r.Via)
	})
	if !ok {
		record.Via = ViaOrigin
	}
	c.serverVias.claim(route, record.Via, func(string) bool { return true })
	return record.Via
}

func (c *Cache) setServerVia(ctx context.Context, route, via string) {
	c.serverVias.put(route, via)
	c.unsaved(putRecord(ctx, c, serverKey(route), serverRecord{via}))
	c.upload([]string{serverKey(route)}, nil)
}

// standIns lists the archives, below one folder of each via, that the view may
// use only when its source gives no answer.
//
// own are those that probably came from the view's redirect: imports that say so,
// and what earlier releases stored as the origin's without saying where it came from.
// foreign were imported from another redirect. They are a last resort offline,
// because the inside of an air gap seldom has the host blocks of the outside.
func (v *View) standIns(ctx context.Context, folder func(via string) string) (own, foreign []slot) {
	c, redirected := v.cache, registry.IsRedirect(v.via)
	var found []*holding
	if redirected {
		found = c.survey(ctx, folder(ViaOrigin), bucketAlso)
	}
	if redirected || c.offline {
		found = append(found, c.survey(ctx, folder(ViaRedirectedImport), bucketAlso)...)
	}
	for _, h := range slices.DeleteFunc(found, func(h *holding) bool { return !c.installable(h) }) {
		if v.standsIn(ctx, h.slot, bucketAlso) {
			own = append(own, h.slot)
		} else if h.via == ViaRedirectedImport && c.offline {
			foreign = append(foreign, h.slot)
		}
	}
	return own, foreign
}

// standsIn reports whether an archive is one of the view's own stand-ins.
func (v *View) standsIn(ctx context.Context, s slot, far reach) bool {
	record, ok := loadRecord(ctx, v.cache, s.key(evidenceSuffix), far, func(r EvidenceRecord) bool { return r.Digest == s.digest })
	return ok && (record.Via == v.via || record.Via == "" && s.via == ViaOrigin)
}

// standInPackages lists the packages of the view's stand-ins for a provider.
func (v *View) standInPackages(ctx context.Context, folder func(via string) string) (own, foreign []registry.Package) {
	ownSlots, foreignSlots := v.standIns(ctx, folder)
	packages := func(slots []slot) (packages []registry.Package) {
		for _, s := range slots {
			packages = append(packages, s.pkg)
		}
		return packages
	}
	return packages(ownSlots), packages(foreignSlots)
}

// bestStandIn returns the stand-in that suits a choice best, or nil.
func (v *View) bestStandIn(ctx context.Context, pkg registry.Package, choice Choice) *candidate {
	own, foreign := v.standIns(ctx, func(via string) string { return packageFolder(via, pkg) })
	if len(own) == 0 && len(foreign) > 0 {
		own = foreign
		v.cache.warnOfForeignImport(pkg.String())
	}
	if len(own) == 0 {
		return nil
	}
	for _, via := range []string{ViaRedirectedImport, ViaOrigin} {
		for _, k := range v.cache.candidates(ctx, via, pkg, choice, bucketAlso) {
			if slices.Contains(own, k.slot) {
				return k
			}
		}
	}
	return nil
}

func (c *Cache) warnOfForeignImport(name string) {
	c.warn(name, "using an import that came through a host block which your CLI config lacks, since nothing else is cached", zap.String("package", name))
}

// moduleStandIns is [View.standIns] for a registry's module. A redirect's own
// imports are not among them, since they are stored as if it had served them.
func (v *View) moduleStandIns(ctx context.Context, module tfaddr.ModulePackage) (own, foreign []Module) {
	c := v.cache
	records := func(folder string, willDo func(Module) bool) (found []Module) {
		keys := map[string]bool{}
		add := func(info storage.Info) { keys[info.Key] = true }
		_ = listAll(ctx, c.disk, folder, add)
		if c.bucket != nil {
			_ = c.bucket.list(ctx, folder, add)
		}
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			if m, ok := c.loadModule(ctx, key, bucketAlso, willDo); ok {
				found = append(found, m)
			}
		}
		return found
	}
	if registry.IsRedirect(v.via) {
		own = records(moduleFolder(ViaOrigin, module), func(m Module) bool { return m.Via == "" || m.Checked.IsZero() })
	}
	if c.offline {
		foreign = records(moduleFolderIn(moduleRedirectedFolder, module), func(m Module) bool { return m.Checked.IsZero() })
	}
	return own, foreign
}

// withModuleStandIns adds the stand-ins' versions to those that are cached.
func (v *View) withModuleStandIns(ctx context.Context, module tfaddr.ModulePackage, cached []*goversion.Version) []*goversion.Version {
	own, foreign := v.moduleStandIns(ctx, module)
	if len(cached)+len(own) == 0 {
		own = foreign
	}
	for _, m := range own {
		cached = append(cached, goversion.Must(goversion.NewVersion(m.Version))) // its key was made from it
	}
	return cached
}

// moduleStandIn returns a record whose archive is on the disk, if failure is one
// that a stand-in may make up for.
func (v *View) moduleStandIn(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version, failure error) (Module, bool) {
	if failure == nil || isRefusal(failure) || !excusable(ctx, failure) {
		return Module{}, false
	}
	own, foreign := v.moduleStandIns(ctx, module)
	for i, m := range append(own, foreign...) {
		if m.Version == version.String() && v.cache.holdsModule(ctx, m) {
			if i >= len(own) {
				v.cache.warnOfForeignImport(m.String())
			}
			return m, true
		}
	}
	return Module{}, false
}
