package staging

import (
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/registry"
)

func TestOnlyAbandonedFoldersAreSwept(t *testing.T) {
	parent := filepath.Join(t.TempDir(), "tmp")
	live := NewDir(filesys.FS{}, parent, parent)
	defer live.Close()
	scratch, err := live.Subfolder()
	testbed.Must(t, err)
	stays, long := map[string]bool{scratch: true}, time.Now().Add(-time.Hour)
	for name, alive := range map[string]bool{thisMachinePrefix() + "dead": false, dirPrefix + "far-dead": false, dirPrefix + "far-alive": true} {
		path := filepath.Join(parent, name)
		stays[path] = alive
		testbed.Must(t, errors.Join(os.Mkdir(path, 0o500), os.WriteFile(path+lockSuffix, nil, 0o600)))
	}
	testbed.Must(t, os.Chtimes(filepath.Join(parent, dirPrefix+"far-dead"+lockSuffix), long, long))
	NewDir(filesys.FS{}, parent, parent).Sweep()
	for path, want := range stays {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
	for _, dir := range []string{parent, scratch} {
		if info, _ := os.Stat(dir); runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
			t.Errorf("%s has mode %s", dir, info.Mode())
		}
	}
}

func TestAHeldDigestCannotBeClaimed(t *testing.T) {
	dir, digest := t.TempDir(), registry.Digest{1}
	run, prune := NewLocks(filesys.FS{}, dir, zap.NewNop()), NewLocks(filesys.FS{}, dir, zap.NewNop())
	claims := func(want bool) {
		t.Helper()
		release, unused, err := prune.ClaimUnused(digest)
		release()
		if unused != want || err != nil {
			t.Errorf("unused: %t, %v", unused, err)
		}
	}
	release := run.Hold(t.Context(), digest)
	claims(false)
	release()
	claims(true)
	run.HoldUntilClose(t.Context(), digest)
	claims(false)
	run.Close()
	claims(true)
}

func TestADownloadIsHashedInOrderHoweverItArrives(t *testing.T) {
	dir := NewDir(filesys.FS{}, t.TempDir(), "")
	defer dir.Close()
	file, err := dir.Receive("name", registry.Package{}, func(sink registry.Sink) error {
		_, second := sink.WriteAt([]byte("def"), 3)
		_, first := sink.WriteAt([]byte("abcd"), 0)
		return errors.Join(first, second)
	})
	if err != nil || file.Size != 6 || file.Digest != sha256.Sum256([]byte("abcdef")) {
		t.Errorf("got %+v, %v", file, err)
	}
}
