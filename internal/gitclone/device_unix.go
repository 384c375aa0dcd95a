//go:build unix

package gitclone

import (
	"fmt"
	"syscall"
)

// deviceOf names the file system that holds dir.
func deviceOf(dir string) string {
	var stat syscall.Stat_t
	if syscall.Stat(dir, &stat) != nil {
		return dir
	}
	return fmt.Sprint(stat.Dev)
}
