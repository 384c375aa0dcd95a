package evict_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/evict"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/registry"
)

// rig is a bed with this package's own checks.
type rig struct{ *cachebed.Bed }

func newRig(t *testing.T) *rig { return &rig{cachebed.New(t)} }

func atMost(bytes int64) func(*cache.Options) { return func(o *cache.Options) { o.MaxSize = bytes } }

// stores checks which versions are listed. Those with only a tree left are in brackets.
func (r *rig) stores(want string) {
	r.Helper()
	entries, err := upkeep.Archives(r.Context(), r.Open().Cache)
	var got []string
	for _, entry := range entries {
		if entry.OnDisk {
			got = append(got, entry.Package.Version.String())
		} else {
			got = append(got, "["+entry.Package.Version.String()+"]")
		}
	}
	if err != nil || strings.Join(got, " ") != want {
		r.Errorf("stored: %q, %v; want %s", got, err, want)
	}
}

func TestTheLimitEvictsWhatWasLeastRecentlyUsed(t *testing.T) {
	r := newRig(t)
	v := r.Open(atMost(260_000))
	second, third := r.Publish("1.2.0", cachebed.ThingZip(t, 2)), r.Publish("1.10.0", cachebed.ThingZip(t, 3))
	for _, pkg := range []registry.Package{r.Pkg, second, r.Pkg, third} {
		r.Pass(time.Second)
		r.Serves(v, pkg)
	}
	testbed.Until(t, "an eviction", func() bool { return len(r.Files("/1.2.0/")) == 0 })
	r.stores("1.0.0 1.10.0")
	r.Serves(v, second)
}

func TestTheLimitSparesTreesThatAreLinkedOrInUse(t *testing.T) {
	r := newRig(t)
	done, running := r.Open(), r.Open()
	linked, link := r.Tree(done, r.Pkg), filepath.Join(t.TempDir(), "link")
	testbed.Must(t, errors.Join(os.Symlink(linked.Dir, link), done.Cache.Linked(linked, link), done.Cache.Linked(linked, link)))
	r.Tree(done, r.Publish("1.1.0", cachebed.ThingZip(t, 2)))
	r.Tree(running, r.Publish("1.2.0", cachebed.ThingZip(t, 3)))
	r.Pass(time.Second)
	r.Serves(done, r.Publish("1.3.0", cachebed.ThingZip(t, 4)))
	testbed.Must(t, done.Cache.Close())
	if links, err := running.Cache.Trees.Links(linked.Digest); err != nil || !slices.Equal(links, []string{link}) {
		t.Errorf("links: %q, %v", links, err)
	}

	testbed.Must(t, r.Open(atMost(1)).Cache.Close())
	r.stores("1.0.0 1.2.0 1.3.0")
	r.Warned("over --max-size")

	testbed.Must(t, errors.Join(os.Remove(link), running.Cache.Close(), r.Open(atMost(1)).Cache.Close()))
	r.stores("1.3.0")
	r.HoldsNo("/trees/", "/links/")
}

func TestAListingGivesSizesAndLastUse(t *testing.T) {
	r := newRig(t)
	v := r.Open()
	tree := r.Tree(v, r.Pkg)
	for _, use := range []func(){func() { r.Serves(v, r.Pkg) }, func() { r.Tree(v, r.Pkg) }, func() { v.Cache.TreeOf(tree.Digest) }} {
		r.Pass(24 * time.Hour)
		before := v.Cache.Store.Now().Add(-time.Hour)
		use()
		entries, err := upkeep.Archives(t.Context(), v.Cache)
		if err != nil || len(entries) != 1 {
			t.Fatalf("got %+v, %v", entries, err)
		}
		got, want := entries[0], layout.Archive{Via: "origin", Package: r.Pkg, Digest: tree.Digest}
		if got.Archive.Archive != want || got.Size != tree.ArchiveSize || got.TreeSize != tree.Size || !got.OnDisk || got.LastUse.Before(before) {
			t.Errorf("got %+v; want %+v, used after %s", got, want, before)
		}
	}
}

func TestTheLimitSparesTheRecordsOfADownloadThatIsToCome(t *testing.T) {
	r := newRig(t)
	v := r.Open()
	_, err := v.Evidence(t.Context(), r.Pkg, cache.Choice{})
	testbed.Must(t, errors.Join(err, r.Open(atMost(1)).Cache.Close()))
	if len(r.Files("/1.0.0/")) == 0 {
		t.Error("the evidence was evicted")
	}
	r.Pass(2 * evict.StrayAfter)
	testbed.Must(t, r.Open(atMost(1)).Cache.Close())
	r.HoldsNo("/1.0.0/")
}
