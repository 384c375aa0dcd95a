package mirror

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/mirror/internal/access"
	"github.com/tfcache/tfcache/mirror/internal/login"
	"github.com/tfcache/tfcache/mirror/internal/tier"
	"github.com/tfcache/tfcache/registry"
)

// policy is a [Policy] with its files read. It never changes: a reload makes
// another, and a request keeps the one that it began with.
type policy struct {
	given Policy
	files *policyFiles

	hosts       []svchost.Hostname
	rules       rules.Policy
	gate        access.Gate
	issuers     map[string]*access.Issuer // by URL
	login       *login.Service            // nil where people cannot sign in
	restricted  []string                  // folded namespaces
	certificate *tls.Certificate          // nil where none is given

	upstream      *tier.Upstream // nil unless the server is a tier
	upstreamToken string
	originTokens  map[svchost.Hostname]string
	originHosts   map[svchost.Hostname]map[string]string
	client        *registry.Client

	// Set once the cache is open.
	views     views
	redirects string // for [registry.RedirectHeader]
	screen    *screen.Screen
	handlers  *protocol.Handlers
	router    chi.Router
}

// readPolicy checks all that can be checked. It keeps from the old policy, which
// may be empty, whatever holds connections or fetched keys and has not changed.
func (s *server) readPolicy(ctx context.Context, given Policy, old *policy) (*policy, error) {
	p := &policy{given: given, files: cmp.Or(old.files, &policyFiles{}), issuers: map[string]*access.Issuer{}, upstream: s.upstream}
	var badHosts, badRules error
	p.hosts, badHosts = parseHosts(given.AllowHosts)
	p.rules, badRules = given.parseRules()
	err := errors.Join(badHosts, badRules,
		s.readGate(p, old), p.readRestricted(), p.readOrigins(ctx), p.readCertificate(s.options.NoTLS), s.setClient(p, old))
	switch {
	case err != nil:
		return nil, err
	case !p.gate.Open():
	case len(p.originTokens) > 0:
		host := p.hosts[slices.IndexFunc(p.hosts, func(h svchost.Hostname) bool { return p.originTokens[h] != "" })]
		return nil, remedy.Add(fmt.Errorf("the server has credentials for %s, which any caller could then use", host.ForDisplay()), "give --token-file or --oidc-issuer, or take the credentials away")
	case !old.gate.Open() && !given.AllowAnonymous:
		return nil, remedy.Add(errors.New("the new settings would let in anybody, where callers now need a token"), "restart the server or give --allow-anonymous if that is meant")
	case !s.address.IP.IsLoopback() && !given.AllowAnonymous:
		return nil, remedy.Add(fmt.Errorf("--listen %s lets in anybody who can reach it", s.options.Listen), "give --token-file or --oidc-issuer, or --allow-anonymous if that is meant")
	}
	return p, nil
}

func parseHosts(texts []string) (hosts []svchost.Hostname, err error) {
	if len(texts) == 0 {
		return []svchost.Hostname{registry.OpenTofuHost, registry.TerraformHost}, nil
	}
	for _, text := range texts {
		host, err := hostname.Parse(svchost.ForDisplay(strings.TrimSpace(text)))
		if err != nil {
			return nil, remedy.Add(fmt.Errorf("--allow-host %q is not a host name", text), "write it like registry.example.com, with no https:// and no *")
		}
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

// readOrigins takes only what concerns the allowed hosts, and never the CLI
// config of whoever started the server: that one usually points at this server.
func (p *policy) readOrigins(ctx context.Context) error {
	config, err := p.files.readOriginConfig(p.given.OriginConfig)
	if err != nil {
		return err
	}
	p.originTokens, p.originHosts = map[svchost.Hostname]string{}, map[svchost.Hostname]map[string]string{}
	if p.upstream != nil {
		if p.upstreamToken, err = config.Token(ctx, p.upstream.Host()); err != nil {
			return err
		}
	}
	blocks := config.Hosts()
	for _, host := range p.hosts {
		token, err := config.Token(ctx, host)
		if err != nil {
			return err
		}
		if token != "" && (p.upstream == nil || host != p.upstream.Host()) {
			p.originTokens[host] = token
		}
		if urls, ok := blocks[host]; ok {
			p.originHosts[host] = urls
		}
	}
	return nil
}

func (p *policy) readCertificate(noTLS bool) error {
	certFile, keyFile := p.given.TLSCert, p.given.TLSKey
	switch {
	case certFile == "" && keyFile == "":
		return nil
	case noTLS:
		return remedy.Add(errors.New("--no-tls cannot go with --tls-cert and --tls-key"), "drop one or the other")
	case certFile == "" || keyFile == "":
		return remedy.Add(errors.New("--tls-cert and --tls-key go together"), "give both, or neither for a local certificate")
	}
	certPEM, err := p.files.readSecret(certFile)
	if err != nil {
		return fmt.Errorf("cannot read --tls-cert: %w", err)
	}
	keyPEM, err := p.files.readSecret(keyFile)
	if err != nil {
		return fmt.Errorf("cannot read --tls-key: %w", err)
	}
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its key, in PEM: %w", certFile, keyFile, err)
	}
	p.certificate = &certificate
	return nil
}

// setClient gives the policy its client for origins.
func (s *server) setClient(p, old *policy) error {
	if old.client != nil && slices.Equal(p.given.AllowPrivate, old.given.AllowPrivate) {
		p.client = old.client
		return nil
	}
	guard, err := registry.NewGuard(p.given.AllowPrivate)
	if err != nil {
		return fmt.Errorf("--allow-private: %w", err)
	}
	options := registry.Options{Transport: s.options.Transport, Guard: guard, Log: s.log, Token: s.tokenFor}
	if s.upstream != nil {
		options.WrapTransport = s.upstream.Marking
	}
	p.client = registry.NewClient(options)
	return nil
}

// viewOf is where a registry's providers or modules come from, if the server answers for it.
func (p *policy) viewOf(host svchost.Hostname, service string) (*cache.View, error) {
	if !p.serves(host) {
		return nil, protocol.Unserved(host)
	}
	return p.viewFor(service), nil
}

func (p *policy) modules(host svchost.Hostname) (*cache.View, error) {
	return p.viewOf(host, registry.ModulesService)
}

// provider fails if the server does not answer for its registry, or offers none of its versions.
func (p *policy) provider(address tfaddr.Provider) (protocol.Provider, error) {
	view, err := p.viewOf(address.Hostname, registry.ProvidersService)
	if err != nil {
		return protocol.Provider{}, err
	}
	return p.ruled(address, view)
}

// adopt puts a policy in force.
func (s *server) adopt(ctx context.Context, p *policy) {
	origin := p.client.Origin(registry.OriginOptions{Hosts: p.originHosts})
	p.views, p.redirects = s.newViews(p.client, origin), origin.Redirects()
	defaultBuild := func(registry.Package) cache.Choice { return cache.Choice{} }
	p.handlers = &protocol.Handlers{Provider: p.provider, Modules: p.modules, Choose: defaultBuild, Status: statusOf}
	p.screen = s.newScreen(p)
	p.handlers.ModuleRules = moduleRules{p.screen}
	if !p.gate.Open() {
		s.keys.update(ctx)
		p.handlers.Sign = func(path, caller string) string { return s.keys.sign(path, caller, p.namesRestricted(path)) }
	}
	p.handlers.Redirect = s.redirect
	p.router = s.routes(p)
	old := cmp.Or(s.policy.Swap(p), &policy{})
	if lines := p.gate.Tokens.DoubtfulLines(); len(lines) > 0 && !slices.Equal(lines, old.gate.Tokens.DoubtfulLines()) {
		s.log.Warn(`a "#" with no space before it is part of the token; to name a caller, write TOKEN # name`,
			zap.String("file", p.given.TokenFile), zap.Ints("lines", lines))
	}
	s.metrics.tokens.Set(float64(p.gate.Tokens.Len()))
}
