package cache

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

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// fleet is a rig with a bucket.
type fleet struct {
	*rig
	bucket *minio.Bucket
	store  *storage.S3
}

// replica shares the bucket and nothing else, unless it is given a folder.
func (f fleet) replica(changes ...func(*Options)) *View {
	return f.open(append([]func(*Options){inFolder(f.TempDir()), func(o *Options) { o.Bucket = f.store }}, changes...)...)
}

// objects lists the bucket's keys that hold part.
func (f fleet) objects(part string) (keys []string) {
	testbed.Must(f, listAll(f.Context(), f.store, "", func(info storage.Info) {
		if strings.Contains(info.Key, part) {
			keys = append(keys, info.Key)
		}
	}))
	return keys
}

func (f fleet) putObject(key, content string) {
	testbed.Must(f, f.store.Put(f.Context(), key, strings.NewReader(content), int64(len(content))))
}

// fill leaves the rig's package in the bucket.
func (f fleet) fill() Tree {
	v := f.replica()
	defer v.cache.Close()
	f.lists(v, Freshness{}, "1.0.0")
	return f.tree(v, f.pkg)
}

func (f fleet) settled(v *View) {
	testbed.Until(f, "the uploads", func() bool { return v.cache.Stats().PendingUploads == 0 })
}

// onBucket runs each test with its own bucket on one MinIO.
func onBucket(t *testing.T, tests map[string]func(fleet)) {
	server := minio.Start(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bucket := server.Bucket(t)
			test(fleet{newRig(t), bucket, bucket.Open(t)})
		})
	}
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
	replicas, slow := []*View{f.replica(), f.replica(), f.replica()}, f.bar(".zip")
	var all sync.WaitGroup
	for _, v := range replicas {
		v.cache.pace.leaseLife = time.Hour
	}
	for i := range 100 {
		all.Go(func() { f.serves(replicas[i%3], f.pkg) })
	}
	slow.reached(f, 1)
	slow.lift()
	all.Wait()
	f.downloaded(1)
	for _, v := range replicas {
		testbed.Must(f, v.cache.Close())
	}
	if left := append(f.objects(leasesFolder), f.objects(localFolder)...); len(left) > 0 {
		f.Errorf("the bucket holds %q", left)
	}
}

// leaseWrites counts the writes to leases that reach the bucket.
func (f fleet) leaseWrites() *atomic.Int32 {
	writes := new(atomic.Int32)
	f.bucket.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, leasesFolder) {
			writes.Add(1)
		}
	})
	return writes
}

// holding starts a replica's download, and returns when it is half done.
func (f fleet) holding(heartbeat time.Duration) (half *barrier, done *sync.WaitGroup) {
	holder, half, done := f.replica(), newBarrier(f), new(sync.WaitGroup)
	holder.cache.pace.heartbeat = heartbeat
	done.Go(func() { f.serves(script(holder, halting(thingZip(f, 1), half)), f.pkg) })
	half.reached(f, 1)
	return half, done
}

func slowHolder(f fleet) {
	writes := f.leaseWrites()
	half, done := f.holding(20 * time.Millisecond)
	waiter := f.replica()
	waiter.cache.pace.leaseLife = time.Hour
	done.Go(func() { f.serves(waiter, f.pkg) })
	versions := map[string]bool{}
	testbed.Until(f, "the lease to keep changing", func() bool {
		if info, err := f.store.Stat(f.Context(), f.objects(leasesFolder)[0]); err == nil {
			versions[info.Version] = true
		}
		return len(versions) > 3 && writes.Load() > 10
	})
	half.lift()
	done.Wait()
	f.downloaded(0)
}

func deadHolder(f fleet) {
	half, done := f.holding(time.Hour)
	heir := f.replica()
	heir.cache.pace.leaseLife = 100 * time.Millisecond
	f.serves(heir, f.pkg)
	f.downloaded(1)
	half.lift()
	done.Wait()
}

func failedHolder(f fleet) {
	f.origin.SetFault(standin.Corrupt)
	_, err := archiveOf(f.Context(), f.replica(), f.pkg)
	f.refused(err)
	if left := append(f.objects(leasesFolder), f.objects(providersFolder)...); len(left) > 0 {
		f.Errorf("the bucket holds %q", left)
	}
}

func leaseSentTwice(f fleet) {
	var lost atomic.Bool
	f.bucket.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, leasesFolder) && !lost.Swap(true) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
	v := f.replica()
	v.cache.pace.leaseLife = time.Hour
	f.serves(v, f.pkg)
}

func noConditions(f fleet) {
	f.bucket.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("If-None-Match") != "" {
			w.WriteHeader(http.StatusNotImplemented)
			return
		}
		next.ServeHTTP(w, r)
	})
	f.fill()
	f.serves(f.replica(), f.pkg)
	f.downloaded(1)
}

func digestlessReplicas(f fleet) {
	first := f.mirror(f.replica(), thingZip(f, 1))
	evidence, err := first.Evidence(f.Context(), f.pkg, Choice{})
	testbed.Must(f, err)
	want := f.tree(first, f.pkg)
	f.settled(first)
	f.origin.Reset()
	if got, err := f.mirror(f.replica(), nil).Tree(f.Context(), evidence); err != nil || got.Hash != want.Hash {
		f.Errorf("got %+v, %v", got, err)
	}
	f.askedNothing()
}

func TestWorksOfflineWithABucket(t *testing.T) {
	onBucket(t, map[string]func(fleet){
		"a new replica with the origin down":       newReplica,
		"S3 down, and uploads retried":             bucketDown,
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
	f.pass(time.Hour)
	f.origin.SetFault(standin.Down)
	for _, v := range []*View{f.replica(), f.replica(whenOffline)} {
		entries, err := v.cache.Packages(f.Context())
		if err != nil || len(entries) != 1 || entries[0].OnDisk || !entries[0].InBucket || entries[0].Size != want.ArchiveSize {
			f.Errorf("entries: %+v, %v", entries, err)
		}
		f.lists(v, Freshness{}, "1.0.0")
		if got, stats := f.tree(v, f.pkg), v.cache.Stats(); got.Hash != want.Hash || stats.Hits != 1 || stats.BucketBytesIn != want.ArchiveSize {
			f.Errorf("got %+v, counted %+v", got, stats)
		}
		testbed.Must(f, v.cache.Close())
		// What it pulled is whole without the bucket.
		f.tree(f.open(inFolder(v.cache.dir), whenOffline), f.pkg)
	}
	if len(f.objects(usedSuffix)) != 1 {
		f.Error("the bucket was not told of the use")
	}
}

func bucketDown(f fleet) {
	v := f.replica()
	f.serves(v, f.pkg)
	f.settled(v)
	f.bucket.SetDown(true)
	next := f.publish("1.1.0", thingZip(f, 2))
	f.serves(v, next)
	f.origin.SetFault(standin.Down)
	f.serves(v, f.pkg)
	f.warned("the bucket failed")
	if entries, err := v.cache.Packages(f.Context()); len(entries) != 2 || !errors.Is(err, storage.ErrUnavailable) {
		f.Errorf("entries: %+v, %v", entries, err)
	}

	f.bucket.SetDown(false)
	f.settled(v)
	f.serves(f.replica(), next)
}

func uploadsResume(f fleet) {
	f.bucket.SetDown(true)
	v := f.replica(inFolder(f.dir))
	f.serves(v, f.pkg)
	testbed.Must(f, v.cache.Close())
	f.warned("did not finish")

	f.bucket.SetDown(false)
	testbed.Must(f, f.replica(inFolder(f.dir)).cache.Close())
	f.holdsNo("/uploads/")
	f.serves(f.replica(whenOffline), f.pkg)
}

func backfill(f fleet) {
	f.tree(f.open(), f.pkg)
	v := f.replica(inFolder(f.dir))
	f.tree(v, f.pkg)
	testbed.Must(f, v.cache.Close())
	f.tree(f.replica(whenOffline), f.pkg)
}

func damagedObjects(f fleet) {
	want := f.fill()
	for _, key := range f.objects("") {
		f.putObject(key, "damaged")
		if got := f.fill(); got.Hash != want.Hash {
			f.Errorf("with %s damaged, got %+v", key, got)
		}
		f.tree(f.replica(whenOffline), f.pkg)
	}
	f.downloaded(2)
}

func sharedPin(f fleet) {
	first := f.fill()
	f.publish("1.0.0", thingZip(f, 2))
	v := f.replica()
	second := f.tree(v, f.pkg, registry.Digest(sha256.Sum256(thingZip(f, 2))).Hash())
	f.settled(v)
	for _, v := range []*View{v, f.replica(whenOffline)} {
		if f.tree(v, f.pkg).Hash != first.Hash || f.tree(v, f.pkg, second.Hash).Hash != second.Hash {
			f.Error("a replica chose other bytes")
		}
	}
}

func boundedFront(f fleet) {
	f.bucket.SetDown(true)
	v := f.replica(inFolder(f.dir), func(o *Options) { o.MaxSize = 150_000 })
	packages := []registry.Package{f.pkg, f.publish("1.1.0", thingZip(f, 2)), f.publish("1.2.0", thingZip(f, 3))}
	for _, pkg := range packages {
		f.serves(v, pkg)
	}
	if v.cache.evict(f.Context()); len(f.files(".zip")) != 3 {
		f.Error("an archive was evicted before the bucket had it")
	}
	f.bucket.SetDown(false)
	f.settled(v)
	testbed.Until(f, "the disk to shrink", func() bool { return len(f.files(".zip")) == 1 })
	f.origin.SetFault(standin.Down)
	for _, pkg := range packages {
		f.serves(v, pkg)
	}
}

func newerBucket(f fleet) {
	f.putObject(formatKey, "2\n")
	_, err := Open(f.Context(), Options{Dir: f.dir, Bucket: f.store})
	f.failsWith(err, f.bucket.URL, "format v2", "--storage")
}

func unreadableBucket(f fleet) {
	f.fill()
	f.bucket.SetDown(true)
	v := f.replica(whenOffline)
	if _, err := v.Evidence(f.Context(), f.pkg, Choice{}); !errors.Is(err, storage.ErrUnavailable) || errors.Is(err, ErrNotCached) {
		f.Errorf("got %v", err)
	}
}
