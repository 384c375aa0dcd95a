package cache

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

const aDay = 24 * time.Hour

// stockUp caches versions 1.0.0, 2.0.0 and 3.0.0 a day apart, then uses the
// first again, and lets a last day pass.
func (r *rig) stockUp(changes ...func(*Options)) {
	for _, pkg := range []registry.Package{r.pkg, r.publish("2.0.0", thingZip(r, 2)), r.publish("3.0.0", thingZip(r, 3)), r.pkg} {
		v := r.open(changes...)
		r.tree(v, pkg)
		testbed.Must(r, v.cache.Close())
		r.pass(aDay)
	}
}

func (r *rig) prunes(c *Cache, options PruneOptions, removed string) Pruned {
	r.Helper()
	pruned, err := c.Prune(r.Context(), options)
	var got []string
	for _, stock := range pruned.Removed {
		got = append(got, stock.Packages[0].Version.String())
	}
	if err != nil || strings.Join(got, " ") != removed {
		r.Fatalf("removed %q, %v; want %s", got, err, removed)
	}
	return pruned
}

func (r *rig) keeps(c *Cache, versions string) {
	r.Helper()
	entries, err := c.Packages(r.Context())
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Package.Version.String())
	}
	if err != nil || strings.Join(got, " ") != versions {
		r.Fatalf("stores %q, %v; want %s", got, err, versions)
	}
}

func downTo(bytes int64) PruneOptions { return PruneOptions{MaxSize: &bytes} }

func TestPruneTakesTheLeastRecentlyUsedFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.stockUp()
	c := r.open().cache
	// Each takes about 200 kB, zipped and unpacked.
	trial := downTo(250_000)
	trial.DryRun = true
	r.prunes(c, trial, "2.0.0 3.0.0")
	r.keeps(c, "1.0.0 2.0.0 3.0.0")
	if left := r.prunes(c, downTo(450_000), "2.0.0").Left; left < 400_000 || left > 450_000 {
		t.Errorf("%d bytes are said to be left", left)
	}
	r.prunes(c, PruneOptions{UnusedSince: c.now().Add(-aDay * 3 / 2)}, "3.0.0")
	r.keeps(c, "1.0.0")

	r.prunes(c, downTo(0), "1.0.0")
	for _, folder := range []string{providersFolder, treesFolder} {
		testbed.Must(t, listAll(t.Context(), c.disk, folder, func(info storage.Info) { t.Errorf("%s is left", info.Key) }))
	}
	r.tree(r.open(), r.pkg)
}

func TestPruneSparesWhatIsLinkedOrInUseUnlessForced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.stockUp()
	linker, link := r.open(), filepath.Join(t.TempDir(), "link")
	tree := r.tree(linker, r.pkg)
	testbed.Must(t, os.Symlink(tree.Dir, link))
	testbed.Must(t, linker.cache.Linked(tree, link))
	testbed.Must(t, linker.cache.Linked(tree, link+"-that-was-deleted"))
	testbed.Must(t, linker.cache.Close())
	r.tree(r.open(), thingAt(t, "2.0.0"))

	c := r.open().cache
	if pruned := r.prunes(c, downTo(0), "3.0.0"); len(pruned.Linked) != 1 || len(pruned.InUse) != 1 || pruned.Linked[0].Digest != tree.Digest {
		t.Errorf("got %+v", pruned)
	}
	if records, _ := os.ReadDir(c.linksDir(tree.Digest)); len(records) != 1 {
		t.Errorf("the link records are %v", records)
	}
	r.prunes(c, PruneOptions{MaxSize: new(int64), Force: true}, "1.0.0 2.0.0")
	r.keeps(c, "")
}

func TestPruneSparesWhatArrivesWhileItLists(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	v, c := r.open(), r.open().cache
	_, err := v.Evidence(t.Context(), r.pkg, Choice{})
	testbed.Must(t, err)
	listed, err := c.lots(t.Context())
	testbed.Must(t, err)
	r.serves(v, r.pkg)
	if outcome, err := c.pruneOne(t.Context(), listed[0], downTo(0)); outcome != sparedInUse || err != nil {
		t.Errorf("got %v, %v", outcome, err)
	}
}

func TestPruneMeasuresAndEmptiesTheBucket(t *testing.T) {
	t.Parallel()
	r, bucket := newRig(t), minio.Start(t).Bucket(t)
	store := bucket.Open(t)
	shared := func(o *Options) { o.Bucket = store }
	r.stockUp(shared)
	c := r.open(shared).cache
	r.prunes(c, downTo(250_000), "2.0.0") // the bucket holds no trees
	other := r.open(shared, inFolder(t.TempDir())).cache
	r.keeps(other, "1.0.0 3.0.0")

	if pruned, err := other.Prune(t.Context(), downTo(0)); err != nil || len(pruned.Removed) != 2 || pruned.Left != 0 {
		t.Errorf("got %+v, %v", pruned, err)
	}
	var keys []string
	testbed.Must(t, listAll(t.Context(), store, "", func(info storage.Info) { keys = append(keys, info.Key) }))
	if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, providersFolder) }) {
		t.Errorf("the bucket still has %q", keys)
	}

	bucket.SetDown(true)
	if _, err := c.Prune(t.Context(), downTo(0)); err == nil {
		t.Error("an outage passed for an empty bucket")
	}
}

func TestPruneLeavesNoNotesOrLocksToPileUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.open().cache
	note := func(folder, name string) string {
		path := c.Local(folder).Path(name)
		testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testbed.Must(t, os.WriteFile(path, nil, 0o600))
		return path
	}
	c.hold(t.Context(), registry.Digest{1})()
	defer c.hold(t.Context(), registry.Digest{2})()
	old := []string{note("stamps", "old"), note("hints", "old"), note("clients", "old"), note("runs", "old/history.json"), c.holdPath(registry.Digest{1})}
	kept := []string{note("stamps", "used"), note("tls", "key"), note("server", "key"), c.holdPath(registry.Digest{2})}
	r.pass(noteLife + aDay)
	testbed.Must(t, os.Chtimes(kept[0], c.now(), c.now()))

	r.prunes(c, PruneOptions{DryRun: true}, "")
	if !exists(old[0]) {
		t.Error("a dry run removed a note")
	}
	r.prunes(c, PruneOptions{}, "")
	for _, path := range slices.Concat(old, kept) {
		if exists(path) != slices.Contains(kept, path) {
			t.Errorf("%s exists: %t", path, exists(path))
		}
	}
}
