package statedir

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfcache/tfcache/internal/atomicfile"
)

func TestTheStateFolderIsWhereEachSystemKeepsState(t *testing.T) {
	for _, test := range []struct{ system, xdg, home, want string }{
		{"linux", "", "/home/me", "/home/me/.local/state/tfcache"},
		{"linux", "relative", "/home/me", "/home/me/.local/state/tfcache"},
		{"darwin", "/state", "/home/me", "/state/tfcache"},
		{"darwin", "", "/home/me", "/home/me/Library/Application Support/tfcache"},
		{"windows", "", "/home/me", "/local/tfcache-state"},
		{"linux", "", "", ""},
	} {
		env := map[string]string{"XDG_STATE_HOME": test.xdg, "HOME": test.home, "LOCALAPPDATA": "/local"}
		if got := locate(test.system, func(name string) string { return env[name] }); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestTheCacheGetsACopyOnRequestOrToUpdateOne(t *testing.T) {
	cache := atomicfile.Folder{Dir: t.TempDir()}
	dir := filepath.Join(t.TempDir(), "state")
	write := func(copies bool, text, wantInCache string) {
		t.Helper()
		notes := Open(dir, cache, copies).In("runs")
		err := notes.Write("note", []byte(text))
		if own, inCache := notes.Read("note"); err != nil || string(own.Text) != text || string(inCache.Text) != wantInCache {
			t.Errorf("after writing %q: own %q, in the cache %q, %v", text, own.Text, inCache.Text, err)
		}
	}
	write(false, "first", "")
	write(true, "second", "second")
	write(false, "third", "third")

	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestWithNoHomeNothingIsWrittenInTheCurrentFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TMPDIR", t.TempDir())
	notes := Open("", atomicfile.Folder{}, true).In("stamps")
	if err := notes.Write("note", nil); err == nil {
		t.Error("the note was lost without an error")
	}
	if _, err := notes.Scratch(); err != nil {
		t.Error(err)
	}
	if entries, _ := os.ReadDir("."); len(entries) > 0 {
		t.Errorf("it wrote %v", entries)
	}
}
