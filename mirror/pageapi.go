package mirror

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/page"
	"github.com/tfcache/tfcache/registry"
)

// pageAPIRoutes adds the routes below [route.API] that only the page reads.
func (s *server) pageAPIRoutes(api chi.Router, h *protocol.Handlers) {
	protocol.Get(api, strings.TrimPrefix(route.Signers, route.API), h.Handle(s.signers))
	protocol.Get(api, strings.TrimPrefix(route.PublishedAPI, route.API)+"/modules/{namespace}/{name}/{system}/{version}/readme", h.Handle(s.readme))
}

// readme gives a published module's README as HTML that is safe to show.
func (s *server) readme(w *protocol.Response, r *http.Request) error {
	detail, err := s.hosting.Describe(r, published.Module)
	if err == nil {
		protocol.SendJSON(w, http.StatusOK, map[string]string{"html": page.Readme(detail.Readme)})
	}
	return err
}

// signers gives the id of the key that signed each cached archive of a provider's version, by
// the archive's digest. An id is empty where nothing signed it. No origin is asked.
func (s *server) signers(w *protocol.Response, r *http.Request) error {
	query, p := r.URL.Query(), s.policy.Load()
	signers := map[string]string{}
	for _, stored := range s.inventory.list(recentList).providers {
		pkg, digest := stored.Package, stored.Digest.String()
		if pkg.Provider.String() != query.Get("provider") || pkg.Version.String() != query.Get("version") ||
			!p.offers(r, pkg.Provider.Hostname, pkg.Provider.Namespace, registry.ProvidersService, stored.Via) {
			continue
		}
		evidence, err := s.cache.Store.Evidence(r.Context(), stored.Archive.Archive)
		if err != nil {
			continue // the page says that this one is not known
		}
		if verdict, err := evidence.Verify(registry.Policy{}); err == nil {
			signers[digest] = cmp.Or(signers[digest], verdict.Signer)
		}
	}
	protocol.SendJSON(w, http.StatusOK, map[string]map[string]string{"signers": signers})
	return nil
}
