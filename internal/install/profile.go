package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/upstream"
	"github.com/tfcache/tfcache/registry"
)

// ErrLeftToClient is in the chain of the error for a provider that the user's
// CLI config takes from a local folder, dev_overrides or an OCI mirror, or forbids.
var ErrLeftToClient = errors.New("the CLI config takes it from no registry or network mirror")

// profile is a CLI config with its credentials, and the sources that they open.
// Units share one unless their clients or environments read other files or tokens.
type profile struct {
	config *cliconfig.Config
	cache  *cache.Cache
	client *registry.Client
	// These are in front of the [upstream.Sources] of the same names.
	direct, origins *cache.View

	mu      sync.Mutex
	mirrors map[string]*cache.View // by URL
}

// source is one place where the client would look for a provider.
type source struct {
	view   *cache.View
	method cliconfig.Method
	// target is the host that is asked in place of an alias, or empty.
	target svchost.Hostname
}

func (s source) isMirror() bool { return s.method.Kind == cliconfig.NetworkMirror }

// profile returns the profile of a client that starts in dir.
func (s *Session) profile(ctx context.Context, program *client.Client, env client.Env, dir string) (*profile, error) {
	return s.profiles.get(ctx, profileKey(program, env, dir), forever, func() (*profile, error) {
		o := s.options
		config, err := cliconfig.Load(cliconfig.Options{Terraform: !program.OpenTofu, Env: env, WorkDir: dir})
		if err != nil {
			return nil, err
		}
		for _, warning := range config.Warnings() {
			s.once.Warn(warning)
		}
		sources := upstream.New(config, upstream.Options{
			Client: registry.Options{Transport: o.Transport, NetrcFile: netrcFile(program, env), UserAgent: o.UserAgent, Log: o.Log},
			Server: o.Server, ServerOnly: o.ServerOnly,
		})
		return &profile{
			config: config, cache: o.Cache, client: sources.Client,
			direct: o.Cache.From(sources.Direct), origins: o.Cache.From(sources.Origins), mirrors: map[string]*cache.View{},
		}, nil
	})
}

// profileKey holds all of a client and its environment that bears on the CLI config.
func profileKey(program *client.Client, env client.Env, dir string) string {
	prefixes := []string{"TF_TOKEN_", "TF_PLUGIN_CACHE_", "TF_CLI_CONFIG_FILE=", "TERRAFORM_CONFIG=", "HOME=", "APPDATA=", "XDG_", "NETRC="}
	key := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
	if file := cmp.Or(env.Get("TF_CLI_CONFIG_FILE"), env.Get("TERRAFORM_CONFIG")); file != "" && !filepath.IsAbs(file) {
		key = append(key, dir)
	}
	return strings.Join(append(key, program.Name(), netrcFile(program, env)), "\x00")
}

func netrcFile(c *client.Client, env client.Env) string {
	switch {
	case !c.Quirks.UsesNetrc:
		return ""
	case env.Get("NETRC") != "":
		return env.Get("NETRC")
	case runtime.GOOS == "windows":
		return filepath.Join(env.Get("USERPROFILE"), "_netrc")
	}
	return filepath.Join(env.Get("HOME"), ".netrc")
}

// sources returns at least one place, in the client's order. config is p's
// own, as seen from some folder.
func (p *profile) sources(config *cliconfig.Config, provider tfaddr.Provider) (sources []source, _ error) {
	for _, method := range config.Methods(provider) {
		switch method.Kind {
		case cliconfig.Direct:
			sources = append(sources, source{view: p.direct, method: method})
		case cliconfig.NetworkMirror:
			sources = append(sources, source{view: p.mirror(method), method: method})
		default:
			return nil, fmt.Errorf("%s: %w", provider, ErrLeftToClient)
		}
	}
	if sources == nil {
		return nil, fmt.Errorf("%s: %w", provider, ErrLeftToClient)
	}
	return sources, nil
}

func (p *profile) mirror(method cliconfig.Method) *cache.View {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := method.URL.String()
	if p.mirrors[key] == nil {
		p.mirrors[key] = p.cache.From(p.client.Mirror(method.URL))
	}
	return p.mirrors[key]
}
