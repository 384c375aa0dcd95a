package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"syscall"
)

// diskError adds the cause and the remedy to a failure to write to the cache folder.
func (c *Cache) diskError(err error) error {
	switch {
	case err == nil, errors.Is(err, errClosed):
		return err
	case diskFull(err):
		return fmt.Errorf(`the disk that holds the cache folder %s is full; free some room, run "tfcache prune", or choose another --cache-dir: %w`, c.dir, err)
	case unwritable(err):
		return fmt.Errorf("the cache folder %s is not writable; fix its permissions, or choose another --cache-dir: %w", c.dir, err)
	default:
		return fmt.Errorf("cannot write to the cache folder %s; check it, or choose another --cache-dir: %w", c.dir, err)
	}
}

func diskFull(err error) bool {
	const handleDiskFull, diskFull = syscall.Errno(39), syscall.Errno(112) // Windows' own codes
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) ||
		runtime.GOOS == "windows" && (errors.Is(err, handleDiskFull) || errors.Is(err, diskFull))
}

func unwritable(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}
