// Package gateway leads one run of the client to the cache. It starts servers on
// loopback, and writes a CLI config that names them. Each run has its own,
// because the unit's lock file chooses among a version's builds.
package gateway

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/install/resolve"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// Gateway is ready once its exported fields are set. Close it when the client ends.
type Gateway struct {
	Fetcher *fetch.Fetcher
	Modules interface {
		protocol.ModuleSource
		protocol.ModuleRules
	}
	Root string // the unit's folder
	Lock lockfile.File
	// KeepsLocked is set if the client will choose no version for a provider that Lock has.
	KeepsLocked bool
	// Required returns the providers that the configuration needs, with their constraints.
	Required func() map[tfaddr.Provider]lockfile.Constraints
	// MayUseHostedBackend reports whether the client may ask a host for the
	// services of a cloud or remote backend.
	MayUseHostedBackend func() bool
	// Scratch makes a private folder, which the gateway removes.
	Scratch func() (string, error)
	// TakesCertificate says that the client obeys SSL_CERT_FILE on this system.
	TakesCertificate bool
	// KeepPluginCache leaves the user's plugin cache in the CLI config.
	KeepPluginCache bool

	hosts        map[svchost.Hostname]map[string]string // each with its services
	mirrors      []cliconfig.Mirror
	certificates []byte
	servers      []protocol.Embedded
	dir          string   // for the files that the client reads
	asked        sync.Map // of the providers that the client asked for
}

// Close stops the servers and removes the CLI config, which holds the user's tokens.
func (g *Gateway) Close() {
	for _, server := range g.servers {
		_ = server.Close() // the client has gone, so nothing is in flight
	}
	_ = os.RemoveAll(g.dir) // or else it goes with the cache's scratch folder
}

// WasAskedFor reports whether the client came for a provider.
func (g *Gateway) WasAskedFor(provider tfaddr.Provider) bool {
	if sources, err := g.Fetcher.Sources(provider); err == nil {
		provider = sources[0].Address(provider)
	}
	_, asked := g.asked.Load(provider)
	return asked
}

// SetRegistries gives each host a host block that leads to the cache.
func (g *Gateway) SetRegistries(ctx context.Context, hosts []svchost.Hostname) {
	g.hosts = map[svchost.Hostname]map[string]string{}
	for _, host := range hosts {
		if g.hosts[host] != nil || host == g.Fetcher.Alias.From {
			continue
		}
		// A host block hides discovery, so it must restate the host's other services.
		// Finding them may cost a request, and is done only if the unit could use them.
		services, usersOwn := g.Fetcher.Config.Hosts()[host]
		if !usersOwn && host != registry.OpenTofuHost && host != registry.TerraformHost && g.MayUseHostedBackend() {
			found, _ := g.Fetcher.Profile.Origins.Services(ctx, host) // without it, the client says what the host lacks
			services = found.URLs
		}
		g.hosts[host] = map[string]string{}
		maps.Copy(g.hosts[host], services)
	}
}

func (g *Gateway) serve(view *cache.View, tls bool) (protocol.Embedded, error) {
	f := g.Fetcher
	server, err := protocol.Embed(protocol.EmbedOptions{
		Provider: func(provider tfaddr.Provider) (protocol.Provider, error) {
			g.asked.Store(provider, nil)
			return g.provider(view, provider), nil
		},
		Choose: func(pkg registry.Package) cache.Choice {
			if !g.Lock.Has(pkg.Provider) && pkg.Provider.Hostname == f.Alias.To {
				pkg.Provider.Hostname = f.Alias.From
			}
			return cache.Choice{Policy: f.Client.Policy(f.Env), Hashes: resolve.Require(pkg.Provider, nil, g.Lock, false).LockedHashes(pkg.Version)}
		},
		Modules: f.Profile.Direct, ModuleSource: g.Modules, ModuleRules: g.Modules, Platform: f.Client.Platform, TLS: tls, Log: f.Log,
	})
	if err == nil {
		g.servers = append(g.servers, server)
	}
	return server, err
}

// provider offers the client the versions among which the fast init would choose.
func (g *Gateway) provider(view *cache.View, address tfaddr.Provider) protocol.Provider {
	f := g.Fetcher
	offered := protocol.Provider{Address: address, View: view, Check: func(version versions.Version) error { return f.CheckRules(address, version) }}
	constraints := sync.OnceValue(func() lockfile.Constraints {
		constraints, required := g.Required()[address]
		if aliased := address; !required && address.Hostname == f.Alias.To {
			aliased.Hostname = f.Alias.From
			constraints = g.Required()[aliased]
		}
		return constraints
	})
	offered.Relist = func(list registry.VersionList) registry.VersionList {
		return f.Relisted(address, list, constraints, g.KeepsLocked)
	}
	if g.KeepsLocked && g.Lock.Has(address) || len(f.Screen.Policy()) == 0 {
		return offered
	}
	offered.Screen = func(ctx context.Context, list registry.VersionList) (screen.Result[versions.Version], error) {
		return f.Offered(ctx, view, address, list, constraints())
	}
	return offered
}

// folder returns a private folder that goes at Close.
func (g *Gateway) folder() (_ string, err error) {
	if g.dir == "" {
		g.dir, err = g.Scratch()
	}
	return g.dir, err
}

// Environment writes the CLI config, and returns the call's environment with it.
func (g *Gateway) Environment(call client.Call) (client.Env, error) {
	dir, err := g.folder()
	if err != nil {
		return nil, err
	}
	// Only an init that sets up the backend learns the alias. Any other command would
	// ask the real host of that name, unless a block leads elsewhere, or nowhere.
	env, alias := client.Env(call.Env), g.Fetcher.Alias
	args, _ := client.ParseArgs(call.Args, env) // it was parsed before
	if _, usersOwn := g.Fetcher.Config.Hosts()[alias.From]; alias.From != "" && !usersOwn && (alias.To != "" || !args.SetsUpBackend()) {
		g.hosts[alias.From] = map[string]string{}
	}
	if len(g.hosts) > 0 {
		server, err := g.serve(g.Fetcher.Profile.Direct, false)
		if err != nil {
			return nil, err
		}
		for host, services := range g.hosts {
			if target, err := alias.Resolve(host); err == nil {
				services[registry.ProvidersService] = route.ForHost(server.URL, route.Providers, target)
				services[registry.ModulesService] = route.ForHost(server.URL, route.Modules, target)
			}
		}
	}
	config, err := g.Fetcher.Config.Generate(cliconfig.Additions{Hosts: g.hosts, Mirrors: g.mirrors, DropPluginCache: !g.KeepPluginCache})
	if err != nil {
		return nil, err
	}
	configFile, rootsFile := filepath.Join(dir, "cli.tfrc"), filepath.Join(dir, "roots.pem")
	if err := os.WriteFile(configFile, config, 0o600); err != nil {
		return nil, err
	}
	env = env.With("TF_CLI_CONFIG_FILE", configFile)
	if !g.KeepPluginCache {
		env = env.Without("TF_PLUGIN_CACHE_DIR")
	}
	if g.certificates == nil {
		return env, nil
	}
	return env.With("SSL_CERT_FILE", rootsFile), os.WriteFile(rootsFile, slices.Concat(g.usualRoots(), []byte("\n"), g.certificates), 0o600)
}
