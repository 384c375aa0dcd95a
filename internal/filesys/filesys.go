// Package filesys makes the cache's calls to the file system, so that one hook can
// stand around all of them. The cache uses that to notice a disk in trouble and to
// make room on a full one, and tests use it to make any chosen call fail.
package filesys

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Op is a kind of call.
type Op string

// The kinds of calls.
const (
	Stat    Op = "stat"
	Open    Op = "open"
	Read    Op = "read"
	ReadDir Op = "readdir"
	Create  Op = "create"
	Mkdir   Op = "mkdir"
	Write   Op = "write"
	Sync    Op = "sync"
	Close   Op = "close"
	Rename  Op = "rename"
	Remove  Op = "remove"
	SetAttr Op = "setattr" // of a file's times or mode
	Lock    Op = "lock"
)

// Call is one call to the file system.
type Call struct {
	Op Op
	// Path is a rename's target, and the pattern of a name that is yet to be chosen.
	Path string
	// Data is what a Write writes. A hook may shorten it.
	Data []byte
	// Size is how large a Write's file will be, as far as that is known, and Lacking
	// is how much of that has yet to be written.
	Size, Lacking int64
}

// Hook stands around a call, which do makes. It may call do again after a failure.
type Hook func(call *Call, do func() error) error

// FS has methods like the functions of package os. Its zero value has no hook.
type FS struct{ Hook Hook }

// Inside returns a file system whose calls pass through outer first.
func (f FS) Inside(outer Hook) FS {
	if f.Hook == nil {
		return FS{outer}
	}
	return FS{func(call *Call, do func() error) error {
		return outer(call, func() error { return f.Hook(call, do) })
	}}
}

// Do makes a call for which FS has no method.
func (f FS) Do(op Op, path string, do func() error) error {
	return f.call(&Call{Op: op, Path: path}, do)
}

func (f FS) call(call *Call, do func() error) error {
	if f.Hook == nil {
		return do()
	}
	return f.Hook(call, do)
}

// get is Do for a call that has a result.
func get[T any](f FS, op Op, path string, do func(path string) (T, error)) (result T, _ error) {
	err := f.Do(op, path, func() (err error) {
		result, err = do(path)
		return err
	})
	return result, err
}

// Stat is [os.Stat].
func (f FS) Stat(path string) (fs.FileInfo, error) { return get(f, Stat, path, os.Stat) }

// Lstat is [os.Lstat].
func (f FS) Lstat(path string) (fs.FileInfo, error) { return get(f, Stat, path, os.Lstat) }

// ReadDir is [os.ReadDir].
func (f FS) ReadDir(path string) ([]fs.DirEntry, error) { return get(f, ReadDir, path, os.ReadDir) }

// ReadFile is [os.ReadFile].
func (f FS) ReadFile(path string) ([]byte, error) { return get(f, Open, path, os.ReadFile) }

// Open is [os.Open].
func (f FS) Open(path string) (*File, error) { return f.opened(get(f, Open, path, os.Open)) }

// Create makes a file that must not exist yet, which only this user can read.
func (f FS) Create(path string) (*File, error) {
	return f.opened(get(f, Create, path, func(path string) (*os.File, error) {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}))
}

// CreateTemp is [os.CreateTemp].
func (f FS) CreateTemp(dir, prefix string) (*File, error) {
	return f.opened(get(f, Create, filepath.Join(dir, prefix+"*"), func(string) (*os.File, error) { return os.CreateTemp(dir, prefix) }))
}

func (f FS) opened(file *os.File, err error) (*File, error) {
	if err != nil {
		return nil, err
	}
	return f.File(file), nil
}

// WriteFile is [os.WriteFile] for a file that only this user can read.
func (f FS) WriteFile(path string, data []byte) error {
	call := &Call{Op: Write, Path: path, Data: data, Size: int64(len(data)), Lacking: int64(len(data))}
	return f.call(call, func() error { return os.WriteFile(path, call.Data, 0o600) })
}

// MkdirAll is [os.MkdirAll].
func (f FS) MkdirAll(path string, perm fs.FileMode) error {
	return f.Do(Mkdir, path, func() error { return os.MkdirAll(path, perm) })
}

// Mkdir is [os.Mkdir].
func (f FS) Mkdir(path string, perm fs.FileMode) error {
	return f.Do(Mkdir, path, func() error { return os.Mkdir(path, perm) })
}

// MkdirTemp makes a folder with a new name, which only this user can enter.
func (f FS) MkdirTemp(dir string) (string, error) {
	return get(f, Mkdir, filepath.Join(dir, "*"), func(string) (string, error) { return os.MkdirTemp(dir, "") })
}

// Rename is [os.Rename].
func (f FS) Rename(from, to string) error {
	return f.Do(Rename, to, func() error { return os.Rename(from, to) })
}

// Remove is [os.Remove].
func (f FS) Remove(path string) error {
	return f.Do(Remove, path, func() error { return os.Remove(path) })
}

// Rmdir removes a folder only if it is empty.
func (f FS) Rmdir(path string) error {
	return f.Do(Remove, path, func() error { return syscall.Rmdir(path) })
}

// RemoveAll is [os.RemoveAll], and also removes folders that were made read-only.
func (f FS) RemoveAll(path string) error {
	return f.Do(Remove, path, func() error {
		if os.RemoveAll(path) == nil {
			return nil
		}
		_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
		return os.RemoveAll(path)
	})
}

// Chtimes is [os.Chtimes].
func (f FS) Chtimes(path string, accessed, modified time.Time) error {
	return f.Do(SetAttr, path, func() error { return os.Chtimes(path, accessed, modified) })
}

// Chmod is [os.Chmod].
func (f FS) Chmod(path string, mode fs.FileMode) error {
	return f.Do(SetAttr, path, func() error { return os.Chmod(path, mode) })
}
