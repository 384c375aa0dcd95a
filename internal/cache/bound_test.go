package cache

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/registry"
)

func atMost(bytes int64) func(*Options) { return func(o *Options) { o.MaxSize = bytes } }

// stores checks which versions are listed. Those with only a tree left are in brackets.
func (r *rig) stores(want string) {
	r.Helper()
	entries, err := r.open().cache.Packages(r.Context())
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

func TestTheBoundEvictsWhatWasLeastRecentlyUsed(t *testing.T) {
	r := newRig(t)
	v := r.open(atMost(260_000))
	second, third := r.publish("1.2.0", thingZip(t, 2)), r.publish("1.10.0", thingZip(t, 3))
	for _, pkg := range []registry.Package{r.pkg, second, r.pkg, third} {
		r.pass(time.Second)
		r.serves(v, pkg)
	}
	testbed.Until(t, "an eviction", func() bool { return len(r.files("/1.2.0/")) == 0 })
	r.stores("1.0.0 1.10.0")
	r.serves(v, second)
}

func TestTheBoundSparesTreesThatAreLinkedOrInUse(t *testing.T) {
	r := newRig(t)
	done, running := r.open(), r.open()
	linked, link := r.tree(done, r.pkg), filepath.Join(t.TempDir(), "link")
	testbed.Must(t, errors.Join(os.Symlink(linked.Dir, link), done.cache.Linked(linked, link), done.cache.Linked(linked, link)))
	r.tree(done, r.publish("1.1.0", thingZip(t, 2)))
	r.tree(running, r.publish("1.2.0", thingZip(t, 3)))
	r.pass(time.Second)
	r.serves(done, r.publish("1.3.0", thingZip(t, 4)))
	testbed.Must(t, done.cache.Close())
	if links := running.cache.links(linked.Digest); !slices.Equal(links, []string{link}) {
		t.Errorf("links: %q", links)
	}

	testbed.Must(t, r.open(atMost(1)).cache.Close())
	r.stores("[1.0.0] 1.2.0 1.3.0")
	r.warned("over --max-size")

	testbed.Must(t, errors.Join(os.Remove(link), running.cache.Close(), r.open(atMost(1)).cache.Close()))
	r.stores("1.3.0")
	r.holdsNo("/trees/", "/links/")
}

func TestPackagesGivesSizesAndLastUse(t *testing.T) {
	r := newRig(t)
	v := r.open()
	tree := r.tree(v, r.pkg)
	for _, use := range []func(){func() { r.serves(v, r.pkg) }, func() { r.tree(v, r.pkg) }, func() { v.cache.TreeOf(tree.Digest) }} {
		r.pass(24 * time.Hour)
		before := v.cache.now().Add(-time.Hour)
		use()
		entries, err := v.cache.Packages(t.Context())
		if err != nil || len(entries) != 1 {
			t.Fatalf("got %+v, %v", entries, err)
		}
		want := Entry{Package: r.pkg, Via: "origin", Digest: tree.Digest, Size: tree.ArchiveSize, TreeSize: tree.Size, OnDisk: true, LastUse: entries[0].LastUse}
		if entries[0] != want || want.LastUse.Before(before) {
			t.Errorf("got %+v; want %+v, used after %s", entries[0], want, before)
		}
	}
}
