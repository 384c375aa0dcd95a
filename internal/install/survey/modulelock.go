package survey

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// Environment is what one more environment of a unit gives its client.
type Environment struct {
	Name           string
	Env            client.Env
	VarFiles, Vars []string
}

// ModuleLockDir is the folder of the unit's module lock file.
func (u Unit) ModuleLockDir() string { return cmp.Or(u.LockDir, u.Dir) }

// LockedCommit returns the commit that a call to an address is locked to, or "".
func (v *Survey) LockedCommit(key string, source registry.Location) string {
	if v.Resolver.ModuleLock == nil {
		return ""
	}
	entry, _ := v.Resolver.ModuleLock.Find(modulelock.Call{Key: key, Source: source.String()})
	return entry.Commit
}

// readModuleLock holds the modules that the survey fetches to the unit's module lock file.
func (v *Survey) readModuleLock() error {
	file, found, err := modulelock.Read(v.ModuleLockDir())
	if !found { // a runner's copy of the unit may have the file of its source
		file, found, err = modulelock.Read(v.Dir)
	}
	if found || v.surveyor.LockModules {
		v.Resolver.ModuleLock = &modulelock.Draft{Old: file, Upgrades: v.surveyor.UpgradeModules, Partial: len(v.Doubts) > 0}
	}
	return err
}

// locksModules reports whether the unit is locked and may call a remote module, if only in a test.
func (v *Survey) locksModules() bool {
	if v.Resolver.ModuleLock == nil {
		return false
	}
	runs, _ := tfconfig.TestCalls(v.Dir, tfconfig.Search{Dialect: v.Client.Dialect(), Memo: v.surveyor.Configs})
	return len(v.RemoteCalls)+len(runs) > 0 || len(v.Resolver.ModuleLock.Old) > 0
}

// getModulesAfresh ignores the modules that the unit has installed, as a new checkout would
// have none. If a source uses variables, it also fetches and reads those of the other environments.
func (v *Survey) getModulesAfresh(ctx context.Context) error {
	v.dataDir = v.surveyor.Scratch // which has no manifest
	if err := v.getModules(ctx); err != nil {
		return err
	}
	if !slices.ContainsFunc(v.RemoteCalls, func(call tfconfig.RemoteCall) bool { return call.Computed }) {
		return nil
	}
	for i, environment := range v.OtherEnvironments {
		other := *v
		other.Env, other.VarFiles, other.Vars = environment.Env, environment.VarFiles, environment.Vars
		other.dataDir = filepath.Join(v.scratch, fmt.Sprint("environment", i))
		other.Others = nil
		err := other.run(ctx, []string{"get"})
		if err == nil {
			err = other.readNeeds(true)
		}
		if err != nil {
			return fmt.Errorf("environment %s: %w", environment.Name, err)
		}
		v.Others = append(v.Others, &other)
	}
	if lock := v.Resolver.ModuleLock; lock != nil && !v.OmitsEnvironments {
		lock.SeenEveryEnvironment()
	}
	return nil
}
