package serverapi

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/hostname"
)

// As returns a client that calls a server with a CLI config's token for its host.
func As(ctx context.Context, config *cliconfig.Config, server *url.URL) (client Client, err error) {
	client.Server = server
	// A CLI config can hold no token for a host that has no such name.
	if host, invalid := hostname.Parse(server.Host); invalid == nil {
		client.Token, err = config.Token(ctx, host)
	}
	return client, err
}

// TokenVariable names the environment variable in which clients look for a server's
// token. It is empty if the address has a port, which no shell takes in a name.
func TokenVariable(server *url.URL) string {
	host, err := hostname.Parse(server.Host)
	if err != nil || strings.Contains(host.String(), ":") {
		return ""
	}
	return "TF_TOKEN_" + strings.NewReplacer("-", "__", ".", "_").Replace(host.String())
}

// TokenPlace says in words where a user puts a server's token.
func TokenPlace(server *url.URL) string {
	block := fmt.Sprintf("a credentials %q block in the CLI config", server.Host)
	if variable := TokenVariable(server); variable != "" {
		return variable + " or " + block
	}
	return block
}
