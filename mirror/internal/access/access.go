// Package access decides who a caller is: by a token from a file, by an OIDC
// token, by a sign-in, or by the signature on a URL that was given out earlier.
package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/rights"
)

// Caller is a name for whoever made a request. It is safe to log.
type Caller string

// Identity is a caller and the scopes that it holds.
type Identity struct {
	Caller Caller
	Scopes rights.Scopes
	// Expires is the end of a sign-in, and zero for other callers.
	Expires time.Time
}

// Errors that [Gate.Admit] returns, possibly wrapped. No error holds a token.
var (
	// errUnknown means that the caller has not shown who it is.
	errUnknown = errors.New("this server needs a token")
	// ErrForbidden means that the caller is known, and is not let in.
	ErrForbidden = errors.New("the token is valid, but not for this server")
	// ErrIssuerDown means that a token could not be judged.
	ErrIssuerDown = errors.New("the OIDC issuer is unavailable")
	// ErrSessionsDown means that a sign-in could not be stored or looked up.
	ErrSessionsDown = errors.New("the store that holds sign-ins is failing; try again")
)

// LoginPrefix starts every token that a sign-in gives. A browser holds one in Cookie,
// whose prefix keeps other hosts of the domain from setting it.
const (
	LoginPrefix = "tfcache_"
	Cookie      = "__Host-tfcache"
)

// Logins admits the tokens that sign-ins gave.
type Logins interface {
	Admit(ctx context.Context, token string) (Identity, error)
}

// Gate admits callers. The zero value admits everybody, as the empty Caller.
type Gate struct {
	Tokens *Tokens
	OIDC   *OIDC
	Logins Logins
}

// Open reports whether the gate admits everybody.
func (g Gate) Open() bool { return g.Tokens == nil && g.OIDC == nil && g.Logins == nil }

// Admit names the caller by its bearer token. A browser, which cannot send one,
// gives the token as its password, or has a sign-in's cookie.
func (g Gate) Admit(ctx context.Context, r *http.Request) (Identity, error) {
	if g.Open() {
		return Identity{}, nil
	}
	token := TokenOf(r)
	// Another site can make a browser send the cookie, so it is good only for reading.
	if token == "" && g.Logins != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		if cookie, err := r.Cookie(Cookie); err == nil && strings.HasPrefix(cookie.Value, LoginPrefix) {
			return g.Logins.Admit(ctx, cookie.Value)
		}
	}
	if token == "" && g.Logins != nil {
		return Identity{}, Unknown(`none was sent; run "tofu login" or "terraform login" for this host, or set TF_TOKEN_<host>`)
	}
	if token == "" {
		return Identity{}, Unknown("none was sent; add a credentials block for this host and any port to the CLI config, or set TF_TOKEN_<host> if there is no port")
	}
	if who, ok := g.Tokens.find(token); ok {
		return who, nil
	}
	if g.Logins != nil && strings.HasPrefix(token, LoginPrefix) {
		return g.Logins.Admit(ctx, token)
	}
	if g.OIDC != nil && strings.Count(token, ".") == 2 {
		return g.OIDC.admit(ctx, token)
	}
	return Identity{}, Unknown("the one sent is not known here")
}

// TokenOf returns the bearer token of a request, or its password.
func TokenOf(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, token, _ = r.BasicAuth()
	}
	return strings.TrimSpace(token)
}

// Unknown is the error for a caller who has not shown who it is.
func Unknown(cause string) error { return fmt.Errorf("%w: %s", errUnknown, cause) }
