package doctor

import (
	"golang.org/x/sys/windows"

	"github.com/tfcache/tfcache/internal/quantity"
)

// freeSpace is what this user may still write to dir's volume.
func freeSpace(dir string) (quantity.Size, error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, err
	}
	var free uint64
	err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	return quantity.Size(free), err
}
