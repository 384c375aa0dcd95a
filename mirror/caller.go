package mirror

import (
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// caller tells callers who the server takes them for.
func (s *server) caller(w *protocol.Response, r *http.Request) error {
	p := s.policy.Load()
	who, err := s.identify(r, p, apiGroup)
	if err != nil { // it was revoked a moment ago
		return protocol.WithStatus(http.StatusUnauthorized, err)
	}
	report := serverapi.Caller{Name: string(who.Caller), Scopes: strings.Fields(who.Scopes.String()), Login: p.login != nil, Expires: who.Expires.Truncate(time.Second)}
	if u := s.upstream; u != nil {
		failure := u.Ready(r.Context())
		if failure == nil {
			failure = u.Failure()
		}
		report.Upstream = &serverapi.Upstream{URL: u.URL().String(), Kind: string(u.Kind())}
		if failure != nil {
			report.Upstream.Error = failure.Error()
		}
	}
	protocol.SendJSON(w, http.StatusOK, report)
	return nil
}

// accessRoutes adds the routes below [route.API] that concern callers and tiers.
func (s *server) accessRoutes(api chi.Router, p *policy) {
	protocol.Get(api, belowAPI(route.Caller), p.handlers.Handle(s.caller))
	protocol.Get(api, belowAPI(route.Tier), p.handlers.Handle(p.describe))
	if p.login != nil {
		protocol.Get(api, belowAPI(route.Logins), p.handlers.Handle(p.login.List))
		api.Delete(belowAPI(route.Logins), p.handlers.Handle(p.login.Revoke))
	}
}
