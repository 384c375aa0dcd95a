package cache_test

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

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
)

func TestNeverStuckWhicheverFileIsDamaged(t *testing.T) {
	r := newRig(t)
	use := func() cache.Tree {
		v := r.Open()
		defer v.Cache.Close()
		r.Lists(v, cache.Freshness{}, "1.0.0")
		r.Serves(v, r.Pkg)
		return r.Tree(v, r.Pkg)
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
		for _, path := range r.Files("") {
			if raw, _ := os.ReadFile(path); spoil == nil {
				testbed.Must(t, os.Remove(path))
			} else {
				r.Overwrite(path, spoil(raw))
			}
			if got := use(); got != want || t.Failed() {
				t.Fatalf("with %s %s, got %+v; want %+v", path, name, got, want)
			}
		}
	}
}

func TestVerifiedAgainWhenAServedArchiveChanges(t *testing.T) {
	r := newRig(t)
	v := r.Open()
	r.Serves(v, r.Pkg)
	r.Overwrite(r.Files(".zip")[0], make([]byte, len(cachebed.ThingZip(t, 1))))
	r.Serves(v, r.Pkg)
	r.Warned("damaged")
	r.Downloaded(2)
}

func TestNeverStuckWhenATreeIsChangedThroughALink(t *testing.T) {
	r := newRig(t)
	v := r.Open()
	tree := r.Tree(v, r.Pkg)
	link := filepath.Join(t.TempDir(), "link")
	testbed.Must(t, os.Symlink(tree.Dir, link))
	program := filepath.Join(link, cachebed.ThingProgram)
	for name, change := range map[string]func(){
		"same size": func() { r.Overwrite(program, make([]byte, 100_000)) },
		"truncated": func() { r.Overwrite(program, nil) },
		"added":     func() { r.Overwrite(filepath.Join(link, "docs", "extra"), nil) },
		"removed":   func() { testbed.Must(t, os.Remove(program)) },
		"relinked":  func() { testbed.Must(t, errors.Join(os.Remove(program), os.Symlink("docs/LICENSE", program))) },
		"all gone":  func() { testbed.Must(t, os.RemoveAll(tree.Dir)) },
	} {
		change()
		if _, ok := v.Cache.TreeOf(tree.Digest); ok {
			t.Errorf("%s: the tree passed as intact", name)
		}
		got := r.Tree(v, r.Pkg)
		if _, ok := v.Cache.TreeOf(tree.Digest); got != tree || !ok || !exists(program) {
			t.Errorf("%s: got %+v, and the link is intact: %t", name, got, ok)
		}
	}
	r.Downloaded(1)
	r.Warned("was changed")
	if _, ok := r.Open(cachebed.InFolder(t.TempDir())).Cache.TreeOf(tree.Digest); ok {
		t.Error("another cache took the tree for its own")
	}
}

func TestNeverStuckWhenTheCacheIsDeletedUnderAProcess(t *testing.T) {
	r := newRig(t)
	half := cachebed.NewBarrier(t)
	v := cachebed.Script(r.Open(), cachebed.Halting(cachebed.ThingZip(t, 1), half))
	var first sync.WaitGroup
	first.Go(func() { r.Serves(v, r.Pkg) })
	half.Reached(t, 1)
	testbed.Must(t, os.RemoveAll(r.Dir))
	half.Lift()
	first.Wait()

	for range 2 {
		r.Tree(v, r.Pkg)
		testbed.Must(t, os.RemoveAll(r.Dir))
	}
	r.Serves(v, r.Pkg)
	r.Tree(r.Open(cachebed.WhenOffline), r.Pkg)
}

func TestNeverStuckAFullDiskPublishesNothingAndTheNextRunWorks(t *testing.T) {
	for name, room := range map[string]int64{"downloading": 100, "unpacking": 1_500_000} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Publish("1.0.0", cachebed.ZipOf(t, cachebed.Zipped{Name: "first", Content: "x"}, cachebed.Zipped{Name: cachebed.ThingProgram, Content: strings.Repeat("program ", 400_000)}))
			var used atomic.Int64
			full := r.Open(cachebed.Hooked(func(call *filesys.Call, do func() error) error {
				if strings.Contains(call.Path, "put-") || call.Op != filesys.Write || used.Add(int64(len(call.Data))) <= room {
					return do()
				}
				return &fs.PathError{Op: "write", Path: call.Path, Err: syscall.ENOSPC}
			}))
			_, err := cachebed.TreeOf(t.Context(), full, r.Pkg)
			r.FailsWith(err, cachebed.Thing, r.Dir, "is full", "tfcache prune")
			r.Warned("does not fit")
			r.HoldsNo("/trees/", "/first", "/blob-")
			r.Tree(r.Open(), r.Pkg)
		})
	}
}

func TestWorksOfflineAfterTheCacheIsCopiedElsewhere(t *testing.T) {
	r := newRig(t)
	v := r.Open()
	before := r.Tree(v, r.Pkg)
	testbed.Must(t, errors.Join(v.Cache.Close(), os.Chmod(filepath.Join(before.Dir, cachebed.ThingProgram), 0o644)))
	// This copy keeps neither times nor modes, and the tree must do with no archive.
	moved := filepath.Join(t.TempDir(), "caché with spaces")
	testbed.Must(t, errors.Join(os.Remove(r.Files(".zip")[0]), os.CopyFS(moved, os.DirFS(r.Dir)), os.RemoveAll(r.Dir)))

	v = r.Open(cachebed.InFolder(moved), cachebed.WhenOffline)
	r.Lists(v, cache.Freshness{}, "1.0.0")
	after := r.Tree(v, r.Pkg)
	info, err := os.Stat(filepath.Join(after.Dir, cachebed.ThingProgram))
	testbed.Must(t, err)
	if !strings.HasPrefix(after.Dir, moved) || after.Hash != before.Hash || runtime.GOOS != "windows" && info.Mode() != 0o555 {
		t.Errorf("got %+v with mode %s", after, info.Mode())
	}
}

// freeze keeps the cache from staging anything, and for an ordinary user from any write.
func (r *rig) freeze() {
	tmp := filepath.Join(r.Dir, "v1", "local", "tmp")
	testbed.Must(r, errors.Join(os.RemoveAll(tmp), os.MkdirAll(filepath.Dir(tmp), 0o700), os.WriteFile(tmp, nil, 0o400)))
	testbed.Must(r, filepath.WalkDir(r.Dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(path, 0o500))
	}))
	r.Cleanup(func() { _ = filesys.FS{}.RemoveAll(r.Dir) })
}

func TestWorksOfflineFromAReadOnlyCache(t *testing.T) {
	r := newRig(t)
	writer := r.Open()
	tree, other := r.Tree(writer, r.Pkg), r.Publish("1.1.0", cachebed.ThingZip(t, 2))
	testbed.Must(t, writer.Cache.Close())
	r.freeze()

	v := r.Open()
	r.Warned("only what is already cached")
	r.Lists(v, cache.Freshness{}, "1.0.0 1.1.0")
	r.Serves(v, r.Pkg)
	testbed.Must(t, v.Cache.Linked(r.Tree(v, r.Pkg), filepath.Join(t.TempDir(), "link")))
	scratch, err := v.Cache.Scratch()
	testbed.Must(t, err)
	_, err = cachebed.TreeOf(t.Context(), v, other)
	r.FailsWith(err, r.Dir, "--cache-dir")
	testbed.Must(t, v.Cache.Close())
	if _, err := os.Stat(scratch); err == nil || strings.HasPrefix(scratch, filepath.Dir(tree.Dir)) {
		t.Errorf("the scratch folder %s is still there", scratch)
	}
}

func TestAnEmptyCacheThatCannotBeWrittenIsRefused(t *testing.T) {
	r := newRig(t)
	r.freeze()
	for _, dir := range []string{r.Dir, filepath.Join(r.Dir, "v1", "local", "tmp", "below-a-file")} {
		_, err := cache.Open(t.Context(), cache.Options{Dir: dir})
		r.FailsWith(err, dir, "--cache-dir")
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	r := newRig(t)
	testbed.Must(t, os.Mkdir(r.Dir, 0o700))
	r.Overwrite(filepath.Join(r.Dir, layout.Format), []byte("2\r\n"))
	_, err := cache.Open(t.Context(), cache.Options{Dir: r.Dir})
	r.FailsWith(err, r.Dir, "format v2", "upgrade tfcache")
	if entries, _ := os.ReadDir(r.Dir); len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}

func TestReadersIgnoreUnknownFields(t *testing.T) {
	r := newRig(t)
	r.Lists(r.Open(), cache.Freshness{}, "1.0.0")
	r.Tree(r.Open(), r.Pkg)
	for _, path := range append(r.Files(".json"), r.Files(".h1")...) {
		raw, err := os.ReadFile(path)
		testbed.Must(t, err)
		r.Overwrite(path, append([]byte(`{"later":[1],`), raw[1:]...))
	}
	testbed.Must(t, os.Remove(r.Files(".zip")[0]))
	r.Origin.Reset()
	r.Lists(r.Open(), cache.Freshness{}, "1.0.0")
	r.Tree(r.Open(), r.Pkg)
	r.AskedNothing()
}

func TestLocalFilesAreStagedWhereAKillIsClearedUp(t *testing.T) {
	r := newRig(t)
	staging, err := r.Open().Cache.Local("outputs").In("unit").Staging()
	testbed.Must(t, err)
	if filepath.Dir(staging) != filepath.Join(r.Dir, "v1", "local", "tmp") || !strings.HasPrefix(filepath.Base(staging), "tfcache-work-") {
		t.Errorf("%s is no staging folder", staging)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
