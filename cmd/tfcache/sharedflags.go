package main

import (
	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/cmd/tfcache/internal/settings"
	"github.com/tfcache/tfcache/orchestrator"
)

// runnerFlags are those that the commands of package orchestrator share. Each
// command binds the groups that mean something to it.
type runnerFlags struct {
	given    orchestrator.Options
	bucket   bucketFlags
	fastInit bool
	inits    bool
}

// bindUnits adds the flags that choose units.
func (r *runnerFlags) bindUnits(flags *pflag.FlagSet) {
	flags.StringVar(&r.given.Dir, "dir", ".", "the `folder` whose units are taken")
	flags.StringArrayVar(&r.given.Filters, "filter", nil, "take the units that match a `glob`; x... adds what x depends on, ...x its dependents, and !x leaves x out")
	flags.StringVar(&r.given.ChangedSince, "changed-since", "", "take the units whose files differ from a git `ref`, and their dependents")
}

// bindSources adds the flags that say where packages come from.
func (r *runnerFlags) bindSources(flags *pflag.FlagSet) {
	r.bucket.bind(flags)
	maxSizeFlag(flags, &r.given.MaxSize)
	flags.BoolVar(&r.given.ServerOnly, "server-only", false, "fail if --server is unreachable, instead of going to the origin")
}

// bindInit adds the flags that say how a unit is initialised.
func (r *runnerFlags) bindInit(flags *pflag.FlagSet) {
	r.inits = true
	flags.Var(settings.Choice(&r.given.Route, orchestrator.RouteRegistry, orchestrator.RouteMirror), "route", "how the client reaches the cache; mirror gives lock files for one platform")
	flags.BoolVar(&r.fastInit, "fast-init", true, "keep the client from unpacking and hashing providers where that changes nothing")
}

// options joins these flags to the common ones.
func (r *runnerFlags) options(g *globals) (orchestrator.Options, error) {
	options := r.given
	if g.cacheGiven {
		options.CacheDir = g.cacheDir
	}
	options.ClientPath, options.Link, options.Parallelism = g.tfPath, g.link, g.parallelism
	options.Offline, options.Server, options.Log, options.UserAgent = g.offline, g.server, g.log, userAgent()
	options.OrdinaryInit = r.inits && !r.fastInit
	options.Storage = r.bucket.options
	return options, r.bucket.check()
}
