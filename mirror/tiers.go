package mirror

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/tier"
	"github.com/tfcache/tfcache/registry"
)

// The server as a tier, and as the upstream of others.

// setUpstream makes no request.
func (s *server) setUpstream() (err error) {
	if s.options.Upstream == "" {
		return nil
	}
	s.upstream, err = tier.New(tier.Options{
		URL: s.options.Upstream, Transport: s.options.Transport, Offline: s.options.Offline, Log: s.log,
		Token: func() string { return s.policy.Load().upstreamToken },
	})
	return err
}

// tokenFor is the server's own token for a host.
func (s *server) tokenFor(_ context.Context, host svchost.Hostname) (string, error) {
	p := s.policy.Load()
	if s.upstream != nil && host == s.upstream.Host() {
		return p.upstreamToken, nil
	}
	return p.originTokens[host], nil
}

// views are the places that packages may come from. The last two are nil with no upstream.
type views struct{ origins, server, mirror *cache.View }

func (s *server) newViews(client *registry.Client, origins *registry.Origin) views {
	v := views{origins: s.cache.From(origins)}
	if s.upstream != nil {
		v.server, v.mirror = s.cache.From(client.Server(s.upstream.ServerURL())), s.cache.From(client.Mirror(s.upstream.URL()))
	}
	return v
}

// viewFor is where providers or modules come from. A mirror has no modules, so
// with one they come from their origins, as they would for a client.
func (p *policy) viewFor(service string) *cache.View {
	switch {
	case p.upstream == nil:
		return p.views.origins
	case p.upstream.Kind() != tier.Mirror:
		return p.views.server
	case service == registry.ProvidersService:
		return p.views.mirror
	}
	return p.views.origins
}

// serves reports whether the server answers for a registry from its cache.
func (p *policy) serves(host svchost.Hostname) bool {
	return slices.Contains(p.hosts, host) || p.upstream.Publishes(host)
}

// servedHosts lists the registries for which [policy.serves] is true.
func (p *policy) servedHosts() []svchost.Hostname {
	above := slices.DeleteFunc(p.upstream.Inherited().Registries, func(host svchost.Hostname) bool { return slices.Contains(p.hosts, host) })
	return slices.Concat(p.hosts, above)
}

// description is what an admin's tier would be told.
func (p *policy) description() tier.Description {
	d := p.upstream.Inherited()
	d.Restricted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.Restricted, p.restricted))))
	d.Redirects = p.redirectHeader()
	return d
}

// redirectHeader is the value of [registry.RedirectHeader], from whichever server asks the origins.
func (p *policy) redirectHeader() string {
	if p.upstream.Kind() == tier.Server {
		return p.upstream.Redirects()
	}
	return p.redirects
}

// describe answers a tier, after asking this server's own upstream.
func (p *policy) describe(w *protocol.Response, r *http.Request) error {
	mark, _ := tier.MarkOf(r)
	if err := p.upstream.PassOn(r.Context(), mark.Hops); err != nil {
		return err
	}
	description := p.description().For(rights.Of(r))
	description.Rules = new(p.rulesInForce().Document(rights.Of(r).MayRead))
	protocol.SendJSON(w, http.StatusOK, description)
	return nil
}

var errStaleTier = fmt.Errorf("%w: the restricted namespaces have changed since the tier last asked", rights.ErrUndecided)

// restrictionsFor judges a request by what the server knows of its own upstream,
// and of the tier that may have sent it.
func (p *policy) restrictionsFor(w *protocol.Response, r *http.Request, group string) (rights.Restrictions, error) {
	mark, fromTier := tier.MarkOf(r)
	if group == metricsGroup || group == pageGroup || r.URL.Path == route.Tier || r.URL.Path == route.Status || r.URL.Path == route.Caller {
		return p.restrictions(), nil // these show what is wrong
	}
	// A loop is refused before anything here can wait for the sender.
	if fromTier && mark.Depth <= p.upstream.Inherited().Depth {
		w.Header().Set(tier.Header, tier.Stale)
		return nil, tier.ErrLoop
	}
	if err := p.upstream.Ready(r.Context()); err != nil {
		return nil, err
	}
	if p.upstream != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		w.Confirm = p.upstream.Confirmation()
	}
	if !fromTier || mark.Stamp == p.description().Stamp() {
		return p.restrictions(), nil
	}
	// The tier might hand what it gets now to anybody.
	w.Header().Set(tier.Header, tier.Stale)
	return func(namespace string) (rights.Audience, error) {
		audience, err := p.audience(namespace)
		if audience != rights.Everybody {
			return audience, cmp.Or(err, errStaleTier)
		}
		return audience, err
	}, nil
}
