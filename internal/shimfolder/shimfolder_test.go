//go:build unix

package shimfolder

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func program(t *testing.T, path, content string) string {
	t.Helper()
	testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testbed.Must(t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

func TestTheFormOutlastsAnUpgrade(t *testing.T) {
	root := testbed.TempDir(t)
	cellar, plain := program(t, root+"/Cellar/1.4.0/tfcache", "a"), program(t, root+"/go/tfcache", "b")
	proxy, link := program(t, root+"/asdf/tfcache", "c"), root+"/tfcache"
	testbed.Must(t, os.Symlink(cellar, link))
	for name, c := range map[string]struct {
		system, self, started, onPath string
		form                          Form
		program                       string
	}{
		"a package manager's link":   {"darwin", cellar, link, link, Link, link},
		"started behind that link":   {"linux", cellar, cellar, link, Link, link},
		"a version's folder on PATH": {"linux", cellar, cellar, cellar, Script, cellar},
		"a version manager's proxy":  {"linux", cellar, cellar, proxy, Script, proxy},
		"not the one on PATH":        {"linux", plain, plain, link, Link, plain},
		"not on PATH":                {"linux", cellar, cellar, "", Link, cellar},
		"Windows":                    {"windows", cellar, cellar, proxy, Copy, proxy},
	} {
		if got := chooseStarter(c.system, c.self, c.started, c.onPath); got.Form != c.form || got.Program != c.program {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestOnlyShimsAreReplacedOrRemoved(t *testing.T) {
	for _, form := range []Form{Link, Script, Copy} {
		root := testbed.TempDir(t)
		self, dir := program(t, root+"/tfcache", "version 1"), root+"/bin"
		starter := Starter{Form: form, Program: self, Self: self}
		tofu := program(t, dir+"/tofu", "the real1")
		if err := Install(dir, starter); err == nil || !strings.Contains(err.Error(), tofu) || IsShim(dir+"/terraform") {
			t.Fatalf("installed beside a real tofu: %v", err)
		}
		testbed.Must(t, os.Remove(tofu))
		testbed.Must(t, Install(dir, starter))
		testbed.Must(t, Install(dir, starter))
		if !IsShim(tofu) || !HoldsOnlyShims(dir) || Status(dir, dir) != nil || Status(dir, root) == nil {
			t.Errorf("form %d is not recognised: %v", form, Status(dir, dir))
		}

		testbed.Must(t, os.Remove(tofu))
		program(t, tofu, "the real1") // as long as the copy
		left, err := Remove(dir)
		entries, _ := os.ReadDir(dir)
		if err != nil || !slices.Equal(left, []string{tofu}) || len(entries) != 1 {
			t.Errorf("form %d: left %v of %v: %v", form, left, entries, err)
		}
	}
}

func TestACopyHandsOverToAnUpgrade(t *testing.T) {
	root := testbed.TempDir(t)
	self := program(t, root+"/tfcache", "version 1")
	testbed.Must(t, Install(root+"/bin", Starter{Form: Copy, Program: self, Self: self}))
	before := Successor(root + "/bin/tofu")
	program(t, self, "version 1.1")
	if after := Successor(root + "/bin/tofu"); before != "" || after != self {
		t.Errorf("the successor was %q, and is %q", before, after)
	}
}
