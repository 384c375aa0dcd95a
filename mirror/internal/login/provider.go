package login

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/access"
)

// The server as an OIDC client, to the identity provider.

const (
	// attemptCookie starts a cookie's name. The state follows, so that two tabs can sign in at once.
	attemptCookie = access.Cookie + "-"
	attemptLife   = 10 * time.Minute
)

// attempt is a sign-in that is under way. The browser carries it in a cookie, so any
// replica can finish it, only that browser can, and a stranger's request stores nothing.
type attempt struct {
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
	// Client is nil for a sign-in to the page.
	Client *clientRequest `json:"client,omitempty"`
}

func (s *Service) oauth(r *http.Request) (*oidc.Provider, *oauth2.Config, error) {
	provider, err := s.Issuer.Provider()
	if err != nil {
		return nil, nil, err
	}
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	_ = provider.Claims(&offered) // the library has parsed the same document
	// Some providers give groups only for the scope of that name, and others refuse it.
	scopes := []string{oidc.ScopeOpenID}
	for _, scope := range []string{"email", "profile", "groups"} {
		if slices.Contains(offered.Scopes, scope) || offered.Scopes == nil && scope != "groups" {
			scopes = append(scopes, scope)
		}
	}
	config := &oauth2.Config{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: "https://" + r.Host + route.Callback, Scopes: scopes,
	}
	if s.ClientSecret == "" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return provider, config, nil
}

func (s *Service) sendToProvider(w *protocol.Response, r *http.Request, client *clientRequest) error {
	_, config, err := s.oauth(r)
	if err != nil {
		return err
	}
	state, a := rand.Text(), attempt{Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Client: client}
	raw, err := json.Marshal(a)
	if err != nil {
		return err
	}
	setCookie(w, attemptCookie+state, base64.RawURLEncoding.EncodeToString(raw), attemptLife)
	http.Redirect(w, r, config.AuthCodeURL(state, oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), http.StatusSeeOther)
	return nil
}

// takeAttempt finds the attempt that the provider's answer belongs to, and has the browser drop it.
func takeAttempt(w *protocol.Response, r *http.Request) (a attempt, _ error) {
	lost := protocol.Malformed(remedy.Add(errors.New("this sign-in took too long, or began in another browser or under another host name"), "start again"))
	cookie, err := r.Cookie(attemptCookie + r.URL.Query().Get("state"))
	if err != nil {
		return a, lost
	}
	dropCookie(w, cookie.Name)
	raw, err := base64.RawURLEncoding.DecodeString(cookie.Value)
	if err != nil || json.Unmarshal(raw, &a) != nil || a.Nonce == "" {
		return a, lost
	}
	return a, nil
}

// callback is where the provider sends the browser back.
func (s *Service) callback(w *protocol.Response, r *http.Request) error {
	a, err := takeAttempt(w, r)
	if err != nil {
		return err
	}
	if query := r.URL.Query(); query.Has("error") {
		return protocol.WithStatus(http.StatusForbidden, fmt.Errorf("the identity provider refused: %.100q %.300q", query.Get("error"), query.Get("error_description")))
	}
	claims, err := s.claimsFor(r, a)
	if err != nil {
		return err
	}
	now := s.Sessions.now().UTC()
	session := Session{Caller: callerOf(claims), Issuer: s.Issuer.URL(), ClientID: s.ClientID, Claims: claims, Created: now, Expires: now.Add(s.Life)}
	w.Caller = string(session.Caller)
	if err := s.Required.Check(claims); err != nil {
		return err
	}
	if a.Client != nil {
		return s.returnToClient(w, r, session, *a.Client)
	}
	return s.returnToPage(w, r, session)
}

func callerOf(claims access.Claims) access.Caller {
	if email := claims.Text("email"); email != "" {
		return access.Caller("login:" + email)
	}
	return access.Caller("login:" + claims.Text("sub"))
}

// claimsFor redeems the provider's code. Many providers put groups and addresses
// only in their user info, so that is added to the ID token's claims.
func (s *Service) claimsFor(r *http.Request, a attempt) (access.Claims, error) {
	provider, config, err := s.oauth(r)
	if err != nil {
		return nil, err
	}
	ctx := oidc.ClientContext(r.Context(), s.Issuer.Client())
	tokens, err := config.Exchange(ctx, r.URL.Query().Get("code"), oauth2.VerifierOption(a.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = remedy.Add(fmt.Errorf("it answered %d %.100q %.300q", refusal.Response.StatusCode, refusal.ErrorCode, refusal.ErrorDescription),
			"sign in again; if that fails too, the operator should check --login-client-id and --login-secret-file")
	}
	if err != nil {
		return nil, providerFailure("gave no token", err)
	}
	idToken, _ := tokens.Extra("id_token").(string)
	claims, err := s.Issuer.Verify(ctx, idToken, s.ClientID)
	if err == nil && claims.Text("nonce") != a.Nonce {
		err = errors.New("it belongs to another sign-in")
	}
	if err != nil {
		return nil, providerFailure("gave an ID token that cannot be used", err)
	}
	if provider.UserInfoEndpoint() == "" {
		return claims, nil
	}
	all, err := userInfo(ctx, provider, tokens, claims.Text("sub"))
	if err != nil {
		return nil, providerFailure("gave no user info", err)
	}
	maps.Copy(all, claims)
	return all, nil
}

func userInfo(ctx context.Context, provider *oidc.Provider, tokens *oauth2.Token, subject string) (access.Claims, error) {
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return nil, err
	}
	if info.Subject != subject || subject == "" {
		return nil, errors.New("it describes somebody else")
	}
	claims := access.Claims{}
	return claims, info.Claims(&claims)
}

func providerFailure(what string, err error) error {
	return protocol.WithStatus(http.StatusBadGateway, fmt.Errorf("the identity provider %s: %.600s", what, err.Error())) // it may quote a whole page
}
