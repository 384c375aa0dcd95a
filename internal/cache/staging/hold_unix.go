//go:build unix

package staging

import (
	"path/filepath"
	"syscall"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/registry"
)

// HoldUntilExit makes a hold that the caller has outlast Close, and pass to the
// program that this process becomes. Package os would close the file at that point.
func (l *Locks) HoldUntilExit(digest registry.Digest) {
	if fd, err := syscall.Open(filepath.Join(l.cacheDir, layout.Hold(digest)), syscall.O_RDONLY, 0); err == nil {
		_ = syscall.Flock(fd, syscall.LOCK_SH|syscall.LOCK_NB) // where locks do not work, it goes without
	}
}
