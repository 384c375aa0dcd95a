package registry

import (
	"context"
	"net/url"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// Server is a tfcache server. It passes on the origin's evidence intact, so
// what comes from it is verified and stored as the origin's.
type Server struct {
	protocol
}

// Server returns the source that asks the tfcache server at base, with the
// token of that server's host. No origin's token is sent to it.
func (c *Client) Server(base *url.URL) *Server {
	return &Server{protocol{client: c, server: base}}
}

// Fixed returns the server's routes for a host, and always true.
func (s *Server) Fixed(host svchost.Hostname) (Services, bool) {
	return configuredServices(host, map[string]string{
		ProvidersService: route.ForHost(s.server, route.Providers, host),
		ModulesService:   route.ForHost(s.server, route.Modules, host),
	}), true
}

// Discover is [Server.Fixed]. It makes no request.
func (s *Server) Discover(_ context.Context, host svchost.Hostname) (Services, error) {
	services, _ := s.Fixed(host)
	return services, nil
}

// unservedError is a tfcache server's answer for a host outside its --allow-host.
type unservedError struct{ server string }

func (e *unservedError) Error() string {
	return "the server " + e.server + " does not serve that registry; its operator can add it to --allow-host"
}

// restrictedError is a tfcache server's answer for a namespace that the token may not read.
type restrictedError struct{ server string }

func (e *restrictedError) Error() string {
	return "the server " + e.server + " restricts that namespace; its operator can give your token the scope read:NAMESPACE"
}

// Unwrap makes it a miss, as it is for a plain client.
func (e *restrictedError) Unwrap() []error { return []error{ErrNotFound, rights.ErrHidden} }
