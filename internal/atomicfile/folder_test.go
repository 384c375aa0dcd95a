package atomicfile

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAFolderStagesItsFilesElsewhere(t *testing.T) {
	staging, then := t.TempDir(), time.Unix(1e9, 0)
	if err := os.Chtimes(staging, then, then); err != nil {
		t.Fatal(err)
	}
	top := Folder{Dir: t.TempDir(), Staging: func() (string, error) { return staging, nil }}
	if err := top.In("new").Write("file", []byte("text"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(filepath.Join(top.Dir, "new", "file")); string(got) != "text" {
		t.Errorf("wrote %q: %v", got, err)
	}
	if info, err := os.Stat(staging); err != nil || info.ModTime().Equal(then) {
		t.Errorf("nothing passed through the staging folder: %v", err)
	}
}
