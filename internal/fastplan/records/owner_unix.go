//go:build unix

package records

import (
	"io/fs"
	"os"
	"syscall"
)

func isOwn(file fs.FileInfo) bool { return int(file.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }
