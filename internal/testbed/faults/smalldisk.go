package faults

import (
	"io/fs"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/tfcache/tfcache/internal/filesys"
)

// SmallDisk has room for only so many bytes in the files below Dir. Like tmpfs, it
// takes folders and empty files even when it is full.
type SmallDisk struct {
	Dir  string
	Room atomic.Int64
}

// NewSmallDisk returns a disk of this size.
func NewSmallDisk(dir string, room int64) *SmallDisk {
	disk := &SmallDisk{Dir: dir}
	disk.Room.Store(room)
	return disk
}

// Hook is a [filesys.Hook].
func (d *SmallDisk) Hook(call *filesys.Call, do func() error) error {
	if len(call.Data) > 0 && d.used()+int64(len(call.Data)) > d.Room.Load() {
		return &fs.PathError{Op: "write", Path: call.Path, Err: syscall.ENOSPC}
	}
	return do()
}

func (d *SmallDisk) used() (bytes int64) {
	_ = filepath.Walk(d.Dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
