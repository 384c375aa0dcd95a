//go:build !windows

package doctor

import (
	"golang.org/x/sys/unix"

	"github.com/tfcache/tfcache/internal/quantity"
)

// freeSpace is what an ordinary user may still write to dir's file system.
func freeSpace(dir string) (quantity.Size, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return quantity.Size(stat.Bavail) * quantity.Size(stat.Bsize), err
}
