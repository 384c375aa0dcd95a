package registry

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"strings"

	svchost "github.com/hashicorp/terraform-svchost"
)

// A host block can redirect a host's providers or modules to another registry,
// which may have other packages under the same names. Each place therefore has a
// name of its own, its "via", under which a cache keeps what came from it.

const (
	viaOrigin      = "origin"
	redirectPrefix = "host-"
)

// RedirectHeader is how a tfcache server tells runners that it has host blocks
// of its own. Its value is that of [Origin.Redirects].
const RedirectHeader = "Tfcache-Redirect"

// IsRedirect reports whether a via names a place that a host block leads to.
func IsRedirect(via string) bool {
	hash, ok := strings.CutPrefix(via, redirectPrefix)
	return ok && len(hash) == 16 && strings.Trim(hash, "0123456789abcdef") == ""
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// canonicalURL spells a service's URL so that URLs which lead to the same requests are
// equal. It is empty if the service is missing or not valid.
func (s Services) canonicalURL(service string) string {
	base, err := s.base(service)
	if err != nil {
		return ""
	}
	return site(base) + base.ResolveReference(&url.URL{Path: "./"}).EscapedPath()
}

// ViaFor names the place from which one of a host's services is fetched. It is
// [Origin.Via] unless a host block redirects the service, or hides it.
func (o *Origin) ViaFor(host svchost.Hostname, service string) string {
	block, ok := o.fixed[host]
	if !ok {
		return viaOrigin
	}
	canonicalURL := block.canonicalURL(service)
	// A block hides all of a host's services, so one that redirects modules restates
	// the providers' URL. Only the public registries' own URLs are known without asking.
	if host == OpenTofuHost || host == TerraformHost {
		if canonicalURL == site(discoveryURL(host))+"/v1/"+strings.TrimSuffix(service, ".v1")+"/" {
			return viaOrigin
		}
	}
	return redirectPrefix + shortHash(canonicalURL)
}

// ViaFor is [Server.Via]. If the server itself redirects the host, its answers
// say so: see [RedirectError].
func (s *Server) ViaFor(svchost.Hostname, string) string { return viaOrigin }

// ViaFor is [Mirror.Via]: host blocks do not apply to a mirror.
func (m *Mirror) ViaFor(svchost.Hostname, string) string { return m.Via() }

// ViaFor is the server's, unless the user's host block leads somewhere else.
// The server is then not asked, since it would give other packages.
func (f *Fallback) ViaFor(host svchost.Hostname, service string) string {
	if f.server.isTargetOf(f.origin, host, service) {
		return viaOrigin
	}
	return f.origin.ViaFor(host, service)
}

// isTargetOf reports whether a host block leads to this very server.
func (s *Server) isTargetOf(origin *Origin, host svchost.Hostname, service string) bool {
	block, ok := origin.fixed[host]
	if !ok {
		return false
	}
	routes, _ := s.Fixed(host)
	return block.canonicalURL(service) == routes.canonicalURL(service)
}

// Redirects lists what the host blocks redirect, for [RedirectHeader]. It names
// no URL, and is empty if nothing is redirected.
func (o *Origin) Redirects() string {
	redirects := url.Values{}
	for host := range o.fixed {
		for _, service := range []string{ProvidersService, ModulesService} {
			if via := o.ViaFor(host, service); via != viaOrigin {
				redirects.Set(host.String()+"/"+service, via)
			}
		}
	}
	return redirects.Encode()
}

// RedirectError takes the place of a tfcache server's answer if that did not come
// from where [Services.Via] says. The caller asks again with the right Via.
type RedirectError struct {
	// Route is the server's URL for the host's service.
	Route string
	// Via names the place that the server's answers come from.
	Via string
}

func (e *RedirectError) Error() string {
	return fmt.Sprintf("the server at %s has changed where it fetches from; try again", e.Route)
}

// fetchFrom gets one of a service's documents, and checks where it came from.
func (p protocol) fetchFrom(ctx context.Context, services Services, service string, r request, spec documentSpec) (document, error) {
	doc, err := p.client.fetch(ctx, r, spec)
	if err != nil || p.server == nil || services.Via == "" {
		return doc, err
	}
	said := &RedirectError{Route: services.URLs[service], Via: viaOrigin}
	redirects, _ := url.ParseQuery(doc.header.Get(RedirectHeader))
	if target := redirects.Get(services.Host.String() + "/" + service); target != "" {
		// One URL can mean different things on two servers' networks.
		said.Via = redirectPrefix + shortHash(services.canonicalURL(service)+" "+target)
	}
	if said.Via != services.Via {
		return document{}, said
	}
	return doc, nil
}
