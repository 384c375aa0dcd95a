package serverapi

import (
	"context"
	"net/url"

	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// Services is what clients read in a host's discovery document.
type Services struct {
	Providers string `json:"providers.v1"`
	Modules   string `json:"modules.v1"`
	// Login is nil unless "tofu login" works with the host.
	Login *struct{} `json:"login.v1"`
}

// Discovery reads the document at the root of the server's host. Clients look only there,
// even where a proxy has put the server below a path.
func (c Client) Discovery(ctx context.Context) (Services, error) {
	c.Server = &url.URL{Scheme: c.Server.Scheme, Host: c.Server.Host, Path: "/"}
	return Read[Services](ctx, c, route.Discovery)
}
