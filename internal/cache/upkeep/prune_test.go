package upkeep

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// rig is a bed with this package's own checks.
type rig struct{ *cachebed.Bed }

func newRig(t *testing.T) *rig { return &rig{cachebed.New(t)} }

const aDay = 24 * time.Hour

// stockUp caches versions 1.0.0, 2.0.0 and 3.0.0 a day apart, then uses the
// first again, and lets a last day pass.
func (r *rig) stockUp(changes ...func(*cache.Options)) {
	for _, pkg := range []registry.Package{r.Pkg, r.Publish("2.0.0", cachebed.ThingZip(r, 2)), r.Publish("3.0.0", cachebed.ThingZip(r, 3)), r.Pkg} {
		v := r.Open(changes...)
		r.Tree(v, pkg)
		testbed.Must(r, v.Cache.Close())
		r.Pass(aDay)
	}
}

func (r *rig) prunes(c *cache.Cache, options PruneOptions, removed string) Pruned {
	r.Helper()
	pruned, err := Prune(r.Context(), c, options)
	var got []string
	for _, archive := range pruned.Removed {
		got = append(got, archive.Packages[0].Version.String())
	}
	if err != nil || strings.Join(got, " ") != removed {
		r.Fatalf("removed %q, %v; want %s", got, err, removed)
	}
	return pruned
}

func (r *rig) keeps(c *cache.Cache, versions string) {
	r.Helper()
	entries, err := Archives(r.Context(), c)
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
	c := r.Open().Cache
	// Each takes about 200 kB, zipped and unpacked.
	trial := downTo(250_000)
	trial.DryRun = true
	r.prunes(c, trial, "2.0.0 3.0.0")
	r.keeps(c, "1.0.0 2.0.0 3.0.0")
	if left := r.prunes(c, downTo(450_000), "2.0.0").Left; left < 400_000 || left > 450_000 {
		t.Errorf("%d bytes are said to be left", left)
	}
	r.prunes(c, PruneOptions{UnusedSince: c.Store.Now().Add(-aDay * 3 / 2)}, "3.0.0")
	r.keeps(c, "1.0.0")

	r.prunes(c, downTo(0), "1.0.0")
	for _, folder := range []string{layout.Providers, layout.Trees} {
		testbed.Must(t, store.ListAll(t.Context(), c.Store.Disk, func(info storage.Info) { t.Errorf("%s is left", info.Key) }, folder))
	}
	r.Tree(r.Open(), r.Pkg)
}

func TestPruneSparesWhatIsLinkedOrInUseUnlessForced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.stockUp()
	linker, link := r.Open(), filepath.Join(t.TempDir(), "link")
	tree := r.Tree(linker, r.Pkg)
	testbed.Must(t, os.Symlink(tree.Dir, link))
	testbed.Must(t, linker.Cache.Linked(tree, link))
	testbed.Must(t, linker.Cache.Linked(tree, link+"-that-was-deleted"))
	testbed.Must(t, linker.Cache.Close())
	r.Tree(r.Open(), cachebed.ThingAt(t, "2.0.0"))

	c := r.Open().Cache
	if pruned := r.prunes(c, downTo(0), "3.0.0"); len(pruned.Linked) != 1 || len(pruned.InUse) != 1 || pruned.Linked[0].Digest != tree.Digest {
		t.Errorf("got %+v", pruned)
	}
	if records, _ := os.ReadDir(c.Store.Disk.Path(layout.LinksTo(tree.Digest))); len(records) != 1 {
		t.Errorf("the link records are %v", records)
	}
	r.prunes(c, PruneOptions{MaxSize: new(int64), Force: true}, "1.0.0 2.0.0")
	r.keeps(c, "")
}

func TestPruneSparesWhatArrivesWhileItLists(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	v, c := r.Open(), r.Open().Cache
	_, err := v.Evidence(t.Context(), r.Pkg, cache.Choice{})
	testbed.Must(t, err)
	listed, err := oldestFirst(t.Context(), c)
	testbed.Must(t, err)
	r.Serves(v, r.Pkg)
	if outcome, err := pruneOne(t.Context(), c, listed[0], downTo(0)); outcome != sparedInUse || err != nil {
		t.Errorf("got %v, %v", outcome, err)
	}
}

func TestPruneMeasuresAndEmptiesTheBucket(t *testing.T) {
	t.Parallel()
	r, bucket := newRig(t), minio.Start(t).Bucket(t)
	s3 := bucket.Open(t)
	shared := func(o *cache.Options) { o.Bucket = s3 }
	r.stockUp(shared)
	c := r.Open(shared).Cache
	r.prunes(c, downTo(250_000), "2.0.0") // the bucket holds no trees
	other := r.Open(shared, cachebed.InFolder(t.TempDir())).Cache
	r.keeps(other, "1.0.0 3.0.0")

	if pruned, err := Prune(t.Context(), other, downTo(0)); err != nil || len(pruned.Removed) != 2 || pruned.Left != 0 {
		t.Errorf("got %+v, %v", pruned, err)
	}
	var keys []string
	testbed.Must(t, store.ListAll(t.Context(), s3, func(info storage.Info) { keys = append(keys, info.Key) }, ""))
	if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, layout.Providers) }) {
		t.Errorf("the bucket still has %q", keys)
	}

	bucket.SetDown(true)
	if _, err := Prune(t.Context(), c, downTo(0)); err == nil {
		t.Error("an outage passed for an empty bucket")
	}
}

func TestPruneLeavesNoNotesOrLocksToPileUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.Open().Cache
	note := func(folder, name string) string {
		path := c.Local(folder).Path(name)
		testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testbed.Must(t, os.WriteFile(path, nil, 0o600))
		return path
	}
	c.Store.Locks.Hold(t.Context(), registry.Digest{1})()
	defer c.Store.Locks.Hold(t.Context(), registry.Digest{2})()
	old := []string{note("stamps", "old"), note("hints", "old"), note("clients", "old"), note("runs", "old/history.json"), c.Store.Disk.Path(layout.Hold(registry.Digest{1}))}
	kept := []string{note("stamps", "used"), note("tls", "key"), note("server", "key"), c.Store.Disk.Path(layout.Hold(registry.Digest{2}))}
	r.Pass(noteLife + aDay)
	testbed.Must(t, os.Chtimes(kept[0], c.Store.Now(), c.Store.Now()))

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

// overtaken is a tier on which something happens just after one folder is listed.
type overtaken struct {
	storage.Blobs
	folder string
	then   func()
}

func (o overtaken) List(ctx context.Context, folder string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		if o.Blobs.List(ctx, folder)(yield); folder == o.folder {
			o.then()
		}
	}
}

func TestPruneSparesABranchThatIsImportedWhileItLists(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.Open(cachebed.WhenOffline).Cache
	r.ImportBranches(c, "first", "main")
	testbed.Must(t, removeStrayModules(t.Context(), overtaken{c.Store.Disk, layout.ModuleArchives, func() { r.ImportBranches(c, "second", "main") }}, time.Now()))
	r.BranchIsAt(c, "main", "second")

	_, err := Prune(t.Context(), c, downTo(0))
	testbed.Must(t, err)
	r.HoldsNo(layout.Modules)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
