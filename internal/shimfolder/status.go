package shimfolder

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
)

// Status returns nil if a shell with this PATH would start the shims in dir, and else why not.
func Status(dir, path string) error {
	record, err := Read(dir)
	if err != nil {
		return err
	}
	again := fmt.Sprintf("run %q", usertext.ShellLine("tfcache", "shims", "install", dir))
	for _, name := range Names() {
		shim := filepath.Join(dir, name)
		_, missing := os.Lstat(shim)
		_, dangling := os.Stat(shim)
		switch {
		case missing != nil:
			return remedy.Add(fmt.Errorf("%s is gone", shim), again)
		case !record.lists(shim):
			return remedy.Add(fmt.Errorf("another program has replaced %s", shim), "install the shims in a folder of their own")
		case dangling != nil:
			return remedy.Add(fmt.Errorf("%s leads to %s, which is gone, so commands go around the cache and its rules", shim, record.Program), again)
		}
	}
	folders := filepath.SplitList(path)
	at := slices.IndexFunc(folders, func(folder string) bool { return sameFile(folder, dir) })
	if at < 0 {
		return remedy.Add(fmt.Errorf("%s is not on PATH", dir), again+", which prints the line to add")
	}
	for _, folder := range folders[:at] {
		for _, name := range Names() {
			if first, err := exec.LookPath(filepath.Join(folder, name)); err == nil && !IsShim(first) {
				return remedy.Add(fmt.Errorf("%s comes before the shims on PATH, and may go around the cache and its rules", first), "put "+dir+" first")
			}
		}
	}
	return nil
}
