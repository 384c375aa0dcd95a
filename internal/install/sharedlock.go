package install

import (
	"slices"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// A unit's environments share one lock file, yet an init also locks the providers
// that only its own state needs, and drops those that it does not need. So each
// environment notes which providers its init left there, and is initialised again
// once another has changed that.

// noteLockedProviders follows an init that succeeded.
func (u *unit) noteLockedProviders() {
	if !u.data.IsOfEnvironment() {
		return
	}
	lock, _, _ := lockfile.Read(u.root)
	if err := u.data.NoteLockedProviders(lock.Providers()); err != nil {
		u.log.Debug("the locked providers are not noted", zap.Error(err)) // that costs one more init
	}
}

// lockedForAnother reports whether the lock file's providers are not those of this environment's last init.
func (u *unit) lockedForAnother() bool {
	if !u.data.IsOfEnvironment() {
		return false
	}
	providers, noted := u.data.LockedProviders()
	return !noted || !slices.Equal(providers, u.lock.Providers())
}
