package login

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/mirror/internal/access"
)

// The server as an OAuth server, to tofu and terraform.

const (
	// codePrefix keeps a code from passing for a token.
	codePrefix = "code_"
	codeLife   = time.Minute

	maxFormSize = 8 << 10
)

// clientRequest is what a client asked for when it opened the browser.
type clientRequest struct {
	Redirect  string `json:"redirect"`
	State     string `json:"state"`
	Challenge string `json:"challenge"`
}

// check lets a code go only to the person's own machine.
func (c clientRequest) check() error {
	target, err := url.Parse(c.Redirect)
	if err != nil {
		target = &url.URL{}
	}
	port, _ := strconv.Atoi(target.Port())
	local := slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, target.Hostname())
	if !local || port < firstPort || port > lastPort || c.Redirect != "http://"+target.Host+"/login" {
		return protocol.Malformed(errors.New("redirect_uri is not where tofu login or terraform login waits"))
	}
	if len(c.Challenge) != len(oauth2.S256ChallengeFromVerifier("")) || len(c.State) > 256 {
		return protocol.Malformed(errors.New("the request needs an S256 code_challenge, and a state of at most 256 bytes"))
	}
	return nil
}

// authorize is where a client sends the browser.
func (s *Service) authorize(w *protocol.Response, r *http.Request) error {
	query := r.URL.Query()
	if query.Get("response_type") != "code" || query.Get("code_challenge_method") != "S256" {
		return protocol.Malformed(errors.New("this address is for tofu login and terraform login, which ask for a code with S256"))
	}
	client := clientRequest{Redirect: query.Get("redirect_uri"), State: query.Get("state"), Challenge: query.Get("code_challenge")}
	if err := client.check(); err != nil {
		return err
	}
	return s.sendToProvider(w, r, &client)
}

// returnToClient sends the browser on to the waiting client, with a code for the session.
func (s *Service) returnToClient(w *protocol.Response, r *http.Request, session Session, client clientRequest) error {
	if err := client.check(); err != nil { // it has been in a cookie since the last check
		return err
	}
	session.Client, session.Expires = &client, session.Created.Add(codeLife)
	code, err := s.Sessions.add(r.Context(), codePrefix, session)
	if err != nil {
		return err
	}
	http.Redirect(w, r, client.Redirect+"?"+url.Values{"code": {code}, "state": {client.State}}.Encode(), http.StatusSeeOther)
	return nil
}

type tokenReply struct {
	AccessToken string `json:"access_token,omitempty"`
	TokenType   string `json:"token_type,omitempty"`
	ExpiresIn   int64  `json:"expires_in,omitempty"`

	Error       string `json:"error,omitempty"`
	Description string `json:"error_description,omitempty"`
}

var errBadCode = errors.New("the code is unknown, used, expired or another client's; log in again")

// token swaps a code for a token. Its failures have OAuth's form, which the clients print.
func (s *Service) token(writer http.ResponseWriter, r *http.Request) {
	w := writer.(*protocol.Response)
	r.Body = http.MaxBytesReader(w.ResponseWriter, r.Body, maxFormSize)
	if r.PostFormValue("grant_type") != "authorization_code" {
		protocol.SendJSON(w, http.StatusBadRequest, tokenReply{Error: "unsupported_grant_type"})
		return
	}
	token, caller, err := s.redeem(r.Context(), r.PostForm)
	w.Caller, w.Err = string(caller), err
	switch {
	case err == nil:
		protocol.SendJSON(w, http.StatusOK, tokenReply{AccessToken: token, TokenType: "Bearer", ExpiresIn: int64(s.Life / time.Second)})
	case errors.Is(err, errBadCode):
		protocol.SendJSON(w, http.StatusBadRequest, tokenReply{Error: "invalid_grant", Description: err.Error()})
	default:
		protocol.SendJSON(w, http.StatusServiceUnavailable, tokenReply{Error: "temporarily_unavailable", Description: access.ErrSessionsDown.Error()})
	}
}

func (s *Service) redeem(ctx context.Context, form url.Values) (token string, _ access.Caller, _ error) {
	if !strings.HasPrefix(form.Get("code"), codePrefix) {
		return "", "", errBadCode
	}
	session, err := s.Sessions.take(ctx, form.Get("code"))
	if errors.Is(err, errNoSession) {
		return "", "", errBadCode
	} else if err != nil {
		return "", "", err
	}
	client := session.Client
	if client == nil || !s.stands(session) || client.Redirect != form.Get("redirect_uri") || client.Challenge != oauth2.S256ChallengeFromVerifier(form.Get("code_verifier")) {
		return "", session.Caller, errBadCode
	}
	session.Client, session.Expires = nil, session.Created.Add(s.Life)
	token, err = s.Sessions.add(ctx, access.LoginPrefix, session)
	return token, session.Caller, err
}
