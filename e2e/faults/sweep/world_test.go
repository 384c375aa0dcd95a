package sweep

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/bundle"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

const petModule = "registry.example.test/acme/pet/null"

// origin is what all trials share, and none changes.
type origin struct {
	registry *standin.Registry
	packages []registry.Package // versions of acme/thing
	archives map[registry.Package][]byte
	hashes   map[registry.Package]string // "h1:"
	bundle   string                      // has the first package, and a module
}

func newOrigin(t *testing.T) *origin {
	bed := cachebed.New(t)
	o := &origin{registry: bed.Origin, archives: map[registry.Package][]byte{}, hashes: map[registry.Package]string{}, bundle: filepath.Join(t.TempDir(), "bundle.tar")}
	for i, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		archive := cachebed.ZipOf(t, cachebed.Zipped{Name: cachebed.ThingProgram, Content: cachebed.Noise(byte(i), 3000), Mode: 0o755}, cachebed.Zipped{Name: "docs/LICENSE", Content: "free", Mode: 0o644})
		pkg, file := bed.Publish(version, archive), filepath.Join(t.TempDir(), "a.zip")
		testbed.Must(t, os.WriteFile(file, archive, 0o600))
		hash, err := dirhash.HashZip(file, dirhash.Hash1)
		testbed.Must(t, err)
		o.packages, o.archives[pkg], o.hashes[pkg] = append(o.packages, pkg), archive, hash
	}
	testbed.Must(t, bed.Origin.PublishModule("acme/pet/null", "1.0.0", map[string]string{"main.tf": "# pet"}))
	testbed.Must(t, bed.Origin.PublishClient(testbed.FakeClient("terraform", "1.5.7")))

	v := bed.Open()
	bed.Serves(v, o.packages[0])
	bed.ImportBranches(v.Cache, "c0ffee", "main")
	all, err := bundle.SelectAll(t.Context(), v.Cache, nil)
	testbed.Must(t, err)
	_, err = bundle.Export(t.Context(), v.Cache, all, o.bundle)
	testbed.Must(t, err)
	return o
}

// world is one trial's folder and bucket.
type world struct {
	*testing.T
	*origin
	scenario scenario
	trial    trial

	root    string
	objects faults.Objects
	healthy *faults.Injector // never given a fault
	log     *zap.Logger
	logs    *observer.ObservedLogs
	peers   sync.WaitGroup // other replicas at work
}

// inWorld runs a test on a clock of its own.
func inWorld(t *testing.T, o *origin, s scenario, test func(*world)) {
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // files and signatures have real dates
		core, logs := observer.New(zap.WarnLevel)
		w := &world{T: t, origin: o, scenario: s, root: testbed.TempDir(t), log: zap.New(core), logs: logs}
		w.healthy = &faults.Injector{Root: w.root}
		defer w.peers.Wait()
		test(w)
	})
}

// options are the scenario's, on the disk and the bucket behind an injector.
func (w *world) options(injector *faults.Injector) cache.Options {
	s := w.scenario
	options := cache.Options{Dir: injector.CacheDir(), Files: injector.Files(), Offline: s.offline, MaxSize: s.maxSize, Log: w.log}
	if s.bucket {
		options.Bucket = injector.Bucket(&w.objects)
	}
	return options
}

// online are the options for filling the world's folder.
func (w *world) online() cache.Options {
	options := w.options(w.healthy)
	options.Offline, options.MaxSize = false, 0
	return options
}

// elsewhere are the options of another machine, which shares only the bucket.
func (w *world) elsewhere(offline bool) cache.Options {
	options := w.options(&faults.Injector{Root: testbed.TempDir(w)})
	options.Offline, options.MaxSize, options.Log = offline, 0, nil
	return options
}

// open takes the stand-in for the clients' makers.
func (w *world) open(ctx context.Context, options cache.Options) (*cache.Cache, error) {
	c, err := cache.Open(ctx, options)
	if err == nil {
		c.Clients.Keys.StandIn = w.registry.ClientKey()
	}
	return c, err
}

// run is one whole process, which must succeed.
func (w *world) run(what string, options cache.Options, work func(*cache.Cache) error) {
	w.Helper()
	c, err := w.open(context.Background(), options)
	if err == nil {
		err = errors.Join(work(c), c.Close())
	}
	if err != nil {
		w.Errorf("%s: %v", what, err)
	}
}

func (w *world) view(c *cache.Cache) *cache.View { return viewThrough(c, w.registry.Direct()) }

func viewThrough(c *cache.Cache, transport http.RoundTripper) *cache.View {
	return c.From(registry.NewClient(registry.Options{Transport: transport}).Origin(registry.OriginOptions{}))
}
