package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"

	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/outbound"
)

const (
	// issuerTimeout leaves room for an answer within the ten seconds that clients give.
	issuerTimeout = 8 * time.Second
	// keysLife bounds how long a key stays good after a working issuer has withdrawn it.
	keysLife = time.Hour
)

// Issuer is an OIDC issuer and its keys, which it fetches when first needed. It
// outlives reloads, so that known keys carry a server through an issuer's outage.
type Issuer struct {
	url     string
	client  *http.Client
	unpaced *http.Client
	fetches flight.Group[string, *oidc.Provider]
	known   atomic.Pointer[discovered]
}

type discovered struct {
	provider *oidc.Provider
	renewAt  time.Time
}

// NewIssuer makes no request. A nil transport is the default one.
func NewIssuer(address string, transport http.RoundTripper) (*Issuer, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil {
		return nil, errors.New("it takes an https URL, like https://token.actions.githubusercontent.com")
	}
	if transport == nil {
		transport = outbound.Transport()
	}
	paced := pacedTransport{transport, rate.NewLimiter(1, 5)}
	return &Issuer{url: address, client: &http.Client{Transport: paced, Timeout: issuerTimeout}, unpaced: &http.Client{Transport: transport, Timeout: issuerTimeout}}, nil
}

// URL is the address that the issuer was made with.
func (i *Issuer) URL() string { return i.url }

// Client is for the requests of a sign-in, which must not queue behind the search for keys.
func (i *Issuer) Client() *http.Client { return i.unpaced }

// pacedTransport keeps callers with bad tokens, each of which makes the library
// look for new keys, from flooding the issuer.
type pacedTransport struct {
	next    http.RoundTripper
	limiter *rate.Limiter
}

func (t pacedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.limiter.Wait(r.Context()); err != nil {
		return nil, err
	}
	return t.next.RoundTrip(r)
}

// Check fetches the issuer's description, unless it is known.
func (i *Issuer) Check() error {
	_, err := i.Provider()
	return err
}

// Provider is the issuer's description. A failure is an [ErrIssuerDown].
func (i *Issuer) Provider() (*oidc.Provider, error) {
	known := i.known.Load()
	if known != nil && time.Now().Before(known.renewAt) {
		return known.provider, nil
	}
	fetch, _ := i.fetches.Start(flight.NewTasks(context.Background()), i.url, func(ctx context.Context) (*oidc.Provider, error) {
		provider, err := oidc.NewProvider(oidc.ClientContext(ctx, i.client), i.url)
		switch {
		case err == nil:
			i.known.Store(&discovered{provider, time.Now().Add(keysLife)})
		case known != nil:
			i.known.Store(&discovered{known.provider, time.Now().Add(time.Minute)})
		}
		return provider, err
	})
	if known != nil {
		return known.provider, nil
	}
	provider, err := fetch.Wait(context.Background()) // issuerTimeout ends it
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %.300s", ErrIssuerDown, i.url, err.Error()) // it may quote a whole page
	}
	return provider, nil
}

// Verify returns the claims of an ID token that the issuer made for an audience.
func (i *Issuer) Verify(ctx context.Context, raw, audience string) (Claims, error) {
	provider, err := i.Provider()
	if err != nil {
		return nil, err
	}
	token, err := provider.Verifier(&oidc.Config{ClientID: audience}).Verify(ctx, raw)
	// The library gives a failure to fetch keys no type.
	if err != nil && strings.HasPrefix(strings.TrimPrefix(err.Error(), "failed to verify signature: "), "fetching keys") {
		return nil, fmt.Errorf("%w: %s: its keys could not be fetched", ErrIssuerDown, i.url)
	}
	var claims Claims
	if err == nil {
		err = token.Claims(&claims)
	}
	return claims, err
}

// OIDC admits the tokens of one issuer that have an audience and some claims.
type OIDC struct {
	issuer   *Issuer
	audience string
	required Conditions
	grants   Grants
}

// NewOIDC takes claims as [ParseConditions] does.
func NewOIDC(issuer *Issuer, audience string, claims []string, grants Grants) (*OIDC, error) {
	if audience == "" {
		return nil, errors.New("--oidc-issuer needs --oidc-audience, so that a token made for another service is refused")
	}
	if len(claims) == 0 {
		return nil, errors.New("--oidc-issuer needs an --oidc-claim, like repository_owner=acme, since a public issuer signs for anybody; sub=* admits them all")
	}
	required, err := ParseConditions("--oidc-claim", claims)
	if err != nil {
		return nil, err
	}
	required.anyEmail = true // such tokens have always got in, though they earn no scope
	return &OIDC{issuer, audience, required, grants}, nil
}

func (o *OIDC) admit(ctx context.Context, raw string) (Identity, error) {
	claims, err := o.issuer.Verify(ctx, raw, o.audience)
	if errors.Is(err, ErrIssuerDown) {
		return Identity{}, err
	} else if err != nil {
		return Identity{}, Unknown(fmt.Sprintf("the one sent was refused: %.300s", err))
	}
	return Identity{Caller: Caller("oidc:" + claims.Text("sub")), Scopes: o.grants.Scopes(claims)}, o.required.Check(claims)
}
