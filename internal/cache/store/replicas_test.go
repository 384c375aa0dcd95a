package store_test

import (
	"crypto/sha256"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/evict"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/clouds"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// fleet is a bed with a bucket.
type fleet struct {
	*cachebed.Bed
	bucket *clouds.Bucket
	remote storage.Bucket
}

// replica shares the bucket and nothing else, unless it is given a folder.
func (f fleet) replica(changes ...func(*cache.Options)) *cachebed.View {
	return f.Open(append([]func(*cache.Options){cachebed.InFolder(f.TempDir()), func(o *cache.Options) { o.Bucket = f.remote }}, changes...)...)
}

// objects lists the bucket's keys that hold part.
func (f fleet) objects(part string) (keys []string) {
	testbed.Must(f, store.ListAll(f.Context(), f.remote, func(info storage.Info) {
		if strings.Contains(info.Key, part) {
			keys = append(keys, info.Key)
		}
	}, ""))
	return keys
}

func (f fleet) putObject(key, content string) {
	testbed.Must(f, f.remote.Put(f.Context(), key, strings.NewReader(content), int64(len(content))))
}

// fill leaves the bed's package in the bucket.
func (f fleet) fill() cache.Tree {
	v := f.replica()
	defer v.Cache.Close()
	f.Lists(v, cache.Freshness{}, "1.0.0")
	return f.Tree(v, f.Pkg)
}

func (f fleet) settled(v *cachebed.View) {
	testbed.Until(f, "the uploads", func() bool { return v.Cache.Stats().PendingUploads == 0 })
}

// onBucket runs each test on each cloud, with a bucket of its own.
func onBucket(t *testing.T, tests map[string]func(fleet)) {
	clouds.Each(t, func(t *testing.T, cloud clouds.Cloud) {
		for name, test := range tests {
			bucket := cloud.Bucket(t)
			remote := bucket.Open(t) // a parallel test may not set the variables that this needs
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(fleet{cachebed.New(t), bucket, remote})
			})
		}
	})
}

// writesLease knows each cloud's way. Google's is a POST with the name in its query.
func writesLease(r *http.Request) bool {
	return (r.Method == http.MethodPut || r.Method == http.MethodPost) && strings.Contains(r.URL.Path+r.URL.Query().Get("name"), layout.Leases)
}

func TestOnceAcrossReplicas(t *testing.T) {
	onBucket(t, map[string]func(fleet){
		"three under a hundred callers":         threeReplicas,
		"the others wait for a slow holder":     slowHolder,
		"another takes over from a dead holder": deadHolder,
		"a failed holder lets go":               failedHolder,
		"a write that is sent twice":            leaseSentTwice,
		"a server with no conditional writes":   noConditions,
		"a mirror that names no digest":         digestlessReplicas,
	})
}

func threeReplicas(f fleet) {
	replicas, slow := []*cachebed.View{f.replica(), f.replica(), f.replica()}, f.Bar(".zip")
	var all sync.WaitGroup
	for _, v := range replicas {
		v.Cache.Store.LeaseTimeout = time.Hour
	}
	for i := range 100 {
		all.Go(func() { f.Serves(replicas[i%3], f.Pkg) })
	}
	slow.Reached(f, 1)
	slow.Lift()
	all.Wait()
	f.Downloaded(1)
	for _, v := range replicas {
		testbed.Must(f, v.Cache.Close())
	}
	if left := append(f.objects(layout.Leases), f.objects(layout.Local)...); len(left) > 0 {
		f.Errorf("the bucket holds %q", left)
	}
}

// leaseWrites counts the writes to leases that reach the bucket.
func (f fleet) leaseWrites() *atomic.Int32 {
	writes := new(atomic.Int32)
	f.bucket.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		if writesLease(r) {
			writes.Add(1)
		}
	})
	return writes
}

// holding starts a replica's download, and returns when it is half done.
func (f fleet) holding(heartbeat time.Duration) (half *cachebed.Barrier, done *sync.WaitGroup) {
	holder, half, done := f.replica(), cachebed.NewBarrier(f), new(sync.WaitGroup)
	holder.Cache.Store.LeaseHeartbeat = heartbeat
	done.Go(func() { f.Serves(cachebed.Script(holder, cachebed.Halting(cachebed.ThingZip(f, 1), half)), f.Pkg) })
	half.Reached(f, 1)
	return half, done
}

func slowHolder(f fleet) {
	writes := f.leaseWrites()
	half, done := f.holding(20 * time.Millisecond)
	waiter := f.replica()
	waiter.Cache.Store.LeaseTimeout = time.Hour
	done.Go(func() { f.Serves(waiter, f.Pkg) })
	versions := map[string]bool{}
	testbed.Until(f, "the lease to keep changing", func() bool {
		if info, err := f.remote.Stat(f.Context(), f.objects(layout.Leases)[0]); err == nil {
			versions[info.Version] = true
		}
		return len(versions) > 3 && writes.Load() > 10
	})
	half.Lift()
	done.Wait()
	f.Downloaded(0)
}

func deadHolder(f fleet) {
	half, done := f.holding(time.Hour)
	heir := f.replica()
	heir.Cache.Store.LeaseTimeout = 100 * time.Millisecond
	f.Serves(heir, f.Pkg)
	f.Downloaded(1)
	half.Lift()
	done.Wait()
}

func failedHolder(f fleet) {
	f.Origin.SetFault(standin.Corrupt)
	_, err := cachebed.ArchiveOf(f.Context(), f.replica(), f.Pkg)
	f.Refused(err)
	if left := append(f.objects(layout.Leases), f.objects(layout.Providers)...); len(left) > 0 {
		f.Errorf("the bucket holds %q", left)
	}
}

func leaseSentTwice(f fleet) {
	var lost atomic.Bool
	f.bucket.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if writesLease(r) && !lost.Swap(true) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
	v := f.replica()
	v.Cache.Store.LeaseTimeout = time.Hour
	f.Serves(v, f.Pkg)
}

func noConditions(f fleet) {
	f.bucket.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("If-None-Match") != "" || r.URL.Query().Has("ifGenerationMatch") {
			w.WriteHeader(http.StatusNotImplemented)
			return
		}
		next.ServeHTTP(w, r)
	})
	f.fill()
	f.Serves(f.replica(), f.Pkg)
	f.Downloaded(1)
}

func digestlessReplicas(f fleet) {
	first := f.Mirror(f.replica(), cachebed.ThingZip(f, 1))
	evidence, err := first.Evidence(f.Context(), f.Pkg, cache.Choice{})
	testbed.Must(f, err)
	want := f.Tree(first, f.Pkg)
	f.settled(first)
	f.Origin.Reset()
	if got, err := f.Mirror(f.replica(), nil).Tree(f.Context(), evidence); err != nil || got.Hash != want.Hash {
		f.Errorf("got %+v, %v", got, err)
	}
	f.AskedNothing()
}

func TestWorksOfflineWithABucket(t *testing.T) {
	onBucket(t, map[string]func(fleet){
		"a new replica with the origin down":       newReplica,
		"the bucket down, and uploads retried":     bucketDown,
		"uploads outlive their process":            uploadsResume,
		"a folder filled before it had a bucket":   backfill,
		"damage in the bucket is mended":           damagedObjects,
		"the first digest is every replica's":      sharedPin,
		"a bounded disk in front":                  boundedFront,
		"a bucket of a newer format is refused":    newerBucket,
		"an unreadable bucket is not an empty one": unreadableBucket,
	})
}

func newReplica(f fleet) {
	want := f.fill()
	f.Pass(time.Hour)
	f.Origin.SetFault(standin.Down)
	for _, v := range []*cachebed.View{f.replica(), f.replica(cachebed.WhenOffline)} {
		entries, err := upkeep.Archives(f.Context(), v.Cache)
		if err != nil || len(entries) != 1 || entries[0].OnDisk || !entries[0].InBucket || entries[0].Size != want.ArchiveSize {
			f.Errorf("entries: %+v, %v", entries, err)
		}
		f.Lists(v, cache.Freshness{}, "1.0.0")
		if got, stats := f.Tree(v, f.Pkg), v.Cache.Stats(); got.Hash != want.Hash || stats.Hits != 1 || stats.BucketBytesIn != want.ArchiveSize {
			f.Errorf("got %+v, counted %+v", got, stats)
		}
		testbed.Must(f, v.Cache.Close())
		// What it pulled is whole without the bucket.
		f.Tree(f.Open(cachebed.InFolder(v.Cache.Dir()), cachebed.WhenOffline), f.Pkg)
	}
	if len(f.objects(string(layout.Used))) != 1 {
		f.Error("the bucket was not told of the use")
	}
}

func bucketDown(f fleet) {
	v := f.replica()
	f.Serves(v, f.Pkg)
	f.settled(v)
	f.bucket.SetDown(true)
	next := f.Publish("1.1.0", cachebed.ThingZip(f, 2))
	f.Serves(v, next)
	f.Origin.SetFault(standin.Down)
	f.Serves(v, f.Pkg)
	f.Warned("the bucket failed")
	if entries, err := upkeep.Archives(f.Context(), v.Cache); len(entries) != 2 || !errors.Is(err, storage.ErrUnavailable) {
		f.Errorf("entries: %+v, %v", entries, err)
	}

	f.bucket.SetDown(false)
	f.settled(v)
	f.Serves(f.replica(), next)
}

func uploadsResume(f fleet) {
	f.bucket.SetDown(true)
	v := f.replica(cachebed.InFolder(f.Dir))
	f.Serves(v, f.Pkg)
	testbed.Must(f, v.Cache.Close())
	f.Warned("did not finish")

	f.bucket.SetDown(false)
	testbed.Must(f, f.replica(cachebed.InFolder(f.Dir)).Cache.Close())
	f.HoldsNo("/uploads/")
	f.Serves(f.replica(cachebed.WhenOffline), f.Pkg)
}

func backfill(f fleet) {
	f.Tree(f.Open(), f.Pkg)
	v := f.replica(cachebed.InFolder(f.Dir))
	f.Tree(v, f.Pkg)
	testbed.Must(f, v.Cache.Close())
	f.Tree(f.replica(cachebed.WhenOffline), f.Pkg)
}

func damagedObjects(f fleet) {
	want := f.fill()
	for _, key := range f.objects("") {
		f.putObject(key, "damaged")
		if got := f.fill(); got.Hash != want.Hash {
			f.Errorf("with %s damaged, got %+v", key, got)
		}
		f.Tree(f.replica(cachebed.WhenOffline), f.Pkg)
	}
	f.Downloaded(2)
}

func sharedPin(f fleet) {
	first := f.fill()
	f.Publish("1.0.0", cachebed.ThingZip(f, 2))
	v := f.replica()
	second := f.Tree(v, f.Pkg, registry.Digest(sha256.Sum256(cachebed.ThingZip(f, 2))).Hash())
	f.settled(v)
	for _, v := range []*cachebed.View{v, f.replica(cachebed.WhenOffline)} {
		if f.Tree(v, f.Pkg).Hash != first.Hash || f.Tree(v, f.Pkg, second.Hash).Hash != second.Hash {
			f.Error("a replica chose other bytes")
		}
	}
}

func boundedFront(f fleet) {
	f.bucket.SetDown(true)
	v := f.replica(cachebed.InFolder(f.Dir), func(o *cache.Options) { o.MaxSize = 150_000 })
	packages := []registry.Package{f.Pkg, f.Publish("1.1.0", cachebed.ThingZip(f, 2)), f.Publish("1.2.0", cachebed.ThingZip(f, 3))}
	for _, pkg := range packages {
		f.Serves(v, pkg)
	}
	limit := evict.Limit{Max: 150_000, Store: v.Cache.Store, Trees: v.Cache.Trees, Removed: v.Cache.Providers.Forget}
	limit.Evict(f.Context())
	if len(f.Files(".zip")) != 3 {
		f.Error("an archive was evicted before the bucket had it")
	}
	f.bucket.SetDown(false)
	f.settled(v)
	testbed.Until(f, "the disk to shrink", func() bool { return len(f.Files(".zip")) == 1 })
	testbed.Until(f, "the outage to be over", func() bool { return v.Cache.Store.BucketTrouble() == nil })
	f.Origin.SetFault(standin.Down)
	for _, pkg := range packages {
		f.Serves(v, pkg)
	}
}

func newerBucket(f fleet) {
	f.putObject(layout.Format, "2\n")
	_, err := cache.Open(f.Context(), cache.Options{Dir: f.Dir, Bucket: f.remote})
	f.FailsWith(err, f.bucket.URL, "format v2", "--storage")
}

func unreadableBucket(f fleet) {
	f.fill()
	f.bucket.SetDown(true)
	v := f.replica(cachebed.WhenOffline)
	if _, err := v.Evidence(f.Context(), f.Pkg, cache.Choice{}); !errors.Is(err, storage.ErrUnavailable) || errors.Is(err, cache.ErrNotCached) {
		f.Errorf("got %v", err)
	}
}
