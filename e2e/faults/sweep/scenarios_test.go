package sweep

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/tfcache/tfcache/internal/bundle"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/clients"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

// scenario is some work to sweep faults over.
type scenario struct {
	name            string
	bucket, offline bool
	maxSize         int64
	// staysUp is set for a server, which must get over a fault with no restart.
	staysUp bool
	// hangCosts is the most time that the work may lose to a bucket that hangs.
	hangCosts time.Duration

	prepare func(*world) // may be nil
	work    func(*world, *cache.Cache) error
	// survives reports whether the work must succeed in spite of a fault.
	survives func(trial) bool
	// spares checks what the work may not harm, whatever happens. It may be nil.
	spares func(*world)
	// achieves checks the end state, after the next run. It may be nil.
	achieves func(*world)
}

// Work that is cached loses a glance at the bucket and, at its end, a lookup. Other
// work may also wait for a lease or a transfer.
const cachedHang, otherHang = 5 * time.Second, 15 * time.Second

func scenarios() []scenario {
	serve := func(w *world, c *cache.Cache) error { return w.serve(w.view(c), w.packages[0]) }
	install := func(w *world, c *cache.Cache) error { return w.install(c, w.packages[0]) }
	serveBefore := func(w *world) {
		w.run("filling the folder", w.online(), func(c *cache.Cache) error { return serve(w, c) })
	}
	installBefore := func(w *world) {
		w.run("filling the folder", w.online(), func(c *cache.Cache) error { return install(w, c) })
	}
	inBucket := func(w *world) {
		w.run("a new replica, offline", w.elsewhere(true), func(c *cache.Cache) error { return serve(w, c) })
	}

	// With an origin, only a disk that fails can stop the work.
	withOrigin := func(t trial) bool { return t.fault.Place == faults.InBucket || t.is(faults.Deleted) }
	// What is cached needs no bucket, and no write.
	cached := func(t trial) bool {
		return t.fault.Place == faults.InBucket || t.is(faults.Fills, faults.TurnsReadOnly)
	}
	never := func(trial) bool { return false }

	return []scenario{
		{name: "a download", work: serve, staysUp: true, survives: withOrigin},
		{name: "a download that evicts", maxSize: 7000, work: serve, survives: withOrigin, prepare: fillToEvict, spares: linkedPackage},
		{name: "a download with a lease and an upload", bucket: true, hangCosts: otherHang, work: serve, survives: withOrigin, achieves: inBucket},
		{name: "a download from the bucket", bucket: true, offline: true, staysUp: true, hangCosts: otherHang, work: serve, survives: never, prepare: func(w *world) {
			w.run("filling the bucket", w.elsewhere(false), func(c *cache.Cache) error { return serve(w, c) })
		}},
		{name: "a lease that another replica holds", bucket: true, hangCosts: otherHang, work: serve, survives: withOrigin, prepare: startSlowPeer, achieves: inBucket},
		{name: "an upload that was left pending", bucket: true, hangCosts: otherHang, work: serve, survives: cached, prepare: leaveUploads, achieves: inBucket},
		{name: "a warm server", offline: true, staysUp: true, work: serve, survives: cached, prepare: serveBefore},
		{name: "a cold init", work: install, survives: withOrigin},
		{name: "a warm init", offline: true, work: install, survives: cached, prepare: installBefore},
		{name: "a warm init with a bucket", bucket: true, hangCosts: cachedHang, work: install, survives: cached, prepare: installBefore},
		{name: "a module", bucket: true, hangCosts: otherHang, work: (*world).getModule, survives: withOrigin, achieves: func(w *world) {
			w.run("a new replica, offline", w.elsewhere(true), w.getModule)
		}},
		{name: "the install of a client", bucket: true, hangCosts: otherHang, work: installClient, survives: withOrigin, achieves: func(w *world) {
			w.run("a new replica, offline", w.elsewhere(true), func(c *cache.Cache) error { return installClient(w, c) })
		}},
		{name: "an import", bucket: true, offline: true, hangCosts: otherHang, work: importBundle, survives: never, achieves: inBucket},
		{name: "a prune", bucket: true, hangCosts: otherHang, work: prune, survives: never, prepare: fillToPrune, spares: linkedAndRecent, achieves: onlyOldIsGone},
	}
}

// fillToEvict leaves a linked package, and one that nothing uses.
func fillToEvict(w *world) {
	w.run("filling the folder", w.online(), func(c *cache.Cache) error {
		return errors.Join(w.install(c, w.packages[1]), w.serve(w.view(c), w.packages[2]))
	})
}

func linkedPackage(w *world) { testbed.Must(w, w.checkInstalled(w.packages[1])) }

// slowArchives takes half a second for each archive, and tells when it has begun.
type slowArchives struct {
	http.RoundTripper
	begun func()
}

func (s slowArchives) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host == standin.CDNHost && strings.HasSuffix(request.URL.Path, ".zip") {
		s.begun()
		time.Sleep(500 * time.Millisecond)
	}
	return s.RoundTripper.RoundTrip(request)
}

// startSlowPeer returns when another replica has the lease.
func startSlowPeer(w *world) {
	begun := make(chan struct{})
	transport := slowArchives{w.registry.Direct(), sync.OnceFunc(func() { close(begun) })}
	options := w.elsewhere(false)
	w.peers.Go(func() {
		w.run("the other replica", options, func(c *cache.Cache) error { return w.serve(viewThrough(c, transport), w.packages[0]) })
	})
	<-begun
	synctest.Wait() // for its uploads so far
}

func leaveUploads(w *world) {
	outage := &faults.Injector{Root: w.root}
	outage.Strike(faults.GoesDown)
	w.run("filling the folder", w.options(outage), func(c *cache.Cache) error { return w.serve(w.view(c), w.packages[0]) })
}

// installClient asks for a range, which also takes the maker's list.
func installClient(w *world, c *cache.Cache) error {
	makers := registry.NewClient(registry.Options{Transport: w.registry.Direct()}).Origin(registry.OriginOptions{})
	program, err := c.Clients.Install(context.Background(), makers, clients.Request{Wants: []clientrelease.Want{{Product: clientrelease.Terraform}}})
	if err != nil {
		return err
	}
	// The cache may have been deleted after it gave the program.
	if text, err := os.ReadFile(program.Path); !strings.Contains(string(text), "Terraform v1.5.7") && (err == nil || !w.trial.is(faults.Deleted)) {
		w.Errorf("the client is %q, %v", text, err)
	}
	return nil
}

func importBundle(w *world, c *cache.Cache) error {
	_, err := bundle.Import(w.Context(), c, w.bundle, nil)
	return err
}

// fillToPrune leaves three packages. The first is old, the second is old and linked,
// and the third was used just now.
func fillToPrune(w *world) {
	w.run("filling the folder", w.online(), func(c *cache.Cache) error {
		return errors.Join(w.install(c, w.packages[0]), w.unitFolder(w.packages[0]).Remove(), w.install(c, w.packages[1]))
	})
	time.Sleep(48 * time.Hour)
	w.run("filling the folder", w.online(), func(c *cache.Cache) error { return w.serve(w.view(c), w.packages[2]) })
}

func prune(w *world, c *cache.Cache) error {
	_, err := upkeep.Prune(w.Context(), c, upkeep.PruneOptions{UnusedSince: time.Now().Add(-24 * time.Hour)})
	return err
}

func linkedAndRecent(w *world) {
	linkedPackage(w)
	if left := w.objects.Keys(".zip"); !slices.ContainsFunc(left, func(key string) bool { return strings.Contains(key, "/1.2.0/") }) {
		w.Errorf("it pruned what was used just now, and left %q", left)
	}
}

func onlyOldIsGone(w *world) {
	w.run("listing", w.options(w.healthy), func(c *cache.Cache) error {
		left, err := upkeep.Archives(w.Context(), c)
		if slices.ContainsFunc(left, func(a upkeep.Archive) bool { return a.Package == w.packages[0] }) {
			w.Errorf("the next prune left %+v", left)
		}
		return err
	})
}
