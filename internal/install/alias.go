package install

import (
	"context"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/hostalias"
)

// What a unit names on localterraform.com is fetched and cached under the address
// that it has on the backend's host. The unit's own files keep the alias.

// findAlias sets u.alias, having weighed the user's host blocks against it.
func (u *unit) findAlias(ctx context.Context, start string) error {
	root, err := u.options.Configs.Load(u.root, u.client.Dialect())
	if err != nil {
		return nil // the client reports a folder that cannot be read
	}
	u.alias = hostalias.Find(hostalias.Unit{OpenTofu: u.client.OpenTofu, Root: root, Args: u.args, Env: u.call.Env, BackendFile: u.backendFile()})
	if u.alias.From == "" {
		return nil
	}
	hosts := u.profile.config.Hosts()
	if _, redirected := hosts[u.alias.From]; !redirected {
		if _, redirected := hosts[u.alias.To]; redirected {
			// The client follows the alias to the host's own discovery document, past that block.
			u.alias.To, u.alias.Doubt = "", "the CLI config has a host block for the backend's host; add one for "+u.alias.From.String()
		}
		return nil
	}

	// The block says where to ask. Once init has set up the backend, though, the
	// client sends the token of the backend's host there.
	alias := u.alias
	setsUpBackend := u.args.Command == "init" && !u.skipsBackend()
	if setsUpBackend && alias.To == "" {
		return nil
	}
	u.alias = hostalias.Alias{}
	if !setsUpBackend {
		return nil
	}
	if token, _ := u.profile.config.Token(ctx, alias.To); token != "" { // the client reports a helper that fails
		variable := "TF_TOKEN_" + strings.ReplaceAll(alias.From.String(), ".", "_")
		u.profile, err = u.Session.profile(ctx, u.client, client.Env(u.call.Env).With(variable, token), start)
	}
	return err
}

// sources returns at least one place, in the client's order, where it looks for a provider.
func (u *unit) sources(provider tfaddr.Provider) ([]source, error) {
	sources, err := u.profile.sources(u.config, provider)
	for i := range sources {
		if provider.Hostname == u.alias.From && !sources[i].isMirror() { // a mirror is asked for the alias itself
			if sources[i].target, err = u.alias.Resolve(provider.Hostname); err != nil {
				return nil, err
			}
		}
	}
	return sources, err
}

// address is what the source calls the provider that it was found for.
func (s source) address(provider tfaddr.Provider) tfaddr.Provider {
	if s.target != "" {
		provider.Hostname = s.target
	}
	return provider
}
