package registry

import (
	"context"
	"net/url"

	svchost "github.com/hashicorp/terraform-svchost"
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
		ProvidersService: s.server.JoinPath("v1/providers", host.String()).String() + "/",
		ModulesService:   s.server.JoinPath("v1/modules", host.String()).String() + "/",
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
