package main

import (
	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/cmd/tfcache/internal/settings"
	"github.com/tfcache/tfcache/orchestrator"
)

// bindUnits adds the flags that choose units.
func (g *globals) bindUnits(flags *pflag.FlagSet) {
	g.bindDir(flags)
	flags.StringArrayVar(&g.Filters, "filter", nil, "take the units that match a `glob`; x... adds what x depends on, ...x its dependents, and !x leaves x out")
	flags.StringArrayVar(&g.Environments, "env", nil, "take the environments that match a `name` or glob, and no unit that has none")
	flags.StringVar(&g.ChangedSince, "changed-since", "", "take the units whose files differ from a git `ref`, and their dependents")
}

func (g *globals) bindDir(flags *pflag.FlagSet) {
	flags.StringVar(&g.Dir, "dir", ".", "the `folder` whose units are taken")
}

// bindSources adds the flags that say where packages come from.
func (g *globals) bindSources(flags *pflag.FlagSet) {
	g.bucket().bind(flags)
	maxSizeFlag(flags, &g.MaxSize)
	flags.BoolVar(&g.ServerOnly, "server-only", false, "fail if --server is unreachable, instead of going to the origin")
	g.bindInstallClient(flags)
}

// bindInstallClient adds the flag that has tfcache fetch the clients too.
func (g *globals) bindInstallClient(flags *pflag.FlagSet) {
	flags.BoolVar(&g.InstallClient, "install-client", false, "get each unit the client that its version file or required_version names, if PATH has none that will do")
}

// bindPlan adds the flag that says how a unit is planned.
func (g *globals) bindPlan(flags *pflag.FlagSet) {
	flags.BoolVar(&g.fastPlan, "fast-plan", true, "keep plan, validate and show from hashing, restarting and decoding large providers")
}

// bindInit adds the flags that say how a unit is initialised.
func (g *globals) bindInit(flags *pflag.FlagSet) {
	flags.Var(settings.Choice(&g.Route, orchestrator.RouteRegistry, orchestrator.RouteMirror), "route", "how the client reaches the cache; mirror gives lock files for one platform")
	flags.BoolVar(&g.fastInit, "fast-init", true, "keep the client from unpacking and hashing providers where that changes nothing")
}

func (g *globals) bucket() *bucketFlags { return (*bucketFlags)(&g.Storage) }
