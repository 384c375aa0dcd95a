package mirror

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/page"
	"github.com/tfcache/tfcache/registry"
)

// pageAPIRoutes adds the routes below [route.API] that only the page reads.
func (s *server) pageAPIRoutes(api chi.Router, h *protocol.Handlers) {
	protocol.Get(api, belowAPI(route.Signers), h.Handle(s.signers))
	protocol.Get(api, belowAPI(route.Verdict), h.Handle(s.verdict))
	protocol.Get(api, belowAPI(route.PublishedAPI)+"/modules/{namespace}/{name}/{system}/{version}/readme", h.Handle(s.readme))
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

// verdict says why the rules keep a version from a client, if they do. The waiting time
// counts from the date in the query, which the page has for what is published here.
func (s *server) verdict(w *protocol.Response, r *http.Request) error {
	query := r.URL.Query()
	name, namespace, err := ruledName(query)
	if err != nil {
		return protocol.Malformed(errors.New("give ?provider=host/namespace/type or ?module=host/namespace/name/system"))
	}
	if err := rights.Of(r).CheckRead(namespace); err != nil {
		return err
	}
	var verdict struct {
		Refusal    string    `json:"refusal,omitempty"`
		WaitsUntil time.Time `json:"waits_until,omitzero"`
	}
	inForce, version := s.policy.Load().rulesInForce(), query.Get("version")
	released, _ := time.Parse(time.RFC3339, query.Get("published")) // with no date, nothing waits
	if refusal := inForce.Check(name, version); refusal != nil {
		verdict.Refusal = refusal.Error()
	} else if wait := inForce.Wait(name, version, released, s.now()); wait != nil {
		verdict.WaitsUntil = wait.Until
	}
	protocol.SendJSON(w, http.StatusOK, verdict)
	return nil
}

func ruledName(query url.Values) (_ rules.Name, namespace string, _ error) {
	if query.Has("module") {
		module, err := hostname.Module(query.Get("module"))
		if err != nil {
			return rules.Name{}, "", err
		}
		return rules.RegistryModule(module.Package), module.Package.Namespace, nil
	}
	provider, err := hostname.Provider(query.Get("provider"))
	if err != nil || !provider.HasKnownNamespace() {
		return rules.Name{}, "", cmp.Or(err, errors.New("it has no namespace"))
	}
	return rules.Provider(provider), provider.Namespace, nil
}
