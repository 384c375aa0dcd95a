package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestNeverStuckWhicheverFileIsDamaged(t *testing.T) {
	r := newRig(t)
	use := func() Tree {
		v := r.open()
		defer v.cache.Close()
		r.lists(v, Freshness{}, "1.0.0")
		r.serves(v, r.pkg)
		return r.tree(v, r.pkg)
	}
	want := use()
	for name, spoil := range map[string]func([]byte) []byte{
		"emptied":  func([]byte) []byte { return nil },
		"halved":   func(raw []byte) []byte { return raw[:len(raw)/2] },
		"hollowed": func([]byte) []byte { return []byte("{}") },
		"deleted":  nil,
		"one letter changed": func(raw []byte) []byte {
			if i := strings.Index(string(raw), "h1:"); i >= 0 {
				raw[i+5] ^= 1
			} else if len(raw) > 1000 {
				raw[len(raw)/2] ^= 1
			}
			return raw
		},
	} {
		for _, path := range r.files("") {
			if raw, _ := os.ReadFile(path); spoil == nil {
				testbed.Must(t, os.Remove(path))
			} else {
				r.overwrite(path, spoil(raw))
			}
			if got := use(); got != want || t.Failed() {
				t.Fatalf("with %s %s, got %+v; want %+v", path, name, got, want)
			}
		}
	}
}

func TestVerifiedAgainWhenAServedArchiveChanges(t *testing.T) {
	r := newRig(t)
	v := r.open()
	r.serves(v, r.pkg)
	r.overwrite(r.files(".zip")[0], make([]byte, len(thingZip(t, 1))))
	r.serves(v, r.pkg)
	r.warned("damaged")
	r.downloaded(2)
}

func TestNeverStuckWhenATreeIsChangedThroughALink(t *testing.T) {
	r := newRig(t)
	v := r.open()
	tree := r.tree(v, r.pkg)
	link := filepath.Join(t.TempDir(), "link")
	testbed.Must(t, os.Symlink(tree.Dir, link))
	program := filepath.Join(link, thingProgram)
	for name, change := range map[string]func(){
		"same size": func() { r.overwrite(program, make([]byte, 100_000)) },
		"truncated": func() { r.overwrite(program, nil) },
		"added":     func() { r.overwrite(filepath.Join(link, "docs", "extra"), nil) },
		"removed":   func() { testbed.Must(t, os.Remove(program)) },
		"relinked":  func() { testbed.Must(t, errors.Join(os.Remove(program), os.Symlink("docs/LICENSE", program))) },
		"all gone":  func() { testbed.Must(t, os.RemoveAll(tree.Dir)) },
	} {
		change()
		if _, ok := v.cache.TreeOf(tree.Digest); ok {
			t.Errorf("%s: the tree passed as intact", name)
		}
		got := r.tree(v, r.pkg)
		if _, ok := v.cache.TreeOf(tree.Digest); got != tree || !ok || !sameFile(link, tree.Dir) {
			t.Errorf("%s: got %+v, and the link is intact: %t", name, got, ok)
		}
	}
	r.downloaded(1)
	r.warned("was changed")
	if _, ok := r.open(inFolder(t.TempDir())).cache.TreeOf(tree.Digest); ok {
		t.Error("another cache took the tree for its own")
	}
}

func TestNeverStuckWhenTheCacheIsDeletedUnderAProcess(t *testing.T) {
	r := newRig(t)
	half := newBarrier(t)
	v := script(r.open(), halting(thingZip(t, 1), half))
	var first sync.WaitGroup
	first.Go(func() { r.serves(v, r.pkg) })
	half.reached(t, 1)
	testbed.Must(t, os.RemoveAll(r.dir))
	half.lift()
	first.Wait()

	for range 2 {
		r.tree(v, r.pkg)
		testbed.Must(t, os.RemoveAll(r.dir))
	}
	r.serves(v, r.pkg)
	r.tree(r.open(whenOffline), r.pkg)
}

func TestField20AFullDiskPublishesNothingAndTheNextRunWorks(t *testing.T) {
	for name, room := range map[string]int64{"downloading": 100, "unpacking": 1_500_000} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.publish("1.0.0", zipOf(t, zipped{name: "first", content: "x"}, zipped{name: thingProgram, content: strings.Repeat("program ", 400_000)}))
			full := r.open()
			var used atomic.Int64
			full.cache.writeAt = func(file *os.File, p []byte, offset int64) (int, error) {
				if used.Add(int64(len(p))) > room {
					return 0, &fs.PathError{Op: "write", Path: file.Name(), Err: syscall.ENOSPC}
				}
				return file.WriteAt(p, offset)
			}
			_, err := treeOf(t.Context(), full, r.pkg)
			r.failsWith(err, thing, r.dir, "is full", "tfcache prune")
			r.warned("does not fit")
			r.holdsNo("/trees/", "/first", "/blob-")
			r.tree(r.open(), r.pkg)
		})
	}
}

func TestWorksOfflineAfterTheCacheIsCopiedElsewhere(t *testing.T) {
	r := newRig(t)
	v := r.open()
	before := r.tree(v, r.pkg)
	testbed.Must(t, errors.Join(v.cache.Close(), os.Chmod(filepath.Join(before.Dir, thingProgram), 0o644)))
	// This copy keeps neither times nor modes, and the tree must do with no archive.
	moved := filepath.Join(t.TempDir(), "caché with spaces")
	testbed.Must(t, errors.Join(os.Remove(r.files(".zip")[0]), os.CopyFS(moved, os.DirFS(r.dir)), os.RemoveAll(r.dir)))

	v = r.open(inFolder(moved), whenOffline)
	r.lists(v, Freshness{}, "1.0.0")
	after := r.tree(v, r.pkg)
	info, err := os.Stat(filepath.Join(after.Dir, thingProgram))
	testbed.Must(t, err)
	if !strings.HasPrefix(after.Dir, moved) || after.Hash != before.Hash || runtime.GOOS != "windows" && info.Mode() != 0o555 {
		t.Errorf("got %+v with mode %s", after, info.Mode())
	}
}

// freeze keeps the cache from staging anything, and for an ordinary user from any write.
func (r *rig) freeze() {
	tmp := filepath.Join(r.dir, "v1", "local", "tmp")
	testbed.Must(r, errors.Join(os.RemoveAll(tmp), os.MkdirAll(filepath.Dir(tmp), 0o700), os.WriteFile(tmp, nil, 0o400)))
	testbed.Must(r, filepath.WalkDir(r.dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(path, 0o500))
	}))
	r.Cleanup(func() { _ = removeAll(r.dir) })
}

func TestWorksOfflineFromAReadOnlyCache(t *testing.T) {
	r := newRig(t)
	writer := r.open()
	tree, other := r.tree(writer, r.pkg), r.publish("1.1.0", thingZip(t, 2))
	testbed.Must(t, writer.cache.Close())
	r.freeze()

	v := r.open()
	r.warned("only what is already cached")
	r.lists(v, Freshness{}, "1.0.0 1.1.0")
	r.serves(v, r.pkg)
	testbed.Must(t, v.cache.Linked(r.tree(v, r.pkg), filepath.Join(t.TempDir(), "link")))
	scratch, err := v.cache.Scratch()
	testbed.Must(t, err)
	_, err = treeOf(t.Context(), v, other)
	r.failsWith(err, r.dir, "--cache-dir")
	testbed.Must(t, v.cache.Close())
	if _, err := os.Stat(scratch); err == nil || strings.HasPrefix(scratch, filepath.Dir(tree.Dir)) {
		t.Errorf("the scratch folder %s is still there", scratch)
	}
}

func TestAnEmptyCacheThatCannotBeWrittenIsRefused(t *testing.T) {
	r := newRig(t)
	r.freeze()
	for _, dir := range []string{r.dir, filepath.Join(r.dir, "v1", "local", "tmp", "below-a-file")} {
		_, err := Open(t.Context(), Options{Dir: dir})
		r.failsWith(err, dir, "--cache-dir")
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	r := newRig(t)
	testbed.Must(t, os.Mkdir(r.dir, 0o700))
	r.overwrite(filepath.Join(r.dir, formatKey), []byte("2\r\n"))
	_, err := Open(t.Context(), Options{Dir: r.dir})
	r.failsWith(err, r.dir, "format v2", "upgrade tfcache")
	if entries, _ := os.ReadDir(r.dir); len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}

func TestReadersIgnoreUnknownFields(t *testing.T) {
	r := newRig(t)
	r.lists(r.open(), Freshness{}, "1.0.0")
	r.tree(r.open(), r.pkg)
	for _, path := range append(r.files(".json"), r.files(".h1")...) {
		raw, err := os.ReadFile(path)
		testbed.Must(t, err)
		r.overwrite(path, append([]byte(`{"later":[1],`), raw[1:]...))
	}
	testbed.Must(t, os.Remove(r.files(".zip")[0]))
	r.origin.Reset()
	r.lists(r.open(), Freshness{}, "1.0.0")
	r.tree(r.open(), r.pkg)
	r.askedNothing()
}

func TestLocalFilesAreStagedWhereAKillIsClearedUp(t *testing.T) {
	r := newRig(t)
	staging, err := r.open().cache.Local("outputs").In("unit").Staging()
	testbed.Must(t, err)
	if filepath.Dir(staging) != filepath.Join(r.dir, "v1", "local", "tmp") || !strings.HasPrefix(filepath.Base(staging), workspacePrefix) {
		t.Errorf("%s is no workspace", staging)
	}
}

func TestOnlyAbandonedWorkspacesAreSwept(t *testing.T) {
	r := newRig(t)
	scratch, err := r.open().cache.Scratch()
	testbed.Must(t, err)
	tmp, long := filepath.Dir(filepath.Dir(scratch)), time.Now().Add(-time.Hour)
	stays := map[string]bool{scratch: true}
	for name, alive := range map[string]bool{thisMachinePrefix() + "dead": false, workspacePrefix + "far-dead": false, workspacePrefix + "far-alive": true} {
		path := filepath.Join(tmp, name)
		testbed.Must(t, errors.Join(os.Mkdir(path, 0o500), os.WriteFile(path+lockSuffix, nil, 0o600)))
		if stays[path] = alive; name == workspacePrefix+"far-dead" {
			testbed.Must(t, os.Chtimes(path+lockSuffix, long, long))
		}
	}
	r.open()
	for path, want := range stays {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
	for _, dir := range []string{r.dir, scratch} {
		if info, _ := os.Stat(dir); runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
			t.Errorf("%s has mode %s", dir, info.Mode())
		}
	}
}
