package mirror

import (
	"errors"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/access"
	"github.com/tfcache/tfcache/registry"
)

// A group of routes has a name, which is its label in the metrics. These groups get special treatment.
const (
	filesGroup   = "files"
	apiGroup     = "api"
	metricsGroup = "metrics"
	healthGroup  = "health"
	pageGroup    = "page" // and any path that is no route
)

// routes builds the router for one policy. Only the health checks need no token.
func (s *server) routes(p *policy) chi.Router {
	router, h := protocol.NewRouter(), p.handlers
	router.Use(s.observe)
	router.HandleFunc(route.Health, s.health)
	router.HandleFunc(route.Ready, s.health)

	group := func(prefix, name string, add func(chi.Router), more ...func(http.Handler) http.Handler) {
		router.Route(prefix, func(group chi.Router) {
			group.Use(append(chi.Middlewares{s.admit(p, name)}, more...)...)
			add(group)
		})
	}
	replies := &replyCache{now: s.now}
	group(route.Mirror, "mirror", h.MirrorRoutes, replies.repeat)
	group(route.Providers, "providers", h.ProviderRoutes, replies.repeat)
	group(route.Modules, "modules", h.ModuleRoutes, replies.repeat)
	group(route.Files, filesGroup, h.FileRoutes, batchWrites)
	group(route.API, apiGroup, func(api chi.Router) {
		below := func(path string) string { return strings.TrimPrefix(path, route.API) }
		protocol.Get(api, below(route.Status), h.Handle(s.status))
		protocol.Get(api, below(route.Packages), h.Handle(s.packages))
		protocol.Get(api, below(route.Warm)+"/{id}", h.Handle(s.jobs.get))
		api.Post(below(route.Warm), h.Handle(s.jobs.post))
	})
	group(route.Metrics, metricsGroup, func(metrics chi.Router) { protocol.Get(metrics, "/", s.metrics.handler.ServeHTTP) })
	group("/", pageGroup, pageRoutes)
	return router
}

// admit lets into a group of routes only the callers that the policy knows.
func (s *server) admit(p *policy, group string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(writer http.ResponseWriter, r *http.Request) {
			w := writer.(*protocol.Response)
			caller, err := s.identify(r, p.gate, group)
			w.Group, w.Caller = group, string(caller)
			switch {
			case err == nil:
				if p.redirects != "" {
					w.Header().Set(registry.RedirectHeader, p.redirects)
				}
				next.ServeHTTP(w, r)
			case errors.Is(err, access.ErrForbidden):
				w.Fail(http.StatusForbidden, err)
			case errors.Is(err, access.ErrIssuerDown), errors.Is(err, errKeyUnknown):
				w.Fail(http.StatusServiceUnavailable, err)
			default:
				w.Header().Add("WWW-Authenticate", `Bearer realm="tfcache"`)
				if group == pageGroup || group == apiGroup { // makes a browser ask for the token
					w.Header().Add("WWW-Authenticate", `Basic realm="tfcache: give a token as the password"`)
				}
				w.Fail(http.StatusUnauthorized, err)
			}
		})
	}
}

// identify names the caller by a file URL's signature, or else by a token.
func (s *server) identify(r *http.Request, gate access.Gate, group string) (access.Caller, error) {
	if group == filesGroup && !gate.Open() && access.Signed(r.URL.Query()) {
		caller, err := s.keys.check(r.Context(), r.URL)
		if err == nil || r.Header.Get("Authorization") == "" {
			return caller, err
		}
	}
	return gate.Admit(r.Context(), r)
}

func statusOf(err error) int {
	if _, refused := errors.AsType[*rules.Refusal](err); refused {
		return http.StatusForbidden
	}
	return protocol.StatusOf(err)
}
