package mirror

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/uses"
)

// readRestricted reads the namespaces that this server itself restricts.
func (p *policy) readRestricted() error {
	given := p.given
	if len(given.Restrict) > 0 && given.TokenFile == "" && given.OIDCIssuer == "" && given.LoginClientID == "" {
		return remedy.Add(errors.New("--restrict needs callers who can be told apart"), "give --token-file or --oidc-issuer")
	}
	for _, text := range given.Restrict {
		namespace, err := rights.ParseNamespace(text)
		if err != nil {
			return fmt.Errorf("--restrict: %w", err)
		}
		p.restricted = append(p.restricted, namespace)
	}
	return nil
}

// restrictions is nil where every namespace is open. On a tier, its answers follow
// the upstream's, and so may change during a request.
func (p *policy) restrictions() rights.Restrictions {
	if len(p.restricted) == 0 && p.upstream == nil {
		return nil
	}
	return p.audience
}

func (p *policy) audience(namespace string) (rights.Audience, error) {
	own := rights.Everybody
	if slices.Contains(p.restricted, namespace) {
		own = rights.Readers
	}
	if p.upstream == nil {
		return own, nil
	}
	inherited, err := p.upstream.Audience(namespace)
	if inherited == rights.Readers && p.gate.Open() {
		inherited = rights.Nobody // a tier with no tokens cannot tell a reader from anybody else
	}
	return max(own, inherited), err
}

// restrictsAlone reports whether a tier restricts a package that its upstream, if told of it, might show to anybody.
func (p *policy) restrictsAlone(pkg uses.Package) bool {
	namespace, _ := pkg.Namespace()
	namespace = rights.Fold(namespace)
	return slices.Contains(p.restricted, namespace) && p.upstream.Inherited().Audience(namespace) == rights.Everybody
}

// namesRestricted reports whether any part of a file's path is a restricted
// namespace. The handler that asks for its signature has then let in a reader.
func (p *policy) namesRestricted(path string) bool {
	return p.restrictions() != nil && slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool {
		audience, err := p.audience(rights.Fold(part))
		return err == nil && audience == rights.Readers
	})
}
