package hosting

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// reconcileEvery is how soon a version is listed if the replica that stored it was
// killed just then, and none has started since.
const reconcileEvery = 5 * time.Minute

// sayOnlyCopy tells the operator, once, that the cache folder must now be kept.
func (a *API) sayOnlyCopy() {
	a.saidOnlyCopy.Do(func() {
		a.Log.Warn("the cache folder is no longer only a cache: it holds the only copy of what is published; keep it, and back it up", zap.String("folder", a.Store.Place()))
	})
}

// KeepReconciling mends the indexes at once, and then from time to time, until ctx ends.
func (a *API) KeepReconciling(ctx context.Context) {
	if folder := a.Store.Folder(); a.Store.InBucket() && folder.Exists(ctx) {
		a.Log.Warn(`what was published before --storage was given is not served; to move it, run "tfcache export --published" without --storage, and import the bundle with it`,
			zap.String("folder", folder.Place()))
	}
	for {
		packages, err := a.Store.Reconcile(ctx)
		if err != nil && ctx.Err() == nil {
			a.Log.Debug("the lists of what is published were not checked", zap.Error(err)) // the store has warned of its trouble
		}
		if packages > 0 && !a.Store.InBucket() {
			a.sayOnlyCopy()
		}
		select {
		case <-time.After(reconcileEvery):
		case <-ctx.Done():
			return
		}
	}
}
