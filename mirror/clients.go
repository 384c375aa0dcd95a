package mirror

import (
	"net/http"
	"time"

	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/mirror/internal/clientsite"
	"github.com/tfcache/tfcache/mirror/internal/tier"
	"github.com/tfcache/tfcache/registry"
)

// clientSite offers each client wherever --allow-host offers its maker's registry.
// An upstream that is a mirror has no clients, so they then come from their makers.
func (s *server) clientSite(p *policy) clientsite.Site {
	makers := p.client.Origin(registry.OriginOptions{})
	sourceOf := func(_ *http.Request, product clientrelease.Product) (clientrelease.Source, error) {
		switch {
		case !p.serves(product.Registry()):
			return nil, protocol.Unserved(product.Registry())
		case p.upstream == nil || p.upstream.Kind() == tier.Mirror:
			return makers, nil
		}
		return p.client.Server(p.upstream.ServerURL()), nil
	}
	return clientsite.Site{Cache: s.cache.Clients, Source: sourceOf, Handle: p.handlers.Handle, Redirected: p.handlers.Redirected}
}

// offeredClients lists those of the stored clients that [server.clientSite] offers.
func (p *policy) offeredClients(stored []upkeep.Client) (listed []serverapi.ListedClient) {
	for _, c := range stored {
		if a := c.Archive; p.serves(a.Product.Registry()) {
			listed = append(listed, serverapi.ListedClient{
				Client: string(a.Product), Version: a.Version.String(), Platform: a.Platform,
				Digest: c.Digest, Size: c.Size, LastUse: c.LastUse.UTC().Truncate(time.Second),
			})
		}
	}
	return listed
}
