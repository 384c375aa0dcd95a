package mirror

import (
	"errors"
	"net/http"
	"slices"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/mirror/internal/access"
	"github.com/tfcache/tfcache/mirror/internal/page"
	"github.com/tfcache/tfcache/mirror/internal/tier"
	"github.com/tfcache/tfcache/registry"
)

// admit lets into a group of routes only the callers that the policy knows, and
// gives each request its caller's rights.
func (s *server) admit(p *policy, group string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(writer http.ResponseWriter, r *http.Request) {
			w := writer.(*protocol.Response)
			if _, fromTier := tier.MarkOf(r); fromTier {
				w.Header().Set(tier.Header, tier.Current)
			}
			who, err := s.identify(r, p, group)
			w.Group, w.Caller = group, string(who.Caller)
			if err != nil {
				p.refuse(w, r, group, err)
				return
			}
			restrictions, err := p.restrictionsFor(w, r, group)
			if err != nil {
				w.Fail(statusOf(err), err)
				return
			}
			if redirects := p.redirectHeader(); redirects != "" {
				w.Header().Set(registry.RedirectHeader, redirects)
			}
			next.ServeHTTP(w, rights.Rights{Scopes: who.Scopes, Restrictions: restrictions}.Attach(r))
		})
	}
}

// refuse answers a caller who is not let in, or could not be judged.
func (p *policy) refuse(w *protocol.Response, r *http.Request, group string, err error) {
	status := http.StatusUnauthorized
	switch {
	case errors.Is(err, access.ErrForbidden):
		status = http.StatusForbidden
	case errors.Is(err, access.ErrIssuerDown), errors.Is(err, access.ErrSessionsDown), errors.Is(err, errKeyUnknown):
		status = http.StatusServiceUnavailable
	default:
		w.Header().Add("WWW-Authenticate", `Bearer realm="tfcache"`)
		// This makes a browser ask for the token, in a dialog that would hide the way to sign in.
		if (group == pageGroup || group == apiGroup) && (p.login == nil || r.URL.Query().Has("token")) {
			w.Header().Add("WWW-Authenticate", `Basic realm="tfcache: give a token as the password"`)
		}
	}
	if page.IsVisit(r) {
		page.Refuse(w, r, page.Refusal{Status: status, Cause: err, Login: p.login != nil})
		return
	}
	w.Fail(status, err)
}

// identify names the caller by a file URL's signature, or else by a token.
func (s *server) identify(r *http.Request, p *policy, group string) (access.Identity, error) {
	if p.gate.Open() {
		if s.isOwnUser(r, p) {
			return access.Identity{Scopes: rights.AdminScopes()}, nil
		}
		return access.Identity{}, nil
	}
	if group == filesGroup && access.Signed(r.URL.Query()) {
		caller, err := s.keys.check(r.Context(), r.URL)
		if err == nil || r.Header.Get("Authorization") == "" {
			who := access.Identity{Caller: caller}
			if r.URL.Query().Has(readerParam) {
				who.Scopes = rights.ReadAllScopes() // the signature holds them to one path
			}
			return who, err
		}
	}
	return p.gate.Admit(r.Context(), r)
}

// proxyHeaders are those by which a proxy shows itself.
var proxyHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip"}

// isOwnUser reports whether a request to a server with no tokens comes from the
// server's own machine. Any sign of a proxy says that it may not, as does --no-tls.
func (s *server) isOwnUser(r *http.Request, p *policy) bool {
	proxied := slices.ContainsFunc(proxyHeaders, func(name string) bool { return len(r.Header[name]) > 0 })
	return s.address.IP.IsLoopback() && !s.options.NoTLS && !p.given.AllowAnonymous && !proxied
}
