package sweep

import (
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/health"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// These are troubles that last for longer than one run.

// onBucket runs a test in a world whose folder and bucket have the first package.
func onBucket(t *testing.T, test func(*world)) {
	t.Parallel()
	inWorld(t, newOrigin(t), scenario{bucket: true}, func(w *world) {
		w.run("filling the folder", w.online(), func(c *cache.Cache) error { return w.install(c, w.packages[0]) })
		test(w)
	})
}

func (w *world) struckBy(fault faults.Fault) *faults.Injector {
	injector := &faults.Injector{Root: w.root}
	injector.Strike(fault)
	return injector
}

// costs checks the time that some work takes on the test's own clock.
func (w *world) costs(what string, limit time.Duration, work func()) {
	w.Helper()
	began := time.Now()
	work()
	if took := time.Since(began); took > limit {
		w.Errorf("%s took %s", what, took)
	}
}

func TestARunOfManyProcessesWaitsOnceForABucketThatHangs(t *testing.T) {
	onBucket(t, func(w *world) {
		hanging := w.options(w.struckBy(faults.Hangs))
		runs := func(pkg registry.Package, times int) func() {
			return func() {
				for range times {
					w.run("an init", hanging, func(c *cache.Cache) error { return w.install(c, pkg) })
				}
			}
		}
		w.costs("the first warm init", 1100*time.Millisecond, runs(w.packages[0], 1))
		w.costs("ten more", 3*time.Second, runs(w.packages[0], 10))
		w.costs("a cold init", 5*time.Second, runs(w.packages[1], 1))
		w.costs("ten with its upload pending", 3*time.Second, runs(w.packages[1], 10))

		w.run("a run with the bucket back", w.online(), func(*cache.Cache) error { return nil })
		w.run("a new machine, offline", w.elsewhere(true), func(c *cache.Cache) error { return w.serve(w.view(c), w.packages[1]) })
	})
}

func TestAServerWaitsOnceForABucketThatHangs(t *testing.T) {
	onBucket(t, func(w *world) {
		injector := &faults.Injector{Root: w.root}
		w.run("the server", w.options(injector), func(c *cache.Cache) (err error) {
			injector.Strike(faults.Hangs)
			w.costs("the first request", 1100*time.Millisecond, func() { err = w.serve(w.view(c), w.packages[0]) })
			for range 20 {
				time.Sleep(time.Minute)
				w.costs("a later request", 0, func() { err = errors.Join(err, w.serve(w.view(c), w.packages[0])) })
			}
			w.costs("a download", 0, func() { err = errors.Join(err, w.serve(w.view(c), w.packages[1])) })
			if trouble := c.Store.BucketTrouble(); !errors.Is(trouble, storage.ErrUnavailable) {
				w.Errorf("the bucket is said to have the trouble %v", trouble)
			}

			injector.Heal()
			time.Sleep(15 * time.Second)
			if c.Store.BucketTrouble() != nil || len(w.objects.Keys(".zip")) != 2 {
				w.Errorf("with the bucket back, it has %q, and the trouble %v", w.objects.Keys(".zip"), c.Store.BucketTrouble())
			}
			return err
		})
	})
}

func TestAnEmptiedBucketIsFilledAgainWithWhatIsInUse(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){
		"left empty":              func(*world) {},
		"opened by a new replica": func(w *world) { w.run("a new replica", w.elsewhere(false), func(*cache.Cache) error { return nil }) },
	} {
		t.Run(name, func(t *testing.T) {
			onBucket(t, func(w *world) {
				w.run("the server", w.online(), func(c *cache.Cache) error {
					err := w.serve(w.view(c), w.packages[1])
					time.Sleep(time.Minute)
					w.objects.Empty()
					meanwhile(w)
					c.Store.CheckBucket(w.Context())
					synctest.Wait()
					// What the folder merely holds may be somebody's own, and stays out of the bucket.
					if zips := w.objects.Keys(".zip"); len(zips) != 1 {
						w.Errorf("the bucket has %q", zips)
					}
					w.run("a new replica, offline", w.elsewhere(true), func(c *cache.Cache) error { return w.serve(w.view(c), w.packages[1]) })
					return err
				})
			})
		})
	}
}

func TestABucketThatFailsIsNotTakenToLackAPackage(t *testing.T) {
	onBucket(t, func(w *world) {
		unlisted := cachebed.ThingAt(w, "9.0.0")
		for _, offline := range []bool{true, false} {
			injector := &faults.Injector{Root: w.root}
			options := w.options(injector)
			options.Offline = offline
			w.run("looking", options, func(c *cache.Cache) error {
				injector.Strike(faults.Refuses)
				_, listErr := w.view(c).Versions(w.Context(), unlisted.Provider, cache.Freshness{Need: unlisted.Version})
				_, evidenceErr := w.view(c).Evidence(w.Context(), unlisted, cache.Choice{})
				for _, err := range []error{listErr, evidenceErr} {
					if err == nil || !strings.Contains(err.Error(), faults.Refuses.Cause) {
						w.Errorf("with offline %t, got %v", offline, err)
					}
				}
				return nil
			})
		}
	})
}

func TestARepairRemovesNoImportWhileTheBucketRefuses(t *testing.T) {
	t.Parallel()
	inWorld(t, newOrigin(t), scenario{bucket: true, offline: true}, func(w *world) {
		injector := &faults.Injector{Root: w.root}
		w.run("the repair", w.options(injector), func(c *cache.Cache) error {
			testbed.Must(w, importBundle(w, c))
			testbed.Must(w, os.WriteFile(c.Store.Disk.Path(w.objects.Keys(".zip")[0]), []byte("damaged"), 0o600))
			audit, err := upkeep.Verify(w.Context(), c)
			testbed.Must(w, err)
			injector.Strike(faults.Refuses)
			if got := errors.Join(upkeep.Repair(w.Context(), c, audit.Damage, nil)...); got == nil || errors.Is(got, upkeep.ErrBeyondRepair) {
				w.Errorf("got %v", got)
			}
			injector.Heal()
			return errors.Join(upkeep.Repair(w.Context(), c, audit.Damage, nil)...)
		})
	})
}

func TestAnOfflineListThatLacksTheBucketsVersionsSaysSoAndIsNotKept(t *testing.T) {
	onBucket(t, func(w *world) {
		newer := w.packages[1]
		w.run("another machine", w.elsewhere(false), func(c *cache.Cache) error { return w.serve(w.view(c), newer) })
		injector := &faults.Injector{Root: w.root}
		options := w.options(injector)
		options.Offline = true
		w.run("listing", options, func(c *cache.Cache) error {
			view := w.view(c)
			injector.Strike(faults.Hangs)
			list, err := view.Versions(w.Context(), newer.Provider, cache.Freshness{})
			if err != nil || list.Has(newer.Version) || w.logs.FilterMessageSnippet("only those in the cache folder").Len() != 1 {
				w.Errorf("got %v, %v, and the log has %v", list, err, w.logs.All())
			}
			injector.Heal()
			c.Store.CheckBucket(w.Context())
			if list, err = view.Versions(w.Context(), newer.Provider, cache.Freshness{}); !list.Has(newer.Version) {
				w.Errorf("with the bucket back, got %v", list)
			}
			return err
		})
	})
}

func TestADiskThatHangsIsNamedAndIsNotReady(t *testing.T) {
	onBucket(t, func(w *world) {
		injector := &faults.Injector{Root: w.root}
		w.run("the server", w.options(injector), func(c *cache.Cache) error {
			injector.Strike(faults.Stalls)
			w.costs("a check", time.Second, func() { testbed.Must(w, c.Health.Check(w.Context())) })
			time.Sleep(faults.DiskHang - 5*time.Second)
			if err := c.Health.Check(w.Context()); !errors.Is(err, health.ErrHanging) || w.logs.FilterMessageSnippet("does not answer").Len() != 1 {
				w.Errorf("got %v, and the log has %v", err, w.logs.All())
			}
			time.Sleep(5 * time.Second)
			return c.Health.Check(w.Context())
		})
	})
}
