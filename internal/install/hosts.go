package install

import (
	"context"
	"fmt"
	"slices"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/install/gateway"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// newGateway leads the client to the cache for these hosts, and for the
// registries of the modules that are in sight.
func (u *unit) newGateway(ctx context.Context, hosts []svchost.Hostname) *gateway.Gateway {
	forModules := u.forModules(u.background.Context())
	forModules.Calls = u.needs.RemoteCalls
	g := &gateway.Gateway{
		Fetcher: u.fetcher, Modules: u.modules.ForClient(forModules),
		KeepsLocked: u.args.Name() == "providers lock" || u.args.Command == "init" && !u.args.Bool("upgrade"),
		Root:        u.root, Lock: u.lock, Scratch: u.options.Cache.Scratch, TakesCertificate: u.takesCertificate,
		// The client asks for providers only after it has installed the modules.
		Required: sync.OnceValue(func() map[tfaddr.Provider]lockfile.Constraints { return u.readNeeds(true).Providers }),
		MayUseHostedBackend: func() bool {
			backend, unsure := u.needs.Root.Backend, len(u.needs.Root.Doubts) > 0 || u.args.Has("from-module")
			return unsure || backend != nil && tfconfig.Hosted(backend.Type) || tfconfig.Hosted(u.data.Backend().Type)
		},
	}
	g.SetRegistries(ctx, append(u.moduleHosts(), hosts...))
	return g
}

// runThrough runs the client with a gateway's CLI config.
func (u *unit) runThrough(ctx context.Context, g *gateway.Gateway, call client.Call) (exit int, err error) {
	if call.Env, err = g.Environment(call); err != nil {
		return 1, fmt.Errorf("making the client's CLI config: %w", err)
	}
	if g.KeepPluginCache {
		// Clients that share a plugin cache break each other's files.
		u.pluginCache.Lock()
		defer u.pluginCache.Unlock()
	}
	return u.run(ctx, call)
}

// everyHost lists the registries that the unit may turn out to use. A private
// module's providers tend to live beside it.
func (u *unit) everyHost() []svchost.Hostname {
	hosts := append(u.moduleHosts(), registry.OpenTofuHost, registry.TerraformHost)
	for _, provider := range u.expectedProviders(nil) {
		hosts = append(hosts, provider.Hostname)
	}
	return hosts
}

func (u *unit) moduleHosts() (hosts []svchost.Hostname) {
	for _, call := range u.needs.RemoteCalls {
		if module, ok := u.client.Dialect().RegistryModule(call.Source); ok {
			hosts = append(hosts, module.Package.Host)
		}
	}
	return hosts
}

// directHosts lists the hosts that the CLI config lets the client ask directly:
// for one of the providers or, on one of hosts, for a provider as yet unknown.
func directHosts(config *cliconfig.Config, providers []tfaddr.Provider, hosts ...svchost.Hostname) (direct []svchost.Hostname) {
	providers = slices.Clone(providers)
	for _, host := range hosts {
		providers = append(providers, tfaddr.Provider{Hostname: host, Namespace: "hashicorp", Type: "unforeseen"})
	}
	for _, provider := range providers {
		if slices.ContainsFunc(config.Methods(provider), func(m cliconfig.Method) bool { return m.Kind == cliconfig.Direct }) {
			direct = append(direct, provider.Hostname)
		}
	}
	return direct
}
