// Package fetch picks the version of a provider that a unit's client would pick,
// and brings that package into the cache from where the client would get it.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/hostalias"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/upstream"
	"github.com/tfcache/tfcache/registry"
)

// Options are what all units share.
type Options struct {
	Cache    *cache.Cache
	Upstream upstream.Options
	// MirrorRoute has every provider reach the client by the mirror protocol.
	MirrorRoute bool
	// Screen has the rules and the waiting time. It may be nil.
	Screen  *screen.Screen
	Signers rules.Signers
	// Background runs the downloads that start ahead of need.
	Background *flight.Tasks
	// Log should drop repeated messages, as every unit gives the same ones.
	Log *zap.Logger
}

// Shared lets any number of units make one request and one signature check for
// each version list and package.
type Shared struct {
	Options
	// FetchedBytes adds up the archives of the packages that were asked for.
	FetchedBytes atomic.Int64

	profiles   flight.Group[string, *Profile]
	lists      flight.Group[listKey, registry.VersionList]
	verified   flight.Group[verifiedKey, Verified]
	prefetched flight.Group[requestKey, *Package]
}

// NewShared starts nothing.
func NewShared(options Options) *Shared {
	s := &Shared{Options: options}
	s.profiles.Keep, s.prefetched.Keep = flight.KeepSuccesses, flight.KeepAll
	s.lists.Keep, s.lists.MaxAge = flight.KeepSuccesses, time.Minute
	s.verified.Keep, s.verified.MaxAge = flight.KeepSuccesses, time.Minute
	return s
}

// Fetcher fetches for one call of one unit's client.
type Fetcher struct {
	*Shared
	Client *client.Client
	Env    client.Env
	// Config is the profile's CLI config, as seen from the folder where the client starts.
	Config  *cliconfig.Config
	Profile *Profile
	// Alias is what localterraform.com stands for. What is named on that host is
	// fetched and cached under the backend's host; the unit's own files keep the alias.
	Alias hostalias.Alias
	// Lock, if it is not nil, returns the unit's lock file, whose versions do not wait.
	Lock func() lockfile.File
	// Forced lets those versions past the rules too, for a destroy.
	Forced bool

	failures sync.Map // of requestKey to error, so that one call tries nothing twice
}

// NewFetcher is for a client that starts in dir, and whose backend sets this alias.
func (s *Shared) NewFetcher(ctx context.Context, c *client.Client, env client.Env, dir string, alias hostalias.Alias, setsUpBackend bool) (_ *Fetcher, err error) {
	f := &Fetcher{Shared: s, Client: c, Env: env, Alias: alias}
	if f.Profile, err = s.profile(ctx, c, env, dir); err != nil {
		return nil, err
	}
	// The user's host blocks beat the alias.
	hosts := f.Profile.config.Hosts()
	_, aliasHasBlock := hosts[alias.From]
	_, backendHasBlock := hosts[alias.To]
	switch {
	case alias.From == "":
	case !aliasHasBlock && backendHasBlock:
		// The client follows the alias to the host's own discovery document, past that block.
		f.Alias.To, f.Alias.Doubt = "", "the CLI config has a host block for the backend's host; add one for "+alias.From.String()
	case aliasHasBlock && !setsUpBackend:
		f.Alias = hostalias.Alias{}
	case aliasHasBlock && alias.To != "":
		// The block says where to ask, but the client sends the token of the backend's host there.
		f.Alias = hostalias.Alias{}
		if token, _ := f.Profile.config.Token(ctx, alias.To); token != "" { // the client reports a helper that fails
			if f.Profile, err = s.profile(ctx, c, env.With("TF_TOKEN_"+strings.ReplaceAll(alias.From.String(), ".", "_"), token), dir); err != nil {
				return nil, err
			}
		}
	}
	f.Config = f.Profile.config.In(dir)
	return f, nil
}

// ErrLeftToClient is in the chain of the error for a provider that the user's
// CLI config takes from a local folder, dev_overrides or an OCI mirror, or forbids.
var ErrLeftToClient = errors.New("the CLI config takes it from no registry or network mirror")

// Source is one place where the client would look for a provider.
type Source struct {
	View   *cache.View
	Method cliconfig.Method
	target svchost.Hostname // the host that is asked in place of an alias, or empty
}

func (s Source) isMirror() bool { return s.Method.Kind == cliconfig.NetworkMirror }

// Address is what the source calls the provider that it was found for.
func (s Source) Address(provider tfaddr.Provider) tfaddr.Provider {
	if s.target != "" {
		provider.Hostname = s.target
	}
	return provider
}

// Sources returns at least one place where the client looks for a provider, in its order.
func (f *Fetcher) Sources(provider tfaddr.Provider) (sources []Source, err error) {
	methods := f.Config.Methods(provider)
	isLocal := func(m cliconfig.Method) bool { return m.Kind != cliconfig.Direct && m.Kind != cliconfig.NetworkMirror }
	if len(methods) == 0 || slices.ContainsFunc(methods, isLocal) {
		return nil, fmt.Errorf("%s: %w", provider, ErrLeftToClient)
	}
	for _, method := range methods {
		source := Source{View: f.Profile.Direct, Method: method}
		if source.isMirror() { // a mirror is asked for the alias itself
			source.View = f.Profile.mirror(method.URL)
		} else if provider.Hostname == f.Alias.From {
			if source.target, err = f.Alias.Resolve(provider.Hostname); err != nil {
				return nil, err
			}
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// Serves reports whether the cache has a part in getting a provider.
func (f *Fetcher) Serves(provider tfaddr.Provider) bool {
	_, err := f.Sources(provider)
	return err == nil
}

// ByMirror reports whether a provider reaches the client by the mirror protocol,
// which cannot name a host that has a port or is an alias. A mirrored package,
// such as one imported from a mirror's folder, has no signature for the other route.
func (f *Fetcher) ByMirror(provider tfaddr.Provider, from Source, mirrored bool) bool {
	return (from.isMirror() || mirrored || f.MirrorRoute) && from.target == "" && !strings.Contains(provider.Hostname.String(), ":")
}

// TrustsAllHashes reports whether the client would lock hashes that only this
// source has. The cache keeps a mirror's hashes only for the platforms that it fetched.
func (f *Fetcher) TrustsAllHashes(from Source) bool {
	return from.Method.TrustAllHashes && f.Client.Quirks.TrustsMirrors
}
