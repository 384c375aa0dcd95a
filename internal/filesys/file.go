package filesys

import (
	"io/fs"
	"os"
	"sync/atomic"
)

// File is an open file whose calls pass through a hook.
type File struct {
	// OS is for a caller that hands the file on, as to sendfile.
	OS *os.File

	fs                FS
	expected, written atomic.Int64
}

// File puts the hook around a file that is open already.
func (f FS) File(file *os.File) *File { return &File{OS: file, fs: f} }

// Name is the path that the file was opened by.
func (f *File) Name() string { return f.OS.Name() }

// Expect says how large the file will be, for [Call.Size].
func (f *File) Expect(size int64) { f.expected.Store(size) }

// Stat is [os.File.Stat].
func (f *File) Stat() (fs.FileInfo, error) {
	return get(f.fs, Stat, f.Name(), func(string) (fs.FileInfo, error) { return f.OS.Stat() })
}

func (f *File) Read(p []byte) (int, error) {
	return get(f.fs, Read, f.Name(), func(string) (int, error) { return f.OS.Read(p) })
}

// ReadAt is [os.File.ReadAt].
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	return get(f.fs, Read, f.Name(), func(string) (int, error) { return f.OS.ReadAt(p, offset) })
}

// WriteAt is the only way to write, because it is safe to repeat after a failure.
func (f *File) WriteAt(p []byte, offset int64) (n int, _ error) {
	size := max(f.expected.Load(), offset+int64(len(p)))
	call := &Call{Op: Write, Path: f.Name(), Data: p, Size: size, Lacking: max(int64(len(p)), f.expected.Load()-f.written.Load())}
	err := f.fs.call(call, func() (err error) {
		n, err = f.OS.WriteAt(call.Data, offset)
		return err
	})
	f.written.Add(int64(n))
	return n, err
}

// Sync is [os.File.Sync].
func (f *File) Sync() error { return f.fs.Do(Sync, f.Name(), f.OS.Sync) }

// Close is [os.File.Close].
func (f *File) Close() error { return f.fs.Do(Close, f.Name(), f.OS.Close) }
