package runner

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// sharedLockFile lets a unit's environments run side by side on one lock file.
//
// An init may rewrite that file, for instance with a provider that only its own
// state needs, and another environment's client would then refuse to start, or save
// a plan that cannot be applied. So the file changes only while no other job uses it.
type sharedLockFile struct {
	// turn is held on the way in, so that no writer comes between a job's init and its command.
	turn  sync.Mutex
	users sync.RWMutex
	// found is the file as the run found it, or nil before the first init.
	found lockfile.File
}

// use runs a job's init, and keeps the file as that left it until release is called.
//
// While other jobs use the file, init is told to leave it alone. If it answers that it
// must write, it is called again once they have ended.
func (l *sharedLockFile) use(init func(readOnly bool) (mustWrite bool)) (release func()) {
	l.turn.Lock()
	if !l.users.TryLock() {
		l.users.RLock()
		l.turn.Unlock()
		if !init(true) {
			return l.users.RUnlock
		}
		l.users.RUnlock()
		l.turn.Lock()
		l.users.Lock()
	}
	defer l.turn.Unlock()
	init(false)
	l.users.Unlock()
	l.users.RLock()
	return l.users.RUnlock
}

// rewrite waits until a job can have the file to itself, as the user's own init must.
func (l *sharedLockFile) rewrite() (release func()) {
	l.turn.Lock()
	defer l.turn.Unlock()
	l.users.Lock()
	return l.users.Unlock
}

// lostPins returns the file as it now is, and the entries that an init of this run has dropped
// from it though one of the targets may need them. That one would move to the newest versions.
func (l *sharedLockFile) lostPins(targets []*estate.Target, usersEnv client.Env) (now, lost lockfile.File) {
	now, _, unreadable := lockfile.Read(targets[0].Unit.Dir)
	if unreadable != nil {
		return nil, nil // the init reports it
	}
	lost = maps.Clone(l.found)
	maps.DeleteFunc(lost, func(provider tfaddr.Provider, _ lockfile.Entry) bool {
		// An init by the other client locks the same provider under its own registry.
		isThere := func(other tfaddr.Provider) bool {
			return other.Namespace == provider.Namespace && other.Type == provider.Type
		}
		needs := func(target *estate.Target) bool { return mayNeed(target, usersEnv, provider) }
		return slices.ContainsFunc(now.Providers(), isThere) || !slices.ContainsFunc(targets, needs)
	})
	return now, lost
}

// mayNeed reports whether an environment kept a provider at its last init, or has had no init here.
func mayNeed(target *estate.Target, usersEnv client.Env, provider tfaddr.Provider) bool {
	_, data, _ := client.Call{Dir: target.Unit.Dir, Env: slices.Concat(usersEnv, target.Env)}.Folders(client.Args{}) // the unit's folder is absolute
	providers, noted := datadir.Dir(data).LockedProviders()
	return !noted || slices.Contains(providers, provider)
}

// keepPins puts back the entries that any of a unit's environments has lost. It is
// called before each init that has the file to itself, and when the run has ended.
func (l *sharedLockFile) keepPins(j *job, usersEnv client.Env) error {
	unit := j.target.Unit
	if len(unit.Instances) == 1 || j.noClient != nil {
		return nil
	}
	now, lost := l.lostPins(unit.Targets, usersEnv)
	if l.found == nil {
		l.found = now
	}
	if len(lost) == 0 {
		return nil
	}
	maps.Copy(now, lost)
	return atomicfile.Write(filepath.Join(unit.Dir, lockfile.Name), now.Bytes(j.client.OpenTofu), 0o644)
}

// keepPins does that for each unit in which an init may have run.
func (l jobList) keepPins(usersEnv client.Env) (err error) {
	for _, j := range l {
		if j.lockFile.found != nil {
			err = errors.Join(err, j.lockFile.keepPins(j, usersEnv))
		}
	}
	return err
}
