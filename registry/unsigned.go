package registry

import (
	"context"
	"fmt"

	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// unsignedError is a tfcache server's answer for a package that it holds with no
// signature, such as one imported from a mirror's folder. The registry protocol cannot
// carry such a package, so the server offers it by the mirror protocol alone.
type unsignedError struct {
	server string
	digest string
}

func (e *unsignedError) Error() string {
	return fmt.Sprintf("the server %s has that package with no signature, so only %s/ offers it", e.server, route.Mirror)
}

// Unwrap keeps it a miss where the server was reached as a registry, through a host block.
func (e *unsignedError) Unwrap() error { return ErrNotFound }

// unsignedEvidence asks the server's mirror for the package that it has named.
func (p protocol) unsignedEvidence(ctx context.Context, services Services, pkg Package, said *unsignedError) (Evidence, error) {
	evidence, err := p.client.Mirror(p.server.JoinPath(route.Mirror)).Evidence(ctx, services, pkg)
	if err != nil {
		return Evidence{}, err
	}
	evidence.askedAt = services.URLs[ProvidersService]
	evidence.Digest, err = ParseDigest(said.digest)
	if err != nil {
		return Evidence{}, &OutageError{Host: said.server, Cause: permanent{fmt.Errorf("its %s header %w", route.UnsignedHeader, err)}}
	}
	return evidence, nil
}
