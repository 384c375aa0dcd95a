package cache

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

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

func TestOnceAcrossGoroutinesAndProcesses(t *testing.T) {
	r := newRig(t)
	views, slow := []*View{r.open(), r.open(), r.open(), r.open()}, r.bar(".zip")
	var all sync.WaitGroup
	for i := range 40 {
		all.Go(func() {
			if v := views[i%4]; i < 20 {
				r.serves(v, r.pkg)
			} else if _, err := treeOf(t.Context(), v, r.pkg); err != nil {
				t.Error(err)
			}
		})
	}
	slow.reached(t, 1)
	slow.lift()
	all.Wait()
	r.downloaded(1)
	var total Stats
	for _, v := range views {
		stats := v.cache.Stats()
		total.Hits, total.Misses, total.Downloads = total.Hits+stats.Hits, total.Misses+stats.Misses, total.Downloads+stats.Downloads
		total.BytesIn, total.BytesSaved = total.BytesIn+stats.BytesIn, total.BytesSaved+stats.BytesSaved
		testbed.Must(t, v.cache.Close())
	}
	size := int64(len(thingZip(t, 1)))
	if want := (Stats{Hits: 39, Misses: 1, Downloads: 1, BytesIn: size, BytesSaved: 39 * size}); total != want {
		t.Errorf("counted %+v; want %+v", total, want)
	}
	if programs := r.files(thingProgram); len(programs) != 1 {
		t.Errorf("unpacked to %q", programs)
	}
	r.holdsNo("/tmp/")
}

func TestOnceAFlightOutlivesItsCallerAndShowsItsProgress(t *testing.T) {
	r := newRig(t)
	archive, half := thingZip(t, 1), newBarrier(t)
	v := script(r.open(), halting(archive, half))
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan error)
	go func() {
		_, err := archiveOf(ctx, v, r.pkg)
		left <- err
	}()
	half.reached(t, 1)
	leave()
	if err := <-left; !errors.Is(err, context.Canceled) {
		t.Errorf("the caller got %v", err)
	}
	if live, want := v.cache.Flights(), (Flight{r.pkg, int64(len(archive) / 2), int64(len(archive))}); len(live) != 1 || live[0] != want {
		t.Errorf("flights: %v", live)
	}
	// Metadata does not wait for the archive.
	r.lists(v, Freshness{Refresh: true}, "1.0.0")
	_, err := v.Evidence(t.Context(), r.pkg, Choice{Policy: registry.Policy{Terraform: true}})
	testbed.Must(t, err)

	half.lift()
	r.serves(v, r.pkg)
	if half.waiting.Load() != 1 || len(v.cache.Flights()) > 0 {
		t.Errorf("%d downloads, and live: %v", half.waiting.Load(), v.cache.Flights())
	}
}

func TestOnceAWarmCacheAsksNothingAndReadsNoProviderBytes(t *testing.T) {
	r := newRig(t)
	cold := r.open()
	r.lists(cold, Freshness{}, "1.0.0")
	tree := r.tree(cold, r.pkg)
	// Bytes that change under the same size and time go unnoticed only if unread.
	for _, path := range append(r.files(".zip"), filepath.Join(tree.Dir, thingProgram)) {
		info, err := os.Stat(path)
		testbed.Must(t, err)
		r.overwrite(path, make([]byte, info.Size()))
		testbed.Must(t, os.Chtimes(path, time.Time{}, info.ModTime()))
	}
	r.origin.Reset()
	r.pass(30 * 24 * time.Hour)

	warm := r.open()
	r.lists(warm, Freshness{Need: r.pkg.Version}, "1.0.0")
	if again, err := treeOf(t.Context(), warm, r.pkg, tree.Hash); err != nil || again != tree || r.logs.Len() > 0 {
		t.Errorf("got %+v, %v, %v; want %+v", again, err, r.logs.All(), tree)
	}
	r.askedNothing()
}

func TestOnceTreeHashKeepsNoTree(t *testing.T) {
	r := newRig(t)
	hash := func() registry.Hash {
		v := r.open()
		evidence, err := v.Evidence(t.Context(), r.pkg, Choice{})
		testbed.Must(t, err)
		hash, err := v.TreeHash(t.Context(), evidence)
		testbed.Must(t, err)
		return hash
	}
	cold, warm := hash(), hash()
	r.holdsNo(thingProgram)
	if tree := r.tree(r.open(), r.pkg); cold != tree.Hash || warm != tree.Hash {
		t.Errorf("got %s, then %s; want %s", cold, warm, tree.Hash)
	}
	r.downloaded(1)
}

func TestFlightsAreBounded(t *testing.T) {
	r := newRig(t)
	v, slow := r.open(func(o *Options) { o.MaxFlights = 2 }), r.bar(".zip")
	var all sync.WaitGroup
	for i := range 5 {
		pkg := r.publish(fmt.Sprint("2.0.", i), thingZip(t, byte(i)))
		all.Go(func() { r.serves(v, pkg) })
	}
	slow.reached(t, 2)
	testbed.Until(t, "all five to have their locks", func() bool { return len(r.files("/locks/"))-len(r.files(".hold")) == 5 })
	if live := v.cache.Flights(); len(live) != 2 {
		t.Errorf("live: %v", live)
	}
	slow.lift()
	all.Wait()
}

const doomedCacheVariable = "TEST_DOOMED_CACHE"

func TestField25TheSecondProcessTakesOverFromOneThatDies(t *testing.T) {
	if dir := os.Getenv(doomedCacheVariable); dir != "" {
		downloadForEver(t, dir)
	}
	r := newRig(t)
	v := r.open()
	_, err := v.Evidence(t.Context(), r.pkg, Choice{})
	testbed.Must(t, err)
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), doomedCacheVariable+"="+r.dir)
	first := testbed.Start(t, command)
	first.Until("the download to begin", func() bool { return len(r.files("/blob-")) > 0 })

	var second sync.WaitGroup
	second.Go(func() { r.serves(v, r.pkg) })
	// On another folder nobody waits, and on this one nothing is fetched meanwhile.
	r.serves(r.open(inFolder(t.TempDir())), r.pkg)
	r.downloaded(1)
	testbed.Must(t, first.Kill())
	first.Wait()
	second.Wait()
	r.downloaded(2)

	testbed.Must(t, errors.Join(v.cache.Close(), r.open().cache.Close()))
	r.holdsNo("/tmp/")
}

// downloadForEver is the process that gets killed. All its metadata is cached.
func downloadForEver(t *testing.T, dir string) {
	c, err := Open(t.Context(), Options{Dir: dir})
	testbed.Must(t, err)
	_, err = treeOf(t.Context(), script(c.From(unreachableOrigin()), halting(thingZip(t, 1), newBarrier(t))), thingAt(t, "1.0.0"))
	t.Fatalf("the download ended: %v", err)
}

func TestNeverStuckBehindASuspendedProcess(t *testing.T) {
	r := newRig(t)
	suspended, half := r.open(), newBarrier(t)
	suspended.cache.pace.heartbeat = time.Hour
	var first sync.WaitGroup
	first.Go(func() { _, _ = treeOf(t.Context(), script(suspended, halting(thingZip(t, 1), half)), r.pkg) })
	half.reached(t, 1)

	v := r.open()
	v.cache.pace.lockLife = 50 * time.Millisecond
	tree := r.tree(v, r.pkg)
	r.warned("suspended")
	// When it wakes, it must not spoil what is there.
	half.lift()
	first.Wait()
	if again := r.tree(suspended, r.pkg); again != tree {
		t.Errorf("got %+v; want %+v", again, tree)
	}
}

func TestOnceIsAllThatRestsOnLocks(t *testing.T) {
	r := newRig(t)
	testbed.Must(t, os.MkdirAll(filepath.Join(r.dir, "v1", "local"), 0o700))
	testbed.Must(t, os.WriteFile(filepath.Join(r.dir, "v1", "local", "locks"), nil, 0o600))
	views, slow := []*View{r.open(), r.open(), r.open()}, r.bar(".zip")
	var all sync.WaitGroup
	for _, v := range views {
		all.Go(func() {
			if _, err := treeOf(t.Context(), v, r.pkg); err != nil {
				t.Error(err)
			}
		})
	}
	slow.reached(t, 3)
	slow.lift()
	all.Wait()
	r.origin.SetFault(standin.Down)
	r.tree(r.open(), r.pkg)
}

func TestCloseEndsFlightsAndLeavesNothing(t *testing.T) {
	r := newRig(t)
	half := newBarrier(t)
	v := script(r.open(), halting(thingZip(t, 1), half))
	ended := make(chan error)
	go func() {
		_, err := treeOf(t.Context(), v, r.pkg)
		ended <- err
	}()
	half.reached(t, 1)
	scratch, err := v.cache.Scratch()
	testbed.Must(t, errors.Join(err, os.WriteFile(filepath.Join(scratch, "secret"), nil, 0o600), v.cache.Close(), v.cache.Close()))
	r.failsWith(<-ended, "closed")
	_, err = treeOf(t.Context(), v, r.pkg)
	r.failsWith(err, "closed")
	r.holdsNo("/tmp/", ".zip")
}
