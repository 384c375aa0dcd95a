package registry

import (
	"context"
	"fmt"
	"net/http"

	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/remedy"
)

// OriginOptions configures an [Origin].
type OriginOptions struct {
	// Hosts has the user's host blocks, which take the place of discovery: each
	// host's service URLs. A relative one is on the host itself.
	Hosts map[svchost.Hostname]map[string]string
}

// Origin is the registry of whichever host an address names.
type Origin struct {
	protocol
	fixed map[svchost.Hostname]Services
}

// Origin returns the source that asks each host's own registry.
func (c *Client) Origin(options OriginOptions) *Origin {
	origin := &Origin{protocol: protocol{client: c}, fixed: map[svchost.Hostname]Services{}}
	for host, urls := range options.Hosts {
		origin.fixed[host] = configuredServices(host, urls)
	}
	return origin
}

// Fixed returns a host's services if they are known without discovery. They
// are the user's own, and must not be stored as the host's.
func (o *Origin) Fixed(host svchost.Hostname) (Services, bool) {
	services, ok := o.fixed[host]
	return services, ok
}

// Discover returns a host's services. The error matches [ErrNotFound] if the
// host has no discovery document, which clients take to mean no services.
func (o *Origin) Discover(ctx context.Context, host svchost.Hostname) (Services, error) {
	if services, ok := o.Fixed(host); ok {
		return services, nil
	}
	r := request{url: discoveryURL(host), header: http.Header{"Accept": {"application/json"}}}
	r.userSites = []string{site(r.url)}
	var err error
	if r.token, err = o.client.token(ctx, host); err != nil {
		// Clients go on without one, too: most discovery documents are public.
		o.client.log.Debug("discovering without a token", zap.Stringer("host", host), zap.Error(err))
	}
	notFound := remedy.Add(fmt.Errorf("registry %w at %s, which has no discovery document", ErrNotFound, host.ForDisplay()), "check the host in the source address")
	doc, err := o.client.fetch(ctx, r, documentSpec{what: "the discovery document", limit: maxDiscovery, notFound: notFound, needsJSON: true})
	if err != nil {
		return Services{}, err
	}
	services, err := parseServices(host, doc.url, doc.body)
	return services, doc.malformed(err)
}
