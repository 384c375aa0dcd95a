package access

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/issuer"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func oidcGate(t *testing.T, claims ...string) (Gate, *issuer.Issuer, *standin.Registry) {
	t.Helper()
	network, err := standin.Start(t.TempDir())
	testbed.Must(t, err)
	t.Cleanup(network.Close)
	signer := issuer.New(t)
	network.Handle(issuer.Host, signer)
	remote, err := NewIssuer(issuer.URL, network.Transport())
	testbed.Must(t, err)
	oidc, err := NewOIDC(remote, issuer.Audience, claims, nil)
	testbed.Must(t, err)
	return Gate{OIDC: oidc}, signer, network
}

func TestOIDCNeedsIssuerAudienceAndClaims(t *testing.T) {
	gate, signer, _ := oidcGate(t, "owner=acme", "owner=a.b", "sub=j*")
	good := signer.Token(issuer.Claims{"owner": "acme"})
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + "."
	for name, c := range map[string]struct {
		token string
		want  error
	}{
		"good":              {good, nil},
		"second value":      {signer.Token(issuer.Claims{"owner": "a.b", "sub": "j/k:l"}), nil},
		"in a list":         {signer.Token(issuer.Claims{"owner": []string{"x", "acme"}}), nil},
		"longer value":      {signer.Token(issuer.Claims{"owner": "acme-other"}), ErrForbidden},
		"a dot is a dot":    {signer.Token(issuer.Claims{"owner": "axb"}), ErrForbidden},
		"claim missing":     {signer.Token(nil), ErrForbidden},
		"other claim wrong": {signer.Token(issuer.Claims{"owner": "acme", "sub": "x"}), ErrForbidden},
		"other audience":    {signer.Token(issuer.Claims{"owner": "acme", "aud": "vault"}), errUnknown},
		"other issuer":      {signer.Token(issuer.Claims{"owner": "acme", "iss": "https://other.example.test"}), errUnknown},
		"expired":           {signer.Token(issuer.Claims{"owner": "acme", "exp": time.Now().Add(-time.Hour).Unix()}), errUnknown},
		"other key":         {issuer.New(t).Token(issuer.Claims{"owner": "acme"}), errUnknown},
		"unsigned":          {unsigned, errUnknown},
		"no token at all":   {"not.a.token", errUnknown},
	} {
		caller, err := admit(t, gate, "Bearer "+c.token)
		if !errors.Is(err, c.want) || err == nil && !strings.HasPrefix(string(caller), "oidc:j") || err != nil && strings.Contains(err.Error(), c.token) {
			t.Errorf("%s: got %q, %v", name, caller, err)
		}
	}
}

func TestOIDCClaimsMayBeNumbersAndTruths(t *testing.T) {
	gate, signer, _ := oidcGate(t, "id=12345678901", "protected=true", "any=*")
	if _, err := admit(t, gate, "Bearer "+signer.Token(issuer.Claims{"id": 12345678901, "protected": true, "any": ""})); err != nil {
		t.Error(err)
	}
	if _, err := admit(t, gate, "Bearer "+signer.Token(issuer.Claims{"id": 12345678901, "protected": true, "any": nil})); !errors.Is(err, ErrForbidden) {
		t.Errorf("a null claim gave %v", err)
	}
}

func TestAnUnverifiedEmailGetsInUnlessAClaimForbidsIt(t *testing.T) {
	for claim, want := range map[string]error{"sub=*": nil, "email_verified=true": ErrForbidden} {
		gate, signer, _ := oidcGate(t, "email=*@example.test", claim)
		if _, err := admit(t, gate, "Bearer "+signer.Token(issuer.Claims{"email": "a@example.test", "email_verified": false})); !errors.Is(err, want) {
			t.Errorf("with %s: got %v", claim, err)
		}
	}
}

func TestAnIssuersOutageIsNoBadTokenAndIsNotRemembered(t *testing.T) {
	gate, signer, network := oidcGate(t, "sub=*")
	expect := func(when string, want error) {
		t.Helper()
		if _, err := admit(t, gate, "Bearer "+signer.Token(nil)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", when, err, want)
		}
	}
	// The library shares a fetch of the keys for a moment after it has ended.
	admitted := func() bool {
		_, err := admit(t, gate, "Bearer "+signer.Token(nil))
		return err == nil
	}
	network.SetFault(standin.Down)
	expect("down from the start", ErrIssuerDown)
	network.SetFault(standin.Healthy)
	expect("back", nil)
	network.SetFault(standin.Down)
	expect("down, with the key known", nil)
	signer.Rotate()
	testbed.Until(t, "a new key cannot be judged", func() bool {
		_, err := admit(t, gate, "Bearer "+signer.Token(nil))
		return errors.Is(err, ErrIssuerDown)
	})
	network.SetFault(standin.Healthy)
	testbed.Until(t, "the new key is taken", admitted)
}
