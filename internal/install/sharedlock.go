package install

import (
	"bytes"
	"fmt"
	"os"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// A unit's environments share one lock file, yet an init also locks the providers
// that only its own state needs, and drops those that it does not need. So each
// environment notes which providers its init left there, and is initialised again
// once another has changed that.

func listProviders(lock lockfile.File) (text []byte) {
	for _, provider := range lock.Providers() {
		text = fmt.Appendln(text, provider)
	}
	return text
}

// noteLockedProviders follows an init that succeeded.
func (u *unit) noteLockedProviders() {
	if !u.data.IsOfEnvironment() {
		return
	}
	lock, _, _ := lockfile.Read(u.root)
	err := os.MkdirAll(string(u.data), 0o777)
	if err == nil {
		err = atomicfile.Write(u.data.LockedProvidersFile(), listProviders(lock), 0o666)
	}
	if err != nil {
		u.log.Debug("the locked providers are not noted", zap.Error(err)) // that costs one more init
	}
}

// lockedForAnother reports whether the lock file's providers are not those of this environment's last init.
func (u *unit) lockedForAnother() bool {
	if !u.data.IsOfEnvironment() {
		return false
	}
	noted, _ := os.ReadFile(u.data.LockedProvidersFile())
	return !bytes.Equal(noted, listProviders(u.lock))
}
