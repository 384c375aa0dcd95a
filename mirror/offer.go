package mirror

import (
	"context"
	"fmt"
	"net/http"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/mirror/internal/rules"
	"github.com/tfcache/tfcache/registry"
)

// offer is a provider that the server has no rule against, and where it is.
type offer struct {
	address tfaddr.Provider
	view    *cache.View
	rules   rules.Provider
}

func (p *protocols) offer(address tfaddr.Provider) (o offer, err error) {
	o.address = address
	if o.view, err = p.views(address); err != nil {
		return o, err
	}
	o.rules, err = p.rules.For(address)
	return o, err
}

// requested returns the provider that the request's path names.
func (p *protocols) requested(r *http.Request) (offer, error) {
	// Terraform looks here for a hint when a provider is missing.
	if param(r, "namespace") == "-" {
		return offer{}, fmt.Errorf("a provider with no namespace is %w", registry.ErrNotFound)
	}
	// Clients put a host in a path as punycode, which an address may not hold.
	address, err := registry.ParseProvider(svchost.ForDisplay(param(r, "host"))+"/"+param(r, "namespace")+"/"+param(r, "type"), "")
	if err != nil {
		return offer{}, malformed(err)
	}
	return p.offer(address)
}

// version parses a version, and checks it against the rules.
func (o offer) version(text string) (versions.Version, error) {
	version, err := registry.ParseVersion(text)
	if err != nil {
		return version, malformed(err)
	}
	return version, o.rules.Check(version)
}

// build parses the rest of a package's name, and checks it against the rules.
func (o offer) build(versionText, platformText string) (registry.Package, error) {
	platform, err := registry.ParsePlatform(platformText)
	if err != nil {
		return registry.Package{}, malformed(err)
	}
	version, err := o.version(versionText)
	return registry.Package{Provider: o.address, Version: version, Platform: platform}, err
}

// listing is the answer to a caller that asks for versions. A client stops at a
// list that lacks the one it wants, so the log names the rules.
func (p *protocols) listing(x *exchange, r *http.Request) (registry.VersionList, error) {
	provider, err := p.requested(r)
	if err != nil {
		return registry.VersionList{}, err
	}
	x.rules = provider.rules.Limits()
	return provider.versions(r.Context(), cache.Freshness{Refresh: wantsFresh(r)})
}

// versions lists those that the rules leave. If they leave none, the error names a rule.
func (o offer) versions(ctx context.Context, freshness cache.Freshness) (registry.VersionList, error) {
	all, err := o.view.Versions(ctx, o.address, freshness)
	if err != nil {
		return all, err
	}
	var refusal error
	left := all.Only(func(version versions.Version, _ registry.Platform) bool {
		err := o.rules.Check(version)
		if err != nil {
			refusal = err
		}
		return err == nil
	})
	if refusal != nil && len(left.Versions()) == 0 {
		return left, refusal
	}
	return left, nil
}
