package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestTempDirRemovesOnlyItsOwnAbandonedKind(t *testing.T) {
	parent, old := t.TempDir(), time.Now().Add(-time.Hour)
	at := func(name string) string { return filepath.Join(parent, name) }
	err := errors.Join(os.MkdirAll(at("work-dead/old"), 0o700), os.MkdirAll(at("work-slow/new"), 0o700), os.Mkdir(at("work-live"), 0o700), os.Mkdir(at("works"), 0o700))
	for _, name := range []string{"work-dead/old", "work-dead", "work-slow", "works"} {
		err = errors.Join(err, os.Chtimes(at(name), old, old))
	}
	if err != nil {
		t.Fatal(err)
	}
	made, err := TempDir(parent, "work-")
	if left, _ := filepath.Glob(at("*")); err != nil || !slices.Equal(left, []string{made, at("work-live"), at("work-slow"), at("works")}) {
		t.Errorf("left %q: %v", left, err)
	}
}
