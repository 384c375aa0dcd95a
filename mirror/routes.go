package mirror

import (
	"errors"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/page"
	"github.com/tfcache/tfcache/mirror/internal/tier"
)

// A group of routes has a name, which is its label in the metrics. These groups get special treatment.
const (
	filesGroup   = "files"
	apiGroup     = "api"
	metricsGroup = "metrics"
	loginGroup   = "login"
	healthGroup  = "health"
	pageGroup    = "page" // and any path that is no route
)

// routes builds the router for one policy. Only the health checks, discovery and signing in need no token.
func (s *server) routes(p *policy) chi.Router {
	router, h := protocol.NewRouter(), p.handlers
	router.Use(s.observe, s.countDownloads)
	router.HandleFunc(route.Health, s.health)
	router.HandleFunc(route.Ready, s.health)
	if p.login != nil {
		router.With(labelled(loginGroup)).Route(route.OAuth, p.login.Routes)
	}

	group := func(prefix, name string, add func(chi.Router), more ...func(http.Handler) http.Handler) {
		router.Route(prefix, func(group chi.Router) {
			group.Use(append(chi.Middlewares{s.admit(p, name)}, more...)...)
			add(group)
		})
	}
	replies, own := &replyCache{now: s.now, upstream: s.upstream}, s.ownRegistry(p)
	protocol.Get(router.With(notAsPublicRegistry), route.Discovery, p.discovery)
	group(route.Published, "published", own.Routes(false), notAsPublicRegistry)
	group(route.WithWithdrawn, "published", own.Routes(true), notAsPublicRegistry)
	group(route.Mirror, "mirror", h.MirrorRoutes, s.ownHost(p, own.MirrorRoutes), replies.repeat)
	group(route.Providers, "providers", h.ProviderRoutes, s.ownHost(p, own.ProviderRoutes), replies.repeat)
	group(route.Modules, "modules", h.ModuleRoutes, s.ownHost(p, own.ModuleRoutes), replies.repeat)
	group(route.Files, filesGroup, own.FileRoutes, batchWrites)
	group(route.Clients, "clients", s.clientSite(p).Routes, batchWrites)
	group(route.API, apiGroup, func(api chi.Router) {
		protocol.Get(api, belowAPI(route.Status), h.Handle(s.status))
		protocol.Get(api, belowAPI(route.Packages), h.Handle(s.packages))
		protocol.Get(api, belowAPI(route.Rules), h.Handle(p.tellRules))
		protocol.Get(api, belowAPI(route.Releases), h.Handle(p.tellReleases))
		protocol.Get(api, belowAPI(route.Warm)+"/{id}", h.Handle(s.jobs.get))
		api.Post(belowAPI(route.Warm), h.Handle(s.jobs.post))
		protocol.Get(api, belowAPI(route.Uses), h.Handle(s.listUses))
		api.Post(belowAPI(route.Uses), h.Handle(s.takeReport))
		s.hosting.Routes(api, h)
		s.accessRoutes(api, p)
		s.pageAPIRoutes(api, h)
		protocol.Get(api, belowAPI(route.Redirect), h.Handle(s.tellRedirect))
	})
	group(route.Metrics, metricsGroup, func(metrics chi.Router) { protocol.Get(metrics, "/", s.metrics.handler.ServeHTTP) })
	group("/", pageGroup, page.Routes)
	return router
}

// belowAPI is a path as the router of [route.API] sees it.
func belowAPI(path string) string { return strings.TrimPrefix(path, route.API) }

// labelled names a group of routes that admit does not guard.
func labelled(group string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.(*protocol.Response).Group = group
			next.ServeHTTP(w, r)
		})
	}
}

func statusOf(err error) int {
	if errors.Is(err, tier.ErrLoop) {
		return http.StatusLoopDetected
	}
	if _, refused := errors.AsType[*rules.Refusal](err); refused {
		return http.StatusForbidden
	}
	return protocol.StatusOf(err)
}
