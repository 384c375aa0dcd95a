package mirror

import (
	"fmt"
	"net/http"

	"github.com/tfcache/tfcache/registry"
)

// The provider registry protocol. Replies are the origin's, so that the client
// checks the origin's signature itself and writes its usual lock file.

func (p *protocols) registryVersions(x *exchange, r *http.Request) ([]byte, error) {
	list, err := p.listing(x, r)
	return list.Reply(), err
}

func (p *protocols) registryRecord(x *exchange, r *http.Request) ([]byte, error) {
	provider, err := p.requested(r)
	if err != nil {
		return nil, err
	}
	pkg, err := provider.build(param(r, "version"), param(r, "os")+"_"+param(r, "arch"))
	if err != nil {
		return nil, err
	}
	evidence, err := provider.view.Evidence(r.Context(), pkg, p.choose(pkg))
	if err != nil {
		return nil, err
	}
	if evidence.Mirrored {
		return nil, fmt.Errorf("a signature for %s was %w: it came from a mirror, so only /v1/mirror/ offers it", pkg, registry.ErrNotFound)
	}
	link := func(name string) string { return p.link(x, r, providerFilePath(pkg, evidence.Digest, name)) }
	return evidence.Reply(link(pkg.ArchiveName()), link(sumsName), link(signatureName)), nil
}
