package protocol

import (
	"context"
	"fmt"
	"net/http"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/registry"
)

// Provider is one that the server offers, and where it comes from.
type Provider struct {
	Address tfaddr.Provider
	View    *cache.View
	// Check returns why a version is not offered, or nil.
	Check func(versions.Version) error
	// Rules names, for the log, the rules that Check applies.
	Rules string
	// Relist, if it is not nil, lists again the withdrawn versions that the caller has locked or pinned.
	Relist func(registry.VersionList) registry.VersionList
	// Screen, if it is not nil, finds the versions that a range may choose.
	Screen func(context.Context, registry.VersionList) (screen.Result[versions.Version], error)
}

// requestedProvider returns the provider that the request's path names.
func (h *Handlers) requestedProvider(r *http.Request) (Provider, error) {
	// Terraform looks here for a hint when a provider is missing.
	if param(r, "namespace") == "-" {
		return Provider{}, fmt.Errorf("a provider with no namespace is %w", registry.ErrNotFound)
	}
	// Clients put a host in a path as punycode, which an address may not hold.
	address, err := registry.ParseProvider(svchost.ForDisplay(param(r, "host"))+"/"+param(r, "namespace")+"/"+param(r, "type"), "")
	if err != nil {
		return Provider{}, Malformed(err)
	}
	if err := rights.Of(r).CheckRead(address.Namespace); err != nil {
		return Provider{}, err
	}
	return h.Provider(address)
}

// parseVersion also checks that the version is offered.
func (p Provider) parseVersion(text string) (versions.Version, error) {
	version, err := registry.ParseVersion(text)
	if err != nil {
		return version, Malformed(err)
	}
	return version, p.Check(version)
}

// parsePackage also checks that the version is offered.
func (p Provider) parsePackage(versionText, platformText string) (registry.Package, error) {
	platform, err := registry.ParsePlatform(platformText)
	if err != nil {
		return registry.Package{}, Malformed(err)
	}
	version, err := p.parseVersion(versionText)
	return registry.Package{Provider: p.Address, Version: version, Platform: platform}, err
}

// listVersions notes the rules for the log, because a client that misses its
// version in the list never asks for it, and so is never told why.
func (h *Handlers) listVersions(w *Response, r *http.Request) (registry.VersionList, error) {
	provider, err := h.requestedProvider(r)
	if err != nil {
		return registry.VersionList{}, err
	}
	w.Rules = provider.Rules
	freshness := cache.Freshness{Refresh: WantsFresh(r)}
	if CallerWaits(r) {
		return provider.Versions(r.Context(), freshness)
	}
	return provider.VersionsForRanges(r.Context(), freshness)
}

func (p Provider) unscreened(ctx context.Context, freshness cache.Freshness) (registry.VersionList, error) {
	list, err := p.View.Versions(ctx, p.Address, freshness)
	if p.Relist != nil {
		list = p.Relist(list)
	}
	return list, err
}

// Versions lists those that are offered. If the rules leave none, the error names a rule.
func (p Provider) Versions(ctx context.Context, freshness cache.Freshness) (registry.VersionList, error) {
	all, err := p.unscreened(ctx, freshness)
	if err != nil {
		return all, err
	}
	var refusal error
	left := all.Only(func(version versions.Version, _ registry.Platform) bool {
		err := p.Check(version)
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

// The provider registry protocol. Replies are the origin's, so that the client
// checks the origin's signature itself and writes its usual lock file.

func (h *Handlers) registryVersions(w *Response, r *http.Request) ([]byte, error) {
	list, err := h.listVersions(w, r)
	return list.Reply(), err
}

func (h *Handlers) registryRecord(w *Response, r *http.Request) ([]byte, error) {
	provider, err := h.requestedProvider(r)
	if err != nil {
		return nil, err
	}
	pkg, err := provider.parsePackage(param(r, "version"), param(r, "os")+"_"+param(r, "arch"))
	if err != nil {
		return nil, err
	}
	evidence, err := provider.View.Evidence(r.Context(), pkg, h.Choose(pkg))
	if err != nil {
		return nil, err
	}
	if evidence.Mirrored {
		w.Header().Set(route.UnsignedHeader, evidence.Digest.String())
		return nil, fmt.Errorf("a signature for %s was %w: it came from a mirror, so only /v1/mirror/ offers it", pkg, registry.ErrNotFound)
	}
	link := func(name string) string { return h.link(w, r, providerFilePath(pkg, evidence.Digest, name)) }
	return evidence.Reply(link(pkg.ArchiveName()), link(sumsName), link(signatureName)), nil
}
