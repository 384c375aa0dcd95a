package mirror

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/registry"
)

// The server is the registry of whichever host name it is asked by. That name is only the
// caller's word, so it never counts for another registry's, and no reply that rests on it
// is kept for other callers.

// ownRegistry answers the clients' protocols from what the server publishes.
func (s *server) ownRegistry(p *policy) *protocol.Published {
	return &protocol.Published{Handlers: p.handlers, Store: s.hosting.Store, Rules: p.rulesInForce, Now: s.now}
}

func isPublicRegistry(host svchost.Hostname) bool {
	name, _, _ := strings.Cut(host.String(), ":")
	host = svchost.Hostname(strings.TrimSuffix(name, "."))
	return host == registry.OpenTofuHost || host == registry.TerraformHost
}

// isOwnHost reports whether addresses with this host mean what the server publishes. A host
// of --allow-host is another registry, unless the server's certificate spells out that name.
func (s *server) isOwnHost(p *policy, r *http.Request, host svchost.Hostname) bool {
	if host == "" || isPublicRegistry(host) || host != protocol.AskedHost(r) {
		return false
	}
	return !slices.Contains(p.hosts, host) || slices.Contains(s.options.TLSNames, host.String()) ||
		p.certificate != nil && p.certificate.Leaf != nil && slices.Contains(p.certificate.Leaf.DNSNames, host.String())
}

// ownHost is the middleware that answers from other routes where a path begins with the
// server's own host. It must come before the reply cache, whose keys have no Host.
func (s *server) ownHost(p *policy, add func(chi.Router)) func(http.Handler) http.Handler {
	own := protocol.NewRouter()
	add(own)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			host, _, _ := strings.Cut(strings.TrimPrefix(chi.RouteContext(r.Context()).RoutePath, "/"), "/")
			if s.isOwnHost(p, r, svchost.Hostname(strings.ToLower(host))) {
				own.ServeHTTP(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// notAsPublicRegistry is the middleware that keeps what is published from a caller who
// takes this server for a public registry, as after a change to DNS.
func notAsPublicRegistry(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := protocol.AskedHost(r); isPublicRegistry(host) {
			w.(*protocol.Response).Fail(http.StatusNotFound, fmt.Errorf("this is a tfcache server, and not the registry of %s", host))
			return
		}
		next.ServeHTTP(w, r)
	})
}
