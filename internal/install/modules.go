package install

import (
	"context"
	"slices"
	"sync"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/install/modules"
)

// installModules places the unit's modules from the cache, ahead of an init or
// a get. The unit has been read, and is again if that changes anything.
func (u *unit) installModules(ctx context.Context) error {
	// replace is the flag that has the client fetch anew what is installed, and
	// keep is the one that stops it.
	replace, keep := "upgrade", "-get=false"
	if u.args.Command == "get" {
		replace, keep = "update", "-update=false"
	}
	upgrade := u.args.Bool(replace)
	fetches := u.args.Command == "get" || u.args.Command == "init" && !u.args.Off("get") && !u.args.Has("from-module")
	if !fetches || u.args.Help || u.args.Conflict() || len(u.needs.RemoteCalls) == 0 || !upgrade && !u.needs.LacksRemoteModule() {
		return nil
	}
	if u.args.Command == "init" {
		u.fetcher.Prefetch(u.likelyRequirements()) // the providers that are in sight need not wait for the modules
	}
	unit := u.forModules(ctx)
	unit.Upgrade = upgrade
	result, err := u.modules.Install(ctx, unit)
	if err != nil || result.Placed == 0 {
		return err
	}
	if upgrade && result.Complete {
		u.call.Args = append(slices.Clone(u.call.Args), keep)
	}
	u.read()
	return nil
}

// forModules describes the unit to the installer of modules.
func (u *unit) forModules(ctx context.Context) modules.Unit {
	return modules.Unit{
		Dir: u.root, DataDir: u.env.Get("TF_DATA_DIR"), TestDirectory: u.args.Value("test-directory"),
		Dialect: u.client.Dialect(), RefRule: u.client.GitRefRule(), Client: u.fetcher.Profile.HTTP, Registries: u.fetcher.Profile.Direct, Alias: u.fetcher.Alias,
		Screen: u.moduleScreen(),
		Git: sync.OnceValues(func() (*gitclone.User, error) {
			return gitclone.ReadUser(ctx, gitclone.ForUser(u.call.Env, u.root), u.gitDir)
		}),
	}
}
