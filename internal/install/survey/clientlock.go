package survey

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/registry"
)

// ClientLock returns the lock file that the client's own "providers lock" makes
// of the given one, which may be nil. The client works on a copy of the unit.
func (v *Survey) ClientLock(ctx context.Context, from []byte, platforms []registry.Platform) ([]byte, error) {
	// The client wants local modules installed too.
	if len(v.Uninstalled) > 0 {
		if err := v.getModules(ctx); err != nil {
			return nil, err
		}
	}
	if err := v.useOwnDataDir(); err != nil {
		return nil, err
	}
	stage, err := os.MkdirTemp(v.scratch, "copy")
	if err != nil {
		return nil, err
	}
	lockPath := filepath.Join(stage, lockfile.Name)
	if err := copyConfiguration(v.Dir, stage); err != nil {
		return nil, err
	}
	if from != nil {
		if err := os.WriteFile(lockPath, from, 0o600); err != nil {
			return nil, err
		}
	}
	// It starts in the unit, where a version manager looks for its own files.
	args := []string{"-chdir=" + stage, "providers", "lock"}
	for _, platform := range platforms {
		args = append(args, "-platform="+platform.String())
	}
	if err := v.run(ctx, args); err != nil {
		return nil, err
	}
	return userfile.Read(lockPath, userfile.LockFile)
}

// copyConfiguration copies a root module's configuration, tests and variables.
func copyConfiguration(from, to string) error {
	var names []string
	for _, pattern := range []string{"*.tf*", "*.tofu*", "tests/*.tf*", "tests/*.tofu*"} {
		found, _ := fs.Glob(os.DirFS(from), pattern) // the patterns are well formed
		names = append(names, found...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		info, err := os.Stat(source)
		if err == nil && !info.Mode().IsRegular() || strings.HasPrefix(name, ".") || strings.Contains(name, ".tfstate") {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o700), modulearchive.CopyFile(source, target, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
