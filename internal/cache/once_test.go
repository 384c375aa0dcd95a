package cache_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

func TestOnceAcrossGoroutinesAndProcesses(t *testing.T) {
	r := newRig(t)
	views, slow := []*cachebed.View{r.Open(), r.Open(), r.Open(), r.Open()}, r.Bar(".zip")
	var all sync.WaitGroup
	for i := range 40 {
		all.Go(func() {
			if v := views[i%4]; i < 20 {
				r.Serves(v, r.Pkg)
			} else if _, err := cachebed.TreeOf(t.Context(), v, r.Pkg); err != nil {
				t.Error(err)
			}
		})
	}
	slow.Reached(t, 1)
	slow.Lift()
	all.Wait()
	r.Downloaded(1)
	var total source.Stats
	for _, v := range views {
		stats := v.Cache.Stats()
		total.Hits, total.Misses, total.Downloads = total.Hits+stats.Hits, total.Misses+stats.Misses, total.Downloads+stats.Downloads
		total.BytesIn, total.BytesSaved = total.BytesIn+stats.BytesIn, total.BytesSaved+stats.BytesSaved
		testbed.Must(t, v.Cache.Close())
	}
	size := int64(len(cachebed.ThingZip(t, 1)))
	if want := (source.Stats{Hits: 39, Misses: 1, Downloads: 1, BytesIn: size, BytesSaved: 39 * size}); total != want {
		t.Errorf("counted %+v; want %+v", total, want)
	}
	if programs := r.Files(cachebed.ThingProgram); len(programs) != 1 {
		t.Errorf("unpacked to %q", programs)
	}
	r.HoldsNo("/tmp/")
}

func TestOnceAFlightOutlivesItsCallerAndShowsItsProgress(t *testing.T) {
	r := newRig(t)
	archive, half := cachebed.ThingZip(t, 1), cachebed.NewBarrier(t)
	v := cachebed.Script(r.Open(), cachebed.Halting(archive, half))
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan error)
	go func() {
		_, err := cachebed.ArchiveOf(ctx, v, r.Pkg)
		left <- err
	}()
	half.Reached(t, 1)
	leave()
	if err := <-left; !errors.Is(err, context.Canceled) {
		t.Errorf("the caller got %v", err)
	}
	if live, want := v.Cache.Flights(), (staging.Progress{Package: r.Pkg, Done: int64(len(archive) / 2), Total: int64(len(archive))}); len(live) != 1 || live[0] != want {
		t.Errorf("flights: %v", live)
	}
	// Metadata does not wait for the archive.
	r.Lists(v, cache.Freshness{Refresh: true}, "1.0.0")
	_, err := v.Evidence(t.Context(), r.Pkg, cache.Choice{Policy: registry.Policy{Terraform: true}})
	testbed.Must(t, err)

	half.Lift()
	r.Serves(v, r.Pkg)
	if half.Waiting.Load() != 1 || len(v.Cache.Flights()) > 0 {
		t.Errorf("%d downloads, and live: %v", half.Waiting.Load(), v.Cache.Flights())
	}
}

func TestOnceAWarmCacheAsksNothingAndReadsNoProviderBytes(t *testing.T) {
	r := newRig(t)
	cold := r.Open()
	r.Lists(cold, cache.Freshness{}, "1.0.0")
	tree := r.Tree(cold, r.Pkg)
	// Bytes that change under the same size and time go unnoticed only if unread.
	for _, path := range append(r.Files(".zip"), filepath.Join(tree.Dir, cachebed.ThingProgram)) {
		info, err := os.Stat(path)
		testbed.Must(t, err)
		r.Overwrite(path, make([]byte, info.Size()))
		testbed.Must(t, os.Chtimes(path, time.Time{}, info.ModTime()))
	}
	r.Origin.Reset()
	r.Pass(30 * 24 * time.Hour)

	warm := r.Open()
	r.Lists(warm, cache.Freshness{Need: r.Pkg.Version}, "1.0.0")
	if again, err := cachebed.TreeOf(t.Context(), warm, r.Pkg, tree.Hash); err != nil || again != tree || r.Logs.Len() > 0 {
		t.Errorf("got %+v, %v, %v; want %+v", again, err, r.Logs.All(), tree)
	}
	r.AskedNothing()
}

func TestOnceTreeHashKeepsNoTree(t *testing.T) {
	r := newRig(t)
	hash := func() registry.Hash {
		v := r.Open()
		evidence, err := v.Evidence(t.Context(), r.Pkg, cache.Choice{})
		testbed.Must(t, err)
		hash, err := v.TreeHash(t.Context(), evidence)
		testbed.Must(t, err)
		return hash
	}
	cold, warm := hash(), hash()
	r.HoldsNo(cachebed.ThingProgram)
	if tree := r.Tree(r.Open(), r.Pkg); cold != tree.Hash || warm != tree.Hash {
		t.Errorf("got %s, then %s; want %s", cold, warm, tree.Hash)
	}
	r.Downloaded(1)
}

func TestFlightsAreBounded(t *testing.T) {
	r := newRig(t)
	v, slow := r.Open(func(o *cache.Options) { o.MaxFlights = 2 }), r.Bar(".zip")
	var all sync.WaitGroup
	for i := range 5 {
		pkg := r.Publish(fmt.Sprint("2.0.", i), cachebed.ThingZip(t, byte(i)))
		all.Go(func() { r.Serves(v, pkg) })
	}
	slow.Reached(t, 2)
	testbed.Until(t, "all five to have their locks", func() bool { return len(r.Files("/locks/"))-len(r.Files(".hold")) == 5 })
	if live := v.Cache.Flights(); len(live) != 2 {
		t.Errorf("live: %v", live)
	}
	slow.Lift()
	all.Wait()
}

const doomedCacheVariable = "TEST_DOOMED_CACHE"

func TestOnceTheSecondProcessTakesOverFromOneThatDies(t *testing.T) {
	if dir := os.Getenv(doomedCacheVariable); dir != "" {
		downloadForEver(t, dir)
	}
	r := newRig(t)
	v := r.Open()
	_, err := v.Evidence(t.Context(), r.Pkg, cache.Choice{})
	testbed.Must(t, err)
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), doomedCacheVariable+"="+r.Dir)
	first := testbed.Start(t, command)
	first.Until("the download to begin", func() bool { return len(r.Files("/blob-")) > 0 })

	var second sync.WaitGroup
	second.Go(func() { r.Serves(v, r.Pkg) })
	// On another folder nobody waits, and on this one nothing is fetched meanwhile.
	r.Serves(r.Open(cachebed.InFolder(t.TempDir())), r.Pkg)
	r.Downloaded(1)
	testbed.Must(t, first.Kill())
	first.Wait()
	second.Wait()
	r.Downloaded(2)

	testbed.Must(t, errors.Join(v.Cache.Close(), r.Open().Cache.Close()))
	r.HoldsNo("/tmp/")
}

// downloadForEver is the process that gets killed. All its metadata is cached.
func downloadForEver(t *testing.T, dir string) {
	c, err := cache.Open(t.Context(), cache.Options{Dir: dir})
	testbed.Must(t, err)
	_, err = cachebed.TreeOf(t.Context(), cachebed.Script(cachebed.From(c, cachebed.UnreachableOrigin()), cachebed.Halting(cachebed.ThingZip(t, 1), cachebed.NewBarrier(t))), cachebed.ThingAt(t, "1.0.0"))
	t.Fatalf("the download ended: %v", err)
}

func TestNeverStuckBehindASuspendedProcess(t *testing.T) {
	r := newRig(t)
	suspended, half := r.Open(), cachebed.NewBarrier(t)
	suspended.Cache.Store.Locks.Heartbeat = time.Hour
	var first sync.WaitGroup
	first.Go(func() {
		_, _ = cachebed.TreeOf(t.Context(), cachebed.Script(suspended, cachebed.Halting(cachebed.ThingZip(t, 1), half)), r.Pkg)
	})
	half.Reached(t, 1)

	v := r.Open()
	v.Cache.Store.Locks.Timeout = 50 * time.Millisecond
	tree := r.Tree(v, r.Pkg)
	r.Warned("suspended")
	// When it wakes, it must not spoil what is there.
	half.Lift()
	first.Wait()
	if again := r.Tree(suspended, r.Pkg); again != tree {
		t.Errorf("got %+v; want %+v", again, tree)
	}
}

func TestOnceIsAllThatRestsOnLocks(t *testing.T) {
	r := newRig(t)
	testbed.Must(t, os.MkdirAll(filepath.Join(r.Dir, "v1", "local"), 0o700))
	testbed.Must(t, os.WriteFile(filepath.Join(r.Dir, "v1", "local", "locks"), nil, 0o600))
	views, slow := []*cachebed.View{r.Open(), r.Open(), r.Open()}, r.Bar(".zip")
	var all sync.WaitGroup
	for _, v := range views {
		all.Go(func() {
			if _, err := cachebed.TreeOf(t.Context(), v, r.Pkg); err != nil {
				t.Error(err)
			}
		})
	}
	slow.Reached(t, 3)
	slow.Lift()
	all.Wait()
	r.Origin.SetFault(standin.Down)
	r.Tree(r.Open(), r.Pkg)
}

func TestCloseEndsFlightsAndLeavesNothing(t *testing.T) {
	r := newRig(t)
	half := cachebed.NewBarrier(t)
	v := cachebed.Script(r.Open(), cachebed.Halting(cachebed.ThingZip(t, 1), half))
	ended := make(chan error)
	go func() {
		_, err := cachebed.TreeOf(t.Context(), v, r.Pkg)
		ended <- err
	}()
	half.Reached(t, 1)
	scratch, err := v.Cache.Scratch()
	testbed.Must(t, errors.Join(err, os.WriteFile(filepath.Join(scratch, "secret"), nil, 0o600), v.Cache.Close(), v.Cache.Close()))
	r.FailsWith(<-ended, "shutting down")
	_, err = cachebed.TreeOf(t.Context(), v, r.Pkg)
	r.FailsWith(err, "shutting down")
	r.HoldsNo("/tmp/", ".zip")
}
