package install

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// gateway leads one run of the client to the cache: servers on loopback, and a
// CLI config that names them. Each run has its own, because the unit's lock
// file chooses among a version's builds.
type gateway struct {
	*unit
	packages map[tfaddr.Provider]*fetched // fetched ahead

	hosts           map[svchost.Hostname]map[string]string // each with its other services
	mirrors         []cliconfig.Mirror
	certificates    []byte
	keepPluginCache bool

	servers []protocol.Embedded
	dir     string   // for the files that the client reads
	asked   sync.Map // of the providers that the client asked for
}

func (u *unit) newGateway(packages map[tfaddr.Provider]*fetched) *gateway {
	return &gateway{unit: u, packages: packages, hosts: map[svchost.Hostname]map[string]string{}}
}

// close stops the servers and removes the CLI config, which holds the user's tokens.
func (g *gateway) close() {
	for _, server := range g.servers {
		_ = server.Close() // the client has gone, so nothing is in flight
	}
	if g.dir != "" {
		_ = os.RemoveAll(g.dir) // or else it goes with the cache's scratch folder
	}
}

func (g *gateway) askedFor(provider tfaddr.Provider) bool {
	if sources, err := g.sources(provider); err == nil {
		provider = sources[0].address(provider)
	}
	_, asked := g.asked.Load(provider)
	return asked
}

// everyHost lists the registries that the unit may turn out to use. A private
// module's providers tend to live beside it.
func (u *unit) everyHost() []svchost.Hostname {
	hosts := append(u.moduleHosts(), registry.OpenTofuHost, registry.TerraformHost)
	for _, provider := range u.foreseen(nil) {
		hosts = append(hosts, provider.Hostname)
	}
	return hosts
}

// moduleHosts lists the registries of the modules that are in sight.
func (u *unit) moduleHosts() (hosts []svchost.Hostname) {
	for _, call := range u.needs.RemoteCalls {
		if module, ok := u.client.Dialect().RegistryModule(call.Source); ok {
			hosts = append(hosts, module.Package.Host)
		}
	}
	return hosts
}

// directHosts keeps, of hosts and those of the providers, the ones that the CLI
// config lets the client ask for one of the providers, or for one as yet unknown.
func (u *unit) directHosts(hosts []svchost.Hostname, providers []tfaddr.Provider) (direct []svchost.Hostname) {
	for _, host := range hosts {
		providers = append(providers, tfaddr.Provider{Hostname: host, Namespace: "hashicorp", Type: "unforeseen"})
	}
	for _, provider := range providers {
		if slices.ContainsFunc(u.config.Methods(provider), func(m cliconfig.Method) bool { return m.Kind == cliconfig.Direct }) {
			direct = append(direct, provider.Hostname)
		}
	}
	return direct
}

// addRegistries gives each host a host block.
func (g *gateway) addRegistries(ctx context.Context, hosts []svchost.Hostname) {
	for _, host := range hosts {
		if g.hosts[host] == nil && host != g.alias.From {
			g.hosts[host] = g.otherServices(ctx, host)
		}
	}
}

// otherServices is what a host block must restate, as it hides discovery. That
// may cost a request, so it is done only where the unit could use the answer.
func (g *gateway) otherServices(ctx context.Context, host svchost.Hostname) map[string]string {
	services := map[string]string{}
	if block, ok := g.config.Hosts()[host]; ok {
		maps.Copy(services, block)
		return services
	}
	public := host == registry.OpenTofuHost || host == registry.TerraformHost
	backend := g.needs.Root.Backend
	unsure := len(g.needs.Root.Doubts) > 0 || g.args.Has("from-module")
	if mayHostState := unsure || backend != nil && tfconfig.Hosted(backend.Type) || tfconfig.Hosted(g.savedBackend()); public || !mayHostState {
		return services
	}
	found, _ := g.profile.origins.Services(ctx, host) // without it, the client says what the host lacks
	maps.Copy(services, found.URLs)
	return services
}

// addMirrors sends the providers that come by the mirror protocol to the cache.
func (g *gateway) addMirrors(ctx context.Context, providers []tfaddr.Provider) error {
	bySource := map[source][]tfaddr.Provider{}
	for _, provider := range providers {
		sources, err := g.sources(provider)
		f := g.packages[provider]
		if err != nil || !g.byMirror(provider, sources[0], f != nil && f.evidence.Mirrored) {
			continue
		}
		if g.trusts(sources[0]) && !g.options.Cache.Offline() {
			continue
		}
		// One rule can stand for several only when the version is settled.
		if len(sources) == 1 && g.takesCertificate || f != nil {
			bySource[sources[0]] = append(bySource[sources[0]], provider)
		}
	}
	for source, providers := range bySource {
		rule := cliconfig.Mirror{Providers: providers, TrustAllHashes: source.method.TrustAllHashes}
		var err error
		if g.takesCertificate {
			rule.URL, err = g.serveMirror(source.view)
		} else {
			rule.Path, err = g.packMirror(ctx, providers)
		}
		if err != nil {
			return err
		}
		g.mirrors = append(g.mirrors, rule)
	}
	return nil
}

func (g *gateway) serveMirror(view *cache.View) (*url.URL, error) {
	server, err := g.serve(view, true)
	if err != nil {
		return nil, err
	}
	g.certificates = append(g.certificates, server.CertificatePEM...)
	return server.URL.JoinPath(route.Mirror, "/"), nil
}

func (g *gateway) serve(view *cache.View, tls bool) (protocol.Embedded, error) {
	lock, policy := g.lock, g.client.Policy(g.call.Env)
	server, err := protocol.Embed(protocol.EmbedOptions{
		Views: func(provider tfaddr.Provider) (*cache.View, error) {
			g.asked.Store(provider, nil)
			return view, nil
		},
		Choose: func(pkg registry.Package) cache.Choice {
			entry, locked := lock[pkg.Provider]
			if !locked && pkg.Provider.Hostname == g.alias.To {
				pkg.Provider.Hostname = g.alias.From
				entry, locked = lock[pkg.Provider]
			}
			return cache.Choice{Policy: policy, Hashes: wish{entry: entry, locked: locked}.lockedHashes(pkg.Version)}
		},
		Modules: g.profile.direct, ModuleSource: g.modules.ForClient(g.forModules(g.background)),
		Platform: g.client.Platform, TLS: tls, Log: g.once,
	})
	if err == nil {
		g.servers = append(g.servers, server)
	}
	return server, err
}

// folder returns a private folder that goes at close.
func (g *gateway) folder() (string, error) {
	if g.dir != "" {
		return g.dir, nil
	}
	scratch, err := g.scratch()
	if err == nil {
		g.dir, err = os.MkdirTemp(scratch, "init")
	}
	return g.dir, err
}

// run runs the client with the generated config.
func (g *gateway) run(ctx context.Context, call client.Call) (exit int, err error) {
	if call.Env, err = g.environment(call); err != nil {
		return 1, fmt.Errorf("making the client's CLI config: %w", err)
	}
	if g.keepPluginCache {
		// Clients that share a plugin cache break each other's files.
		g.pluginCache.Lock()
		defer g.pluginCache.Unlock()
	}
	return g.unit.run(ctx, call)
}

func (g *gateway) environment(call client.Call) (client.Env, error) {
	env := client.Env(call.Env)
	dir, err := g.folder()
	if err != nil {
		return nil, err
	}
	// Only init sets up the backend and so learns the alias. Any other command would
	// ask the real host of that name, unless a block leads elsewhere, or nowhere.
	args, _ := client.ParseArgs(call.Args, env) // it was parsed before
	_, usersOwn := g.config.Hosts()[g.alias.From]
	if g.alias.From != "" && !usersOwn && (g.alias.To != "" || args.Command != "init" || g.skipsBackend()) {
		g.hosts[g.alias.From] = map[string]string{}
	}
	if len(g.hosts) > 0 {
		server, err := g.serve(g.profile.direct, false)
		if err != nil {
			return nil, err
		}
		for host, services := range g.hosts {
			if target, err := g.alias.Resolve(host); err == nil {
				services[registry.ProvidersService] = route.ForHost(server.URL, route.Providers, target)
				services[registry.ModulesService] = route.ForHost(server.URL, route.Modules, target)
			}
		}
	}
	config, err := g.config.Generate(cliconfig.Additions{Hosts: g.hosts, Mirrors: g.mirrors, DropPluginCache: !g.keepPluginCache})
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "cli.tfrc")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return nil, err
	}
	if env = env.With("TF_CLI_CONFIG_FILE", path); !g.keepPluginCache {
		env = env.Without("TF_PLUGIN_CACHE_DIR")
	}
	if g.certificates == nil {
		return env, nil
	}
	path = filepath.Join(dir, "roots.pem")
	return env.With("SSL_CERT_FILE", path), os.WriteFile(path, slices.Concat(g.usualRoots(), []byte("\n"), g.certificates), 0o600)
}
