package install

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/install/modules"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/evaluate"
)

// moduleFlags returns the flag that has the client fetch anew the modules that
// are installed, and the one that stops it.
func (u *unit) moduleFlags() (replace, keep string) {
	if u.args.Command == "get" {
		return "update", "-update=false"
	}
	return "upgrade", "-get=false"
}

// getsModules reports whether the client would install the unit's modules.
func (u *unit) getsModules() bool {
	gets := u.args.Command == "get" || u.args.Command == "init" && !u.args.Off("get") && !u.args.Has("from-module")
	return gets && !u.args.Help && !u.args.Conflict()
}

// installModules places the unit's modules from the cache, ahead of an init or
// a get. The unit has been read, and is again if that changes anything.
func (u *unit) installModules(ctx context.Context) error {
	replace, keep := u.moduleFlags()
	upgrade := u.args.Bool(replace)
	if err := u.openModuleLock(upgrade); err != nil {
		return err
	}
	if !u.getsModules() {
		return nil
	}
	if u.moduleLock == nil && (len(u.needs.RemoteCalls) == 0 || !upgrade && !u.needs.LacksRemoteModule()) {
		return nil
	}
	if u.args.Command == "init" {
		u.fetcher.Prefetch(u.likelyRequirements()) // the providers that are in sight need not wait for the modules
	}
	unit := u.forModules(ctx)
	unit.Upgrade = upgrade
	install := u.modules.Install
	if u.moduleLock != nil {
		install = u.installLockedModules
	}
	result, err := install(ctx, unit)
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
	unit := modules.Unit{
		Dir: u.root, DataDir: u.env.Get("TF_DATA_DIR"), TestDirectory: u.args.Value("test-directory"),
		Dialect: u.client.Dialect(), RefRule: u.client.GitRefRule(), Client: u.fetcher.Profile.HTTP, Registries: u.fetcher.Profile.Direct, Alias: u.fetcher.Alias,
		Screen: u.options.Screen, Forced: u.fetcher.Forced, TakesOCI: u.client.TakesOCIModules(), Lock: u.moduleLock,
		Git: sync.OnceValues(func() (*gitclone.User, error) {
			return gitclone.ReadUser(ctx, gitclone.ForUser(u.call.Env, u.root), u.gitDir)
		}),
	}
	if u.client.Quirks.InitTakesVariables {
		unit.Variables = func() evaluate.Inputs {
			return evaluate.Inputs{
				Workspace: cmp.Or(u.env.Get("TF_WORKSPACE"), u.data.SelectedWorkspace()), Env: u.env,
				Flags: func() []client.Flag { return u.args.Flags },
			}
		}
	}
	return unit
}
