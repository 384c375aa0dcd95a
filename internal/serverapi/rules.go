package serverapi

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/serverapi/route"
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
	return Read[rules.Document](ctx, c, route.Rules)
}

// Releases returns those of the package that the query names, by version.
func (c Client) Releases(ctx context.Context, query url.Values) (map[string]Release, error) {
	address := c.Server.JoinPath(route.Releases)
	address.RawQuery = query.Encode()
	list, err := call[ReleaseList](ctx, c, http.MethodGet, address, nil)
	return list.Releases, err
}
