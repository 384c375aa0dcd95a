package login

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/mirror/internal/access"
)

// Signing in to the page, and out again.

func (s *Service) signIn(w *protocol.Response, r *http.Request) error {
	return s.sendToProvider(w, r, nil)
}

func (s *Service) returnToPage(w *protocol.Response, r *http.Request, session Session) error {
	token, err := s.Sessions.add(r.Context(), access.LoginPrefix, session)
	if err != nil {
		return err
	}
	setCookie(w, access.Cookie, token, s.Life)
	http.Redirect(w, r, "/", http.StatusSeeOther)
	return nil
}

// signOut revokes the sign-in of a browser's cookie, or of a client's token.
func (s *Service) signOut(w *protocol.Response, r *http.Request) error {
	if err := http.NewCrossOriginProtection().Check(r); err != nil {
		return protocol.WithStatus(http.StatusForbidden, err)
	}
	token := access.TokenOf(r)
	cookie, noCookie := r.Cookie(access.Cookie)
	if noCookie == nil {
		token = cookie.Value
	}
	if strings.HasPrefix(token, access.LoginPrefix) {
		session, err := s.Sessions.take(r.Context(), token)
		if err != nil && !errors.Is(err, errNoSession) {
			return err
		}
		w.Caller = string(session.Caller)
	}
	if noCookie != nil {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	dropCookie(w, access.Cookie)
	http.Redirect(w, r, "/", http.StatusSeeOther)
	return nil
}

// setCookie uses Lax, because the browser comes back from the provider's site.
func setCookie(w http.ResponseWriter, name, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, MaxAge: int(life / time.Second),
		Path: "/", Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

func dropCookie(w http.ResponseWriter, name string) { setCookie(w, name, "", -time.Second) }
