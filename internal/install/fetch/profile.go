package fetch

import (
	"cmp"
	"context"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/upstream"
	"github.com/tfcache/tfcache/registry"
)

// Profile is a CLI config with its credentials, and the sources that they open.
// Units share one unless their clients or environments read other files or tokens.
type Profile struct {
	HTTP *registry.Client
	// These are the cache in front of the [upstream.Sources] of the same names.
	Direct, Origins *cache.View

	config  *cliconfig.Config
	cache   *cache.Cache
	mirrors sync.Map // of a URL's text to *cache.View
}

// profile returns the profile of a client that starts in dir.
func (s *Shared) profile(ctx context.Context, program *client.Client, env client.Env, dir string) (*Profile, error) {
	return s.profiles.Do(ctx, profileKey(program, env, dir), func() (*Profile, error) {
		config, err := cliconfig.Load(cliconfig.Options{Terraform: !program.OpenTofu, Env: env, WorkDir: dir})
		if err != nil {
			return nil, err
		}
		for _, warning := range config.Warnings() {
			s.Log.Warn(warning)
		}
		options := s.Upstream
		options.Client.NetrcFile = netrcFile(program, env)
		sources := upstream.New(config, options)
		return &Profile{config: config, cache: s.Cache, HTTP: sources.Client, Direct: s.Cache.From(sources.Direct), Origins: s.Cache.From(sources.Origins)}, nil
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

func (p *Profile) mirror(address *url.URL) *cache.View {
	view, ok := p.mirrors.Load(address.String())
	if !ok {
		view, _ = p.mirrors.LoadOrStore(address.String(), p.cache.From(p.HTTP.Mirror(address)))
	}
	return view.(*cache.View)
}
