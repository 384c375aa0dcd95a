package treehash

import (
	"fmt"
	"io/fs"
	"syscall"
	"time"
)

func identify(file fs.FileInfo) (inode string, changed time.Time) {
	stat := file.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d", stat.Dev, stat.Ino), time.Unix(stat.Ctim.Unix())
}
