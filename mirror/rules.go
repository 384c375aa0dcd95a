package mirror

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/dates"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/mirror/internal/tier"
	"github.com/tfcache/tfcache/registry"
)

func (given Policy) parseRules() (rules.Policy, error) {
	return rules.Settings{
		AllowProviders: given.AllowProviders, DenyProviders: given.DenyProviders, AllowModules: given.AllowModules, DenyModules: given.DenyModules,
		MinReleaseAge: given.MinReleaseAge, MinReleaseAgeExcept: given.MinReleaseAgeExcept,
	}.Parse(rules.ThisServer)
}

// rulesInForce are the server's own rules, and those of the servers above it.
func (p *policy) rulesInForce() rules.Policy {
	return slices.Concat(p.rules, p.upstream.Rules()).Restrict(rights.Rights{Restrictions: p.restrictions()}.MayRead)
}

func (s *server) newScreen(p *policy) *screen.Screen {
	sources := dates.Sources{Server: p.upstreamForDates, ServerOnly: true, Transport: s.options.Transport}
	return &screen.Screen{Rules: p.rulesInForce, Book: s.dates, Sources: sources, Now: s.now}
}

// upstreamForDates lets a tier count from the same days as the server above it.
func (p *policy) upstreamForDates(ctx context.Context) (serverapi.Client, error) {
	if p.upstream == nil || p.upstream.Kind() == tier.Mirror {
		return serverapi.Client{}, dates.ErrNoServer
	}
	api, usable := p.upstream.API(ctx)
	if !usable {
		return api, errors.New("the upstream cannot be asked")
	}
	return api, nil
}

// ruled is a provider under the server's rules. It fails if they leave no version.
func (p *policy) ruled(address tfaddr.Provider, view *cache.View) (protocol.Provider, error) {
	name, inForce := rules.Provider(address), p.rulesInForce()
	own, err := inForce.For(name)
	provider := protocol.Provider{Address: address, View: view, Rules: own.Limits()}
	provider.Check = func(version versions.Version) error { return own.Check(version.String()) }
	if inForce.Waits(name) {
		provider.Screen = func(ctx context.Context, list registry.VersionList) (screen.Result[versions.Version], error) {
			return screen.Apply(ctx, p.screen, dates.OfProvider(ctx, view, address, list), list.Versions(), screen.Asker{})
		}
	}
	return provider, err
}

// moduleRules are the server's [protocol.ModuleRules].
type moduleRules struct{ *screen.Screen }

func (m moduleRules) ScreenModule(ctx context.Context, view *cache.View, module tfaddr.ModulePackage, list registry.ModuleList) (screen.Result[*goversion.Version], error) {
	return screen.Apply(ctx, m.Screen, dates.OfModule(ctx, view, module, list), list.Versions(), screen.Asker{})
}

// tellRules answers with the rules that bind the caller's machine.
func (p *policy) tellRules(w *protocol.Response, r *http.Request) error {
	w.Header().Set("Cache-Control", "no-store")
	protocol.SendJSON(w, http.StatusOK, p.rulesInForce().Document(rights.Of(r).MayRead))
	return nil
}

// tellReleases answers with the dates of a package's versions, so that every machine counts from the same day.
func (p *policy) tellReleases(w *protocol.Response, r *http.Request) error {
	pkg, listed, err := p.listedPackage(r)
	if err != nil {
		return err
	}
	known, err := p.screen.Book.Dates(r.Context(), p.screen.Sources, pkg, listed)
	if err != nil {
		return err
	}
	list, name, now := serverapi.ReleaseList{Releases: map[string]serverapi.Release{}}, screen.NameOf(pkg), p.screen.Now()
	inForce := p.rulesInForce()
	for _, version := range listed {
		release := serverapi.Release{Date: known.Of(version)}
		_, release.Published = known.Published[version]
		if wait := inForce.Wait(name, version, release.Date, now); wait != nil {
			release.WaitsUntil = wait.Until
		}
		list.Releases[version] = release
	}
	protocol.SendJSON(w, http.StatusOK, list)
	return nil
}

// listedPackage returns the provider or module that the query names, and its versions.
func (p *policy) listedPackage(r *http.Request) (_ dates.Package, listed []string, _ error) {
	ctx, query := r.Context(), r.URL.Query()
	if query.Has("module") {
		source, err := hostname.Module(query.Get("module"))
		if err != nil {
			return dates.Package{}, nil, protocol.Malformed(fmt.Errorf("%q is not a module address", query.Get("module")))
		}
		module := source.Package
		if err := rights.Of(r).CheckRead(module.Namespace); err != nil {
			return dates.Package{}, nil, err
		}
		view, err := p.modules(module.Host)
		if err == nil {
			err = p.screen.CheckModule(module, nil)
		}
		if err != nil {
			return dates.Package{}, nil, err
		}
		known, err := view.Modules.Versions(ctx, module, false)
		list := known.Listed.With(known.Cached)
		return dates.OfModule(ctx, view, module, list), screen.Texts(list.Versions()), err
	}
	address, err := registry.ParseProvider(query.Get("provider"), "")
	if err != nil || address.Hostname == "" {
		return dates.Package{}, nil, protocol.Malformed(errors.New("give ?provider=host/namespace/type or ?module=host/namespace/name/system"))
	}
	if err := rights.Of(r).CheckRead(address.Namespace); err != nil {
		return dates.Package{}, nil, err
	}
	provider, err := p.provider(address)
	if err != nil {
		return dates.Package{}, nil, err
	}
	list, err := provider.View.Versions(ctx, address, cache.Freshness{})
	return dates.OfProvider(ctx, provider.View, address, list), screen.Texts(list.Versions()), err
}
