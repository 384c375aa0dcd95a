package login

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/access"
)

// Routes adds those below [route.OAuth], which need no token.
func (s *Service) Routes(router chi.Router) {
	below := func(path string) string { return strings.TrimPrefix(path, route.OAuth) }
	router.Get(below(route.Authorize), forPeople(s.authorize))
	router.Get(below(route.SignIn), forPeople(s.signIn))
	router.Get(below(route.Callback), forPeople(s.callback))
	router.Post(below(route.SignOut), forPeople(s.signOut))
	router.Post(below(route.Token), s.token)
}

// forPeople adapts a handler whose failure a person reads in a browser.
func forPeople(handler func(*protocol.Response, *http.Request) error) http.HandlerFunc {
	return func(writer http.ResponseWriter, r *http.Request) {
		w := writer.(*protocol.Response)
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Referrer-Policy", "no-referrer")
		err := handler(w, r)
		if err == nil {
			return
		}
		w.Err = err
		status := protocol.StatusOf(err)
		switch {
		case errors.Is(err, access.ErrForbidden):
			status = http.StatusForbidden
		case errors.Is(err, access.ErrIssuerDown):
			status = http.StatusServiceUnavailable
		case errors.Is(err, access.ErrSessionsDown): // only the log gets the store's own words
			status, err = http.StatusServiceUnavailable, access.ErrSessionsDown
		}
		http.Error(w, "That did not work: "+err.Error(), status)
	}
}

type listedLogin struct {
	Caller  access.Caller `json:"caller"`
	Created time.Time     `json:"created"`
	Expires time.Time     `json:"expires"`
}

// List answers an admin with the sign-ins that stand.
func (s *Service) List(w *protocol.Response, r *http.Request) error {
	sessions, err := s.allForAdmin(r)
	if err != nil {
		return err
	}
	logins := []listedLogin{}
	for _, session := range sessions {
		if session.Client == nil && s.stands(session) {
			logins = append(logins, listedLogin{session.Caller, session.Created.Truncate(time.Second), s.end(session).Truncate(time.Second)})
		}
	}
	slices.SortFunc(logins, func(a, b listedLogin) int {
		return cmp.Or(cmp.Compare(a.Caller, b.Caller), a.Created.Compare(b.Created))
	})
	protocol.SendJSON(w, http.StatusOK, map[string][]listedLogin{"logins": logins})
	return nil
}

// Revoke lets an admin end every sign-in of the caller that the query names, or with "*" of all.
func (s *Service) Revoke(w *protocol.Response, r *http.Request) error {
	sessions, err := s.allForAdmin(r)
	if err != nil {
		return err
	}
	// An address may have a "+", which a query turns into a space.
	caller := strings.ReplaceAll(r.URL.Query().Get("caller"), " ", "+")
	if caller == "" {
		return protocol.Malformed(errors.New("the request needs ?caller=login:NAME, or ?caller=* for everybody"))
	}
	revoked := 0
	for key, session := range sessions {
		if caller == "*" || strings.EqualFold(caller, strings.ReplaceAll(string(session.Caller), " ", "+")) {
			if err := s.Sessions.remove(r.Context(), key); err != nil {
				return protocol.WithStatus(http.StatusServiceUnavailable, err)
			}
			revoked++
		}
	}
	protocol.SendJSON(w, http.StatusOK, map[string]int{"revoked": revoked})
	return nil
}

func (s *Service) allForAdmin(r *http.Request) (map[string]Session, error) {
	if err := rights.Of(r).CheckAdmin(); err != nil {
		return nil, err
	}
	sessions, err := s.Sessions.all(r.Context())
	if err != nil {
		return nil, protocol.WithStatus(http.StatusServiceUnavailable, err)
	}
	return sessions, nil
}
