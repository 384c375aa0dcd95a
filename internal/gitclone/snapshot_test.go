package gitclone

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/userfile"
)

func TestASnapshotCannotBringSettingsOrPrograms(t *testing.T) {
	const submodule = "modules/0123456789abcdef/"
	for extra, sound := range map[string]bool{
		"objects/pack/pack-0a.pack": true, "lfs/objects/0a/0b/0a0b": true, "shallow": true,
		"config": false, "hooks/post-checkout": false, "objects/info/alternates": false, "commondir": false, submodule + "config": false,
	} {
		dir := t.TempDir()
		for _, name := range []string{"HEAD", "packed-refs", submodule + "HEAD", submodule + "packed-refs", extra} {
			path := filepath.Join(dir, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Open(dir); (err == nil) != sound || err != nil && !strings.Contains(err.Error(), extra) {
			t.Errorf("with %s: %v", extra, err)
		}
	}
}

func TestASnapshotsRefsAreReadWithinALimit(t *testing.T) {
	dir := t.TempDir()
	refs := filepath.Join(dir, "packed-refs")
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "HEAD"), nil, 0o600), os.WriteFile(refs, nil, 0o600), os.Truncate(refs, int64(userfile.Record)+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir); !errors.Is(err, userfile.ErrOverLimit) {
		t.Errorf("got %v", err)
	}
}
