// Package issuer plays a CI system's OIDC issuer. Give it to the stand-in
// registry as the handler of [Host].
package issuer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// The issuer's address, and the audience of its tokens unless they name another.
const (
	Host     = "issuer.example.test"
	URL      = "https://" + Host
	Audience = "tfcache"
)

// Claims are a token's, as JSON values.
type Claims = map[string]any

// Issuer signs tokens and publishes its key.
type Issuer struct {
	t   testing.TB
	key atomic.Pointer[jose.JSONWebKey]
}

// New makes an issuer with a key of its own.
func New(t testing.TB) *Issuer {
	i := &Issuer{t: t}
	i.Rotate()
	return i
}

// Rotate replaces the key.
func (i *Issuer) Rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		i.t.Fatal(err)
	}
	i.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"})
}

// Token signs a valid token for the subject "job", changed by claims.
func (i *Issuer) Token(claims Claims) string {
	all := Claims{"iss": URL, "aud": Audience, "sub": "job", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key.Load()}, nil)
	if err != nil {
		i.t.Fatal(err)
	}
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	if err != nil {
		i.t.Fatal(err)
	}
	return token
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		_ = json.NewEncoder(w).Encode(Claims{"issuer": URL, "jwks_uri": URL + "/keys", "id_token_signing_alg_values_supported": []string{"ES256"}})
	case "/keys":
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Load().Public()}})
	default:
		http.NotFound(w, r)
	}
}
