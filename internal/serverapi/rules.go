package serverapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

var (
	// ErrNoRoute is a tfcache server's own answer that it has no such thing. A release
	// that is older than the route gives it.
	ErrNoRoute = errors.New("the server does not have it")
	// ErrUnserved is its answer for a registry outside its --allow-host.
	ErrUnserved = errors.New("the server does not answer for that registry")
)

// Release is what a server knows of one version's age.
type Release struct {
	// Date is zero for a version that was there when the server first saw the package.
	Date time.Time `json:"date,omitzero"`
	// Published is set if Date is the registry's. If not, the server first saw it then.
	Published bool `json:"published,omitempty"`
	// WaitsUntil is set while ranges pass over it.
	WaitsUntil time.Time `json:"waits_until,omitzero"`
}

// ReleaseList is the reply at [route.Releases].
type ReleaseList struct {
	Releases map[string]Release `json:"releases"`
}

// Rules returns those that bind this caller.
func (c Client) Rules(ctx context.Context) (rules.Document, error) {
	return getDocument[rules.Document](ctx, c, c.Server.JoinPath(route.Rules))
}

// Releases returns those of the package that the query names, by version.
func (c Client) Releases(ctx context.Context, query url.Values) (map[string]Release, error) {
	address := c.Server.JoinPath(route.Releases)
	address.RawQuery = query.Encode()
	list, err := getDocument[ReleaseList](ctx, c, address)
	return list.Releases, err
}

func getDocument[T any](ctx context.Context, c Client, address *url.URL) (document T, _ error) {
	response, err := c.send(ctx, http.MethodGet, address, nil)
	if err != nil {
		return document, &registry.OutageError{Host: address.Host, Cause: err}
	}
	defer response.Body.Close()
	body := json.NewDecoder(io.LimitReader(response.Body, maxReplySize))
	if response.StatusCode == http.StatusOK {
		if err := body.Decode(&document); err != nil {
			return document, &registry.OutageError{Host: address.Host, Cause: err}
		}
		return document, nil
	}
	var failure struct{ Errors []string }
	_ = body.Decode(&failure) // a proxy's page has none
	switch status := response.StatusCode; {
	case response.Header.Get(route.UnservedHeader) != "":
		return document, ErrUnserved
	case status == http.StatusNotFound && len(failure.Errors) > 0: // a proxy's own 404 is an outage
		return document, ErrNoRoute
	case slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden}, status):
		return document, &registry.DeniedError{Host: address.Host, Status: status, HadToken: c.Token != "", Reason: usertext.Printable(strings.Join(failure.Errors, "; "))}
	}
	return document, &registry.OutageError{Host: address.Host, Status: response.StatusCode}
}
