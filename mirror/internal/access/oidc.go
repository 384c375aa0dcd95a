package access

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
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
		return nil, errors.New("--oidc-issuer takes an https URL, like https://token.actions.githubusercontent.com")
	}
	if transport == nil {
		transport = outbound.Transport()
	}
	paced := pacedTransport{transport, rate.NewLimiter(1, 5)}
	return &Issuer{url: address, client: &http.Client{Transport: paced, Timeout: issuerTimeout}}, nil
}

// URL is the address that the issuer was made with.
func (i *Issuer) URL() string { return i.url }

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
	_, err := i.provider()
	return err
}

func (i *Issuer) provider() (*oidc.Provider, error) {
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

// OIDC admits the tokens of one issuer that have an audience and some claims.
type OIDC struct {
	issuer   *Issuer
	audience string
	claims   map[string][]*regexp.Regexp
}

// NewOIDC takes claims as "name=pattern", where "*" stands for any text. A token
// needs every name, with a value that matches one of that name's patterns.
func NewOIDC(issuer *Issuer, audience string, claims []string) (*OIDC, error) {
	if audience == "" {
		return nil, errors.New("--oidc-issuer needs --oidc-audience, so that a token made for another service is refused")
	}
	if len(claims) == 0 {
		return nil, errors.New("--oidc-issuer needs an --oidc-claim, like repository_owner=acme, since a public issuer signs for anybody; sub=* admits them all")
	}
	o := &OIDC{issuer: issuer, audience: audience, claims: map[string][]*regexp.Regexp{}}
	for _, claim := range claims {
		name, pattern, _ := strings.Cut(claim, "=")
		name, pattern = strings.TrimSpace(name), strings.TrimSpace(pattern)
		compiled, err := regexp.Compile(`^(?s:` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `)$`)
		if name == "" || pattern == "" || err != nil {
			return nil, fmt.Errorf("--oidc-claim %q is not name=value, like repository_owner=acme", claim)
		}
		o.claims[name] = append(o.claims[name], compiled)
	}
	return o, nil
}

func (o *OIDC) admit(ctx context.Context, raw string) (Identity, error) {
	provider, err := o.issuer.provider()
	if err != nil {
		return Identity{}, err
	}
	token, err := provider.Verifier(&oidc.Config{ClientID: o.audience}).Verify(ctx, raw)
	// The library gives a failure to fetch keys no type.
	if err != nil && strings.HasPrefix(strings.TrimPrefix(err.Error(), "failed to verify signature: "), "fetching keys") {
		return Identity{}, fmt.Errorf("%w: %s: its keys could not be fetched", ErrIssuerDown, o.issuer.url)
	}
	var claims map[string]json.RawMessage
	if err == nil {
		err = token.Claims(&claims)
	}
	if err != nil {
		return Identity{}, unknown(fmt.Sprintf("the one sent was refused: %.300s", err))
	}
	who := Identity{Caller: Caller("oidc:" + token.Subject)}
	for _, name := range slices.Sorted(maps.Keys(o.claims)) {
		if !matches(o.claims[name], claims[name]) {
			return who, fmt.Errorf("%w: its claim %q is %.200s, which no --oidc-claim allows", ErrForbidden, name, cmp.Or(string(claims[name]), "absent"))
		}
	}
	return who, nil
}

// matches takes a claim that is text, a number, true or false, or a list of those.
func matches(patterns []*regexp.Regexp, claim json.RawMessage) bool {
	var items []json.RawMessage
	if json.Unmarshal(claim, &items) != nil {
		items = []json.RawMessage{claim}
	}
	return slices.ContainsFunc(items, func(item json.RawMessage) bool {
		text := string(item)
		if text == "" || text == "null" || text[0] == '{' || text[0] == '[' || text[0] == '"' && json.Unmarshal(item, &text) != nil {
			return false
		}
		return slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(text) })
	})
}
