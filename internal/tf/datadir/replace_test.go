package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAReplacementInTheMiddleOfAnotherHarmsNeither(t *testing.T) {
	dir := ProviderDir{Path: filepath.Join(t.TempDir(), "1.0.0", "linux_amd64")}
	write := func(path, name string) error {
		return errors.Join(os.MkdirAll(path, 0o700), os.WriteFile(filepath.Join(path, name), nil, 0o600))
	}
	err := dir.Replace(func(path string) error {
		return errors.Join(write(path, "first"), dir.Replace(func(other string) error { return write(other, "other") }), write(path, "second"))
	})
	files, _ := filepath.Glob(filepath.Join(dir.Path, "..", "*", "*"))
	if want := []string{filepath.Join(dir.Path, "first"), filepath.Join(dir.Path, "second")}; err != nil || !slices.Equal(files, want) {
		t.Errorf("left %q: %v", files, err)
	}
}
