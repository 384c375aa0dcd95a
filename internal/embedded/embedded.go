// Package embedded is the contract between the runner and the server that it
// starts on loopback for each client, with mirror.Embed. Being internal, it keeps
// the cache's types out of the public API.
package embedded

import (
	"io"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/registry"
)

// Options say what the server offers.
type Options struct {
	// Views says where a provider comes from.
	Views func(tfaddr.Provider) (*cache.View, error)
	// Choose says how to judge a package, and which of its builds to take. It may be nil.
	Choose func(registry.Package) cache.Choice
	// Modules is where registries' modules come from. If nil, none is offered.
	Modules *cache.View
	// Env is git's environment, for the modules that are in git.
	Env []string
	// Platform is the client's, which the mirror protocol does not send. The
	// default is this program's.
	Platform registry.Platform
	// TLS serves HTTPS, as a network mirror must, with a certificate made for the occasion.
	TLS bool
	// Log is told, once, the cause of each failure: clients print only a status.
	Log *zap.Logger
}

// Server is running, behind a path that nobody can guess. Close stops it at once.
type Server struct {
	io.Closer
	// Base is its URL with that path, and no final slash.
	Base string
	// CertificatePEM is what a client must trust, or nil without TLS.
	CertificatePEM []byte
}

// ProvidersURL is a host block's "providers.v1" for host.
func (s Server) ProvidersURL(host svchost.Hostname) string {
	return s.Base + "/v1/providers/" + host.String() + "/"
}

// ModulesURL is a host block's "modules.v1" for host.
func (s Server) ModulesURL(host svchost.Hostname) string {
	return s.Base + "/v1/modules/" + host.String() + "/"
}

// MirrorURL is a network_mirror block's "url".
func (s Server) MirrorURL() string { return s.Base + "/v1/mirror/" }
