package protocol

import (
	"fmt"
	"net/http"

	"github.com/tfcache/tfcache/registry"
)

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
	evidence, err := provider.View.Evidence(r.Context(), pkg, h.choice(pkg))
	if err != nil {
		return nil, err
	}
	if evidence.Mirrored {
		return nil, fmt.Errorf("a signature for %s was %w: it came from a mirror, so only /v1/mirror/ offers it", pkg, registry.ErrNotFound)
	}
	link := func(name string) string { return h.link(w, r, providerFilePath(pkg, evidence.Digest, name)) }
	return evidence.Reply(link(pkg.ArchiveName()), link(sumsName), link(signatureName)), nil
}
