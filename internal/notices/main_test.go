package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestEachLinkedFolderGivesItsNotices(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"a/LICENSE", "a/NOTICE.txt", "a/copied/MIT-LICENSE", "a/copied/deep/license.go", "a/unlinked/LICENSE", "bare/bare.go"} {
		path := filepath.Join(root, name)
		testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testbed.Must(t, os.WriteFile(path, []byte("text of "+name), 0o644))
	}
	a := &library{Path: "example.test/a", Version: "v1.0.0", Dir: filepath.Join(root, "a")}
	packages := []linkedPackage{{filepath.Join(a.Dir, "copied", "deep"), a}, {a.Dir, a}, {root, &library{Main: true}}}
	var out strings.Builder
	testbed.Must(t, write(&out, packages))
	if got := out.String(); strings.Count(got, "text of ") != 3 || !strings.Contains(got, "example.test/a v1.0.0: copied/MIT-LICENSE\n\ntext of a/copied/MIT-LICENSE") {
		t.Errorf("got:\n%s", got)
	}

	bare := &library{Path: "example.test/bare", Dir: filepath.Join(root, "bare")}
	if err := write(&out, append(packages, linkedPackage{bare.Dir, bare})); err == nil || !strings.Contains(err.Error(), bare.Path) {
		t.Errorf("a library with no licence gave %v", err)
	}
}
