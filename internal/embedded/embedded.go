// Package embedded is the contract between the runner and the server that it
// starts on loopback for each client, with mirror.Embed. Being internal, it keeps
// the cache's types out of the public API.
package embedded

import (
	"context"
	"io"

	goversion "github.com/hashicorp/go-version"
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
	// ModuleSource gets each of those modules. It is set whenever Modules is.
	ModuleSource ModuleSource
	// Platform is the client's, which the mirror protocol does not send. The
	// default is this program's.
	Platform registry.Platform
	// TLS serves HTTPS, as a network mirror must, with a certificate made for the occasion.
	TLS bool
	// Log is told, once, the cause of each failure: clients print only a status.
	Log *zap.Logger
}

// ModuleSource gets registries' modules for one unit's client.
type ModuleSource interface {
	// Address returns a source address that gives the client the module as its
	// origin would, or "" if the module's archive does.
	Address(context.Context, tfaddr.ModulePackage, *goversion.Version) (string, error)
	// Archive opens the module's archive.
	Archive(context.Context, tfaddr.ModulePackage, *goversion.Version) (*cache.ModuleArchive, error)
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
