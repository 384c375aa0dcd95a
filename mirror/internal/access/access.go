// Package access decides who a caller is: by a token from a file, by an OIDC
// token, or by the signature on a URL that was given out earlier.
package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tfcache/tfcache/internal/rights"
)

// Caller is a name for whoever made a request. It is safe to log.
type Caller string

// Identity is a caller and the scopes that it holds.
type Identity struct {
	Caller Caller
	Scopes rights.Scopes
}

// Errors that [Gate.Admit] returns, possibly wrapped. No error holds a token.
var (
	// errUnknown means that the caller has not shown who it is.
	errUnknown = errors.New("this server needs a token")
	// ErrForbidden means that the caller is known, and is not let in.
	ErrForbidden = errors.New("the token is valid, but not for this server")
	// ErrIssuerDown means that a token could not be judged.
	ErrIssuerDown = errors.New("the OIDC issuer is unavailable")
)

// Gate admits callers. The zero value admits everybody, as the empty Caller.
type Gate struct {
	Tokens *Tokens
	OIDC   *OIDC
}

// Open reports whether the gate admits everybody.
func (g Gate) Open() bool { return g.Tokens == nil && g.OIDC == nil }

// Admit names the caller by its bearer token. A browser, which cannot send one,
// gives the token as its password.
func (g Gate) Admit(ctx context.Context, r *http.Request) (Identity, error) {
	if g.Open() {
		return Identity{}, nil
	}
	token := tokenOf(r)
	if token == "" {
		return Identity{}, unknown("none was sent; set TF_TOKEN_<host>, or add a credentials block to the CLI config")
	}
	if who, ok := g.Tokens.find(token); ok {
		return who, nil
	}
	if g.OIDC != nil && strings.Count(token, ".") == 2 {
		return g.OIDC.admit(ctx, token)
	}
	return Identity{}, unknown("the one sent is not known here")
}

func tokenOf(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, token, _ = r.BasicAuth()
	}
	return strings.TrimSpace(token)
}

func unknown(cause string) error { return fmt.Errorf("%w: %s", errUnknown, cause) }
