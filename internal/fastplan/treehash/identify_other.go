//go:build !linux

package treehash

import (
	"io/fs"
	"time"
)

// identify takes every file to have just changed, so that no hash is remembered.
func identify(fs.FileInfo) (inode string, changed time.Time) { return "", time.Now() }
