package mirror

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
)

// walkTimeout is within the ten seconds that Prometheus gives a scrape.
const walkTimeout = 8 * time.Second

// inventory lists the cache, which may take a walk of the whole bucket. Callers
// that arrive during one walk share the next.
type inventory struct {
	cache *cache.Cache

	mu        sync.Mutex
	began     time.Time
	downloads int64 // the cache's count when the walk began
	last      contents
	// bucketWasDown is as of the walk's end.
	bucketWasDown bool
}

// contents is what a walk found. With an error, that is what could be seen.
type contents struct {
	providers []upkeep.Archive
	modules   []upkeep.Module
	clients   []upkeep.Client
	err       error
}

// list may be up to maxAge old, unless this process has stored a package since, or the
// bucket has come back.
func (i *inventory) list(maxAge time.Duration) contents {
	oldest, downloads := time.Now().Add(-maxAge), i.cache.Stats().Downloads
	i.mu.Lock()
	defer i.mu.Unlock()
	mended := i.bucketWasDown && i.cache.Store.BucketTrouble() == nil
	if i.began.After(oldest) && i.downloads >= downloads && !mended {
		return i.last
	}
	ctx, cancel := context.WithTimeout(context.Background(), walkTimeout)
	defer cancel()
	i.began = time.Now()
	// A download is counted just before it is published, so the walk may miss one in flight.
	if len(i.cache.Flights()) == 0 {
		i.downloads = downloads
	}
	var walks sync.WaitGroup
	var modulesErr, clientsErr error
	walks.Go(func() { i.last.clients, clientsErr = upkeep.Clients(ctx, i.cache) })
	walks.Go(func() { i.last.modules, modulesErr = upkeep.Modules(ctx, i.cache) })
	i.last.providers, i.last.err = upkeep.Archives(ctx, i.cache)
	walks.Wait()
	i.last.err = cmp.Or(i.last.err, modulesErr, clientsErr)
	i.bucketWasDown = i.cache.Store.BucketTrouble() != nil
	return i.last
}
