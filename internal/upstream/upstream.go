// Package upstream turns a user's CLI config into the places that packages are
// fetched from, with that user's credentials.
package upstream

import (
	"net/url"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/registry"
)

// Options are what the CLI config does not say.
type Options struct {
	// Client's Token is the CLI config's.
	Client registry.Options
	// Server is a tfcache server that stands in for the origins. Unless
	// ServerOnly is set, they are asked when it is down.
	Server     *url.URL
	ServerOnly bool
}

// Sources share one client's connections.
type Sources struct {
	Client *registry.Client
	// Direct is where the providers of a direct rule come from: the origins, or
	// the server. Origins is always the origins.
	Direct, Origins source.Source
	// Clients is Direct, for the releases of OpenTofu and Terraform.
	Clients clientrelease.Source
}

// New makes no request.
func New(config *cliconfig.Config, options Options) Sources {
	options.Client.Token = config.Token
	client := registry.NewClient(options.Client)
	origins := client.Origin(registry.OriginOptions{Hosts: config.Hosts()})
	s := Sources{Client: client, Direct: origins, Origins: origins, Clients: origins}
	switch {
	case options.Server == nil:
	case options.ServerOnly:
		server := client.Server(options.Server)
		s.Direct, s.Clients = server, server
		warnOfUnusedHostBlocks(config, client.Server(options.Server).Or(origins), options.Client.Log)
	default:
		fallback := client.Server(options.Server).Or(origins)
		s.Direct, s.Clients = fallback, fallback
	}
	return s
}

// warnOfUnusedHostBlocks names the hosts that the user redirects, since with
// ServerOnly their packages come from the server all the same.
func warnOfUnusedHostBlocks(config *cliconfig.Config, otherwise source.Source, log *zap.Logger) {
	for host, urls := range config.Hosts() {
		for _, service := range []string{registry.ProvidersService, registry.ModulesService} {
			if log != nil && urls[service] != "" && registry.IsRedirect(otherwise.ViaFor(host, service)) {
				log.Warn("with --server-only, the server is asked in place of the registry that your host block names", zap.Stringer("host", host))
				break
			}
		}
	}
}

// ForRepair returns a function that lists the sources from which a cached provider
// may have come. The direct one is among them even if the config's rules now lead
// elsewhere. The config is loaded only once a repair needs it.
func ForRepair(load func() (*cliconfig.Config, error), options Options) func(tfaddr.Provider) ([]source.Source, error) {
	config := sync.OnceValues(load)
	var once sync.Once
	var s Sources
	return func(provider tfaddr.Provider) ([]source.Source, error) {
		loaded, err := config()
		if err != nil {
			return nil, err
		}
		once.Do(func() { s = New(loaded, options) })
		all := []source.Source{s.Direct}
		for _, method := range loaded.Methods(provider) {
			if method.Kind == cliconfig.NetworkMirror {
				all = append(all, s.Client.Mirror(method.URL))
			}
		}
		return all, nil
	}
}
