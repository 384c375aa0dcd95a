package mirror

import (
	"net/http"

	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/mirror/internal/clientsite"
	"github.com/tfcache/tfcache/registry"
)

// clientSite offers each client wherever --allow-host offers its maker's registry.
func (s *server) clientSite(p *policy) clientsite.Site {
	makers := p.client.Origin(registry.OriginOptions{})
	sourceOf := func(_ *http.Request, product clientrelease.Product) (clientrelease.Source, error) {
		_, err := p.viewOf(product.Registry())
		return makers, err
	}
	return clientsite.Site{Cache: s.cache.Clients, Source: sourceOf, Handle: p.handlers.Handle}
}
