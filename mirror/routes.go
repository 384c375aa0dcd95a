package mirror

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/mirror/internal/access"
	"github.com/tfcache/tfcache/registry"
)

// ServeHTTP is the one door to every route. Nothing but the health checks is
// reached without passing the gate.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began, x, id := time.Now(), &exchange{ResponseWriter: w}, s.requestID(r)
	x.Header()["X-Request-Id"] = []string{id}
	if s.draining.Load() {
		x.Header().Set("Connection", "close") // the next request finds another replica
	}

	kind := kindOf(r.URL.Path)
	if kind == healthRoute {
		s.health(x, r)
	} else if p := s.policy.Load(); s.admit(x, r, p.gate, kind) {
		if p.redirects != "" {
			x.Header().Set(registry.RedirectHeader, p.redirects)
		}
		if !p.protocols.answerAgain(x, r) {
			p.routes.ServeHTTP(x, r)
		}
	}

	x.WriteHeader(http.StatusOK)
	took := time.Since(began)
	s.metrics.observe(kind, x, took)
	s.logRequest(x, r, kind, id, took)
}

func (s *server) routes(p *policy) http.Handler {
	router := newRouter()
	p.protocols.route(router)
	get(router, "/metrics", s.metrics.handler.ServeHTTP)
	get(router, "/api/v1/status", p.protocols.handle(s.status))
	get(router, "/api/v1/packages", p.protocols.handle(s.packages))
	router.Post("/"+serverapi.Path, p.protocols.handle(s.jobs.post))
	get(router, "/"+serverapi.Path+"/{id}", p.protocols.handle(s.jobs.get))
	routePage(router)
	return router
}

// health looks at no origin and no bucket: a server that has lost either still
// serves what it holds, and must not be taken out of service.
func (s *server) health(x *exchange, r *http.Request) {
	x.Header().Set("Content-Type", "text/plain; charset=utf-8")
	x.Header().Set("Cache-Control", "no-store")
	text := "ok\n"
	if r.URL.Path == "/readyz" && s.draining.Load() {
		x.WriteHeader(http.StatusServiceUnavailable)
		text = "draining\n"
	}
	_, _ = io.WriteString(x, text)
}

// admit names the caller, or answers the request itself and returns false.
func (s *server) admit(x *exchange, r *http.Request, gate access.Gate, kind routeKind) bool {
	if gate.Open() {
		return true
	}
	var err error
	if query := r.URL.Query(); kind == filesRoute && access.Signed(query) {
		if x.caller, err = s.key.Load().Check(r.URL.Path, query, s.now()); err == nil {
			return true
		}
	}
	if err == nil || r.Header.Get("Authorization") != "" {
		if x.caller, err = gate.Admit(r.Context(), r); err == nil {
			return true
		}
	}

	status := http.StatusUnauthorized
	switch {
	case errors.Is(err, access.ErrForbidden):
		status = http.StatusForbidden
	case errors.Is(err, access.ErrIssuerDown):
		status = http.StatusServiceUnavailable
	default:
		x.Header().Add("WWW-Authenticate", `Bearer realm="tfcache"`)
		if kind == pageRoute || kind == apiRoute { // makes a browser ask for the token
			x.Header().Add("WWW-Authenticate", `Basic realm="tfcache: give a token as the password"`)
		}
	}
	x.fail(status, err)
	return false
}

// routeKind is a group of routes, and their label in the metrics.
type routeKind string

const (
	mirrorRoute    routeKind = "mirror"
	providersRoute routeKind = "providers"
	modulesRoute   routeKind = "modules"
	filesRoute     routeKind = "files"
	apiRoute       routeKind = "api"
	metricsRoute   routeKind = "metrics"
	healthRoute    routeKind = "health"
	pageRoute      routeKind = "page" // and any path that is no route
)

func kindOf(path string) routeKind {
	switch {
	case strings.HasPrefix(path, "/v1/mirror/"):
		return mirrorRoute
	case strings.HasPrefix(path, filesPath):
		return filesRoute
	case strings.HasPrefix(path, "/v1/providers/"):
		return providersRoute
	case strings.HasPrefix(path, "/v1/modules/"):
		return modulesRoute
	case strings.HasPrefix(path, "/api/"):
		return apiRoute
	case path == "/metrics":
		return metricsRoute
	case path == "/healthz", path == "/readyz":
		return healthRoute
	default:
		return pageRoute
	}
}
