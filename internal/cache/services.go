package cache

import (
	"context"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/registry"
)

// Services returns a host's discovery document. It waits for the host only if no
// copy is stored: a stale one is returned at once, and renewed meanwhile.
// Offline, a host that was never seen has no services.
func (v *View) Services(ctx context.Context, host svchost.Hostname) (registry.Services, error) {
	if services, ok := v.source.Fixed(host); ok {
		return services, nil
	}
	c, key := v.cache, hostKey(host)
	switch known := c.discovery.stored(ctx, c, key, bucketAlso); {
	case known.exists():
		if !c.offline && !c.fresh(known.Fetched) {
			c.discovery.refresh(c, key, v.discover(host))
		}
		return known.Reply, nil
	case c.offline:
		return registry.Services{Host: host}, nil
	}
	return v.currentServices(ctx, host)
}

// currentServices is for a request that is about to go to the host anyway. It
// gives a stale copy only if the host gives nothing better.
func (v *View) currentServices(ctx context.Context, host svchost.Hostname) (registry.Services, error) {
	if services, ok := v.source.Fixed(host); ok {
		services.Via = v.via
		return services, nil
	}
	c, key := v.cache, hostKey(host)
	known := c.discovery.stored(ctx, c, key, bucketAlso)
	if known.exists() && c.fresh(known.Fetched) {
		return known.Reply, nil
	}
	known, err := c.discovery.renew(ctx, c, key, known, known.exists(), v.discover(host))
	if err != nil && (!known.exists() || !excusable(ctx, err)) {
		return registry.Services{}, err
	}
	return known.Reply, nil
}

func (v *View) discover(host svchost.Hostname) func(context.Context) (registry.Services, error) {
	return func(ctx context.Context) (registry.Services, error) {
		services, err := v.source.Discover(ctx, host)
		return services, v.cache.tally(ctx, err)
	}
}
