// Package login signs people in through the organisation's identity provider, for
// "tofu login", "terraform login" and the page.
//
// The clients keep one token for ever and never refresh it, so the provider's own
// short-lived tokens are of no use to them. The server therefore stands between:
// it is an OAuth server to the client and an OIDC client to the provider, and gives
// out a token of its own, which names a [Session] in the store that replicas share.
package login

import (
	"context"
	"errors"
	"time"

	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/access"
)

// DefaultLife is how long a sign-in lasts unless the operator says otherwise.
const DefaultLife = 24 * time.Hour

// The ports on which a client may wait for the browser.
const firstPort, lastPort = 10000, 10010

// Service is the settings of sign-in, under one policy.
type Service struct {
	Issuer *access.Issuer
	// ClientSecret is empty if the provider knows the server as a public client.
	ClientID, ClientSecret string
	// Required and Grants are applied to a session's claims at every request, so
	// that a change of either binds those who have already signed in.
	Required access.Conditions
	Grants   access.Grants
	Life     time.Duration
	Sessions *Sessions
}

// Discovery is the value of "login.v1" in a discovery document.
type Discovery struct {
	Client     string   `json:"client"`
	GrantTypes []string `json:"grant_types"`
	Authz      string   `json:"authz"`
	Token      string   `json:"token"`
	Ports      [2]int   `json:"ports"`
}

// Discovery is nil for a nil Service.
func (s *Service) Discovery() *Discovery {
	if s == nil {
		return nil
	}
	return &Discovery{"tfcache", []string{"authz_code"}, route.Authorize, route.Token, [2]int{firstPort, lastPort}}
}

// Admit names the holder of a token that a sign-in gave.
func (s *Service) Admit(ctx context.Context, token string) (access.Identity, error) {
	session, err := s.Sessions.find(ctx, token)
	if err != nil && !errors.Is(err, errNoSession) {
		return access.Identity{}, err
	}
	if err != nil || !s.stands(session) {
		return access.Identity{}, access.Unknown(`this sign-in has expired or was revoked; run "tofu login" or "terraform login" for this host again`)
	}
	who := access.Identity{Caller: session.Caller, Scopes: s.Grants.Scopes(session.Claims), Expires: s.end(session)}
	return who, s.Required.Check(session.Claims)
}

// stands reports whether a session is unexpired, and from the provider now in use.
func (s *Service) stands(session Session) bool {
	return session.Issuer == s.Issuer.URL() && session.ClientID == s.ClientID && s.Sessions.now().Before(s.end(session))
}

// end obeys a life that has been shortened since the sign-in, but not one that has been lengthened.
func (s *Service) end(session Session) time.Time {
	if sooner := session.Created.Add(s.Life); sooner.Before(session.Expires) {
		return sooner
	}
	return session.Expires
}
