// Package serverapi is the client of a tfcache server's own API: its readiness, its
// status, and the jobs by which it fills its cache. Packages come by the registry
// protocols instead; see [registry.Server].
package serverapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/tfcache/tfcache/internal/outbound"
)

// Client calls one server.
type Client struct {
	Server    *url.URL
	Token     string            // may be empty
	Transport http.RoundTripper // nil is the default one
	Timeout   time.Duration     // for each request; zero is half a minute
	// FollowRedirects is only for a GET with no token. A redirect would turn a
	// POST into a GET, and could carry the token away.
	FollowRedirects bool
}

// Probe asks for one of the paths in package route. Of the reply, whose body it
// has closed, the status and the TLS state are of use.
func (c Client) Probe(ctx context.Context, path string) (http.Response, error) {
	response, err := c.send(ctx, http.MethodGet, c.Server.JoinPath(path), nil)
	if err != nil {
		return http.Response{}, err
	}
	return *response, response.Body.Close()
}

func (c Client) send(ctx context.Context, method string, address *url.URL, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	client := http.Client{Transport: cmp.Or(c.Transport, outbound.Transport()), Timeout: cmp.Or(c.Timeout, 30*time.Second)}
	if !c.FollowRedirects {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	response, err := client.Do(request)
	return response, errors.Unwrap(err) // without the URL, which callers name in their own words
}
