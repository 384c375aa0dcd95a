package mirror

import (
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/access"
	"github.com/tfcache/tfcache/mirror/internal/tier"
)

// callerReport tells callers who the server takes them for.
type callerReport struct {
	Caller access.Caller `json:"caller"`
	Scopes []string      `json:"scopes"`
	// Login says whether the server offers a sign-in, and Expires when the caller's ends.
	Login    bool            `json:"login"`
	Expires  time.Time       `json:"expires,omitzero"`
	Upstream *upstreamReport `json:"upstream,omitempty"`
}

type upstreamReport struct {
	URL   string    `json:"url"`
	Kind  tier.Kind `json:"kind"`
	Error string    `json:"error,omitempty"`
}

func (s *server) caller(w *protocol.Response, r *http.Request) error {
	p := s.policy.Load()
	who, err := s.identify(r, p, apiGroup)
	if err != nil { // it was revoked a moment ago
		return protocol.WithStatus(http.StatusUnauthorized, err)
	}
	report := callerReport{Caller: who.Caller, Scopes: strings.Fields(who.Scopes.String()), Login: p.login != nil, Expires: who.Expires.Truncate(time.Second)}
	if u := s.upstream; u != nil {
		failure := u.Ready(r.Context())
		if failure == nil {
			failure = u.Failure()
		}
		report.Upstream = &upstreamReport{URL: u.URL().String(), Kind: u.Kind()}
		if failure != nil {
			report.Upstream.Error = failure.Error()
		}
	}
	protocol.SendJSON(w, http.StatusOK, report)
	return nil
}

// accessRoutes adds the routes below [route.API] that concern callers and tiers.
func (s *server) accessRoutes(api chi.Router, p *policy) {
	below := func(path string) string { return strings.TrimPrefix(path, route.API) }
	protocol.Get(api, below(route.Caller), p.handlers.Handle(s.caller))
	protocol.Get(api, below(route.Tier), p.handlers.Handle(p.describe))
	if p.login != nil {
		protocol.Get(api, below(route.Logins), p.handlers.Handle(p.login.List))
		api.Delete(below(route.Logins), p.handlers.Handle(p.login.Revoke))
	}
}
