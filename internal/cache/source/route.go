package source

import (
	"cmp"
	"context"
	"errors"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/registry"
)

// Route is a source together with the place that it leads to for one host's service.
type Route struct {
	Source Source
	// Via names that place. A host block may have redirected it.
	Via string

	sources *Sources
	host    svchost.Hostname
}

// serverRecord says where a tfcache server last fetched one service from.
type serverRecord struct {
	Via string `json:"via"`
}

// Route makes no request.
func (s *Sources) Route(ctx context.Context, from Source, host svchost.Hostname, service string) Route {
	route := Route{from, from.ViaFor(host, service), s, host}
	if services, fixed := from.Fixed(host); fixed && route.Via == layout.ViaOrigin {
		route.Via = s.serverVia(ctx, services.URLs[service])
	}
	return route
}

func (s *Sources) serverVia(ctx context.Context, url string) string {
	via, known := s.serverVias.Load(url)
	if !known {
		// Online, the server itself says so, and a cached package need not wait for a request.
		from := s.store.Near
		if s.Offline {
			from = s.store.Reader
		}
		record, _ := store.Load(ctx, from, layout.Server(url), func(r serverRecord) bool { return r.Via == layout.ViaOrigin || registry.IsRedirect(r.Via) })
		via, _ = s.serverVias.LoadOrStore(url, cmp.Or(record.Via, layout.ViaOrigin))
	}
	return via.(string)
}

// Follow calls do with the route for a host's service. Only a tfcache server's
// answer shows whether that server redirects the host, so do may run twice.
func Follow[T any](ctx context.Context, s *Sources, from Source, host svchost.Hostname, service string, do func(Route) (T, error)) (T, error) {
	result, err := do(s.Route(ctx, from, host, service))
	if redirect, ok := errors.AsType[*registry.RedirectError](err); ok {
		s.serverVias.Store(redirect.Route, redirect.Via)
		store.Share(ctx, s.store, layout.Server(redirect.Route), serverRecord{redirect.Via})
		return do(s.Route(ctx, from, host, service))
	}
	return result, err
}

// KnownServices returns the host's discovery document. It waits for the host only
// if no copy is stored: a stale one is returned at once, and renewed meanwhile.
// Offline, a host that was never seen has no services.
func (r Route) KnownServices(ctx context.Context) (registry.Services, error) {
	if services, ok := r.Source.Fixed(r.host); ok {
		return services, nil
	}
	s, key := r.sources, layout.Host(r.host)
	switch known := s.discovery.Stored(ctx, s.store.Reader, key); {
	case known.Exists():
		if !s.Offline && !s.Fresh(known.Fetched) {
			s.discovery.startFetch(key, r.discover)
		}
		return known.Reply, nil
	case s.Offline:
		return registry.Services{Host: r.host}, nil
	}
	return r.Services(ctx)
}

// Services is for a request that is about to go to the host anyway. It gives a
// stale discovery document only if the host gives nothing better.
func (r Route) Services(ctx context.Context) (registry.Services, error) {
	if services, ok := r.Source.Fixed(r.host); ok {
		services.Via = r.Via
		return services, nil
	}
	s, key := r.sources, layout.Host(r.host)
	known := s.discovery.Stored(ctx, s.store.Reader, key)
	if s.Fresh(known.Fetched) {
		return known.Reply, nil
	}
	known, err := s.discovery.Renew(ctx, key, known, known.Exists(), r.discover)
	if err != nil && (!known.Exists() || !MayStandIn(ctx, err)) {
		return registry.Services{}, err
	}
	return known.Reply, nil
}

func (r Route) discover(ctx context.Context) (registry.Services, error) {
	services, err := r.Source.Discover(ctx, r.host)
	return services, r.sources.CountFailure(ctx, err)
}

// Ask makes one request to the route's source, and counts its failure.
func Ask[T any](ctx context.Context, r Route, request func(registry.Services) (T, error)) (none T, _ error) {
	services, err := r.Services(ctx)
	if err != nil {
		return none, err
	}
	answer, err := request(services)
	return answer, r.sources.CountFailure(ctx, err)
}
