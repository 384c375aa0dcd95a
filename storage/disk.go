package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"time"

	"github.com/tfcache/tfcache/internal/filesys"
)

// Disk keeps each blob as a file, at its key below one folder. Processes may
// share the folder.
type Disk struct {
	dir     string
	staging func() (string, error)
	files   filesys.FS
}

// NewDisk keeps blobs below dir, which is made when first written to. staging
// names a folder on the same file system for unfinished files; the caller
// clears out what a killed process leaves there.
func NewDisk(dir string, staging func() (string, error)) *Disk {
	return &Disk{dir: dir, staging: staging}
}

// Through returns the same folder, reached by way of files. It is for tfcache's own cache.
func (d *Disk) Through(files filesys.FS) *Disk { return &Disk{d.dir, d.staging, files} }

// Path is the file that holds a valid key.
func (d *Disk) Path(key string) string { return filepath.Join(d.dir, filepath.FromSlash(key)) }

// Get opens a blob.
func (d *Disk) Get(_ context.Context, key string) (io.ReadCloser, Info, error) {
	if err := checkKey(key); err != nil {
		return nil, Info{}, err
	}
	file, err := d.files.Open(d.Path(key))
	if err != nil {
		return nil, Info{}, missing(err)
	}
	stat, err := file.Stat()
	info, err := d.describe(key, stat, err)
	if err != nil {
		_ = file.Close()
		return nil, Info{}, err
	}
	return file, info, nil
}

// Stat describes a blob.
func (d *Disk) Stat(_ context.Context, key string) (Info, error) {
	if err := checkKey(key); err != nil {
		return Info{}, err
	}
	stat, err := d.files.Stat(d.Path(key))
	return d.describe(key, stat, err)
}

func (d *Disk) describe(key string, stat fs.FileInfo, err error) (Info, error) {
	if err != nil {
		return Info{}, missing(err)
	}
	if !stat.Mode().IsRegular() {
		return Info{}, &fs.PathError{Op: "open", Path: d.Path(key), Err: fs.ErrNotExist}
	}
	return Info{Key: key, Size: stat.Size(), Modified: stat.ModTime()}, nil
}

// missing counts a path that cannot exist as one that does not.
func missing(err error) error {
	if filesys.Absent(err) && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	return err
}

// Put stores size bytes from content, in place of any blob with that key.
func (d *Disk) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	if err := errors.Join(checkKey(key), ctx.Err()); err != nil {
		return err
	}
	dir, err := d.staging()
	if err != nil {
		return err
	}
	file, err := d.files.CreateTemp(dir, "put-")
	if err != nil {
		return err
	}
	_, err = io.CopyN(io.NewOffsetWriter(file, 0), content, size)
	if err != nil {
		err = fmt.Errorf("storing %s: %w", d.Path(key), err)
	} else {
		err = file.Sync()
	}
	err = cmp.Or(err, file.Close())
	if err == nil {
		err = d.Move(key, file.Name())
	}
	if err != nil {
		_ = d.files.Remove(file.Name())
	}
	return err
}

// Move makes a finished, synced file on the same file system the blob of key.
func (d *Disk) Move(key, staged string) (err error) {
	if err := checkKey(key); err != nil {
		return err
	}
	target := d.Path(key)
	// Delete removes empty folders, and may take this one between the two steps.
	// While it is at that, the folder can be seen but takes no file, so trying
	// again at once does not help.
	for pause := 100 * time.Microsecond; ; pause *= 2 {
		err = d.files.MkdirAll(filepath.Dir(target), 0o700)
		if err == nil {
			err = d.files.Rename(staged, target)
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) || pause > time.Second {
			return err
		}
		if _, gone := d.files.Lstat(staged); gone != nil {
			return err
		}
		time.Sleep(pause)
	}
}

// Delete removes a blob, and the folders that this leaves empty.
func (d *Disk) Delete(ctx context.Context, key string) error {
	_, err := d.Stat(ctx, key)
	if err == nil {
		err = d.files.Remove(d.Path(key))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for folder := path.Dir(key); folder != "." && d.files.Rmdir(d.Path(folder)) == nil; {
		folder = path.Dir(folder)
	}
	return nil
}

// List yields the blobs below a folder. The empty folder is the top.
func (d *Disk) List(ctx context.Context, folder string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		folder, err := checkFolder(folder)
		if err != nil {
			yield(Info{}, err)
			return
		}
		d.walk(ctx, folder, yield)
	}
}

// walk skips what is deleted under it, and reports whether to go on.
func (d *Disk) walk(ctx context.Context, folder string, yield func(Info, error) bool) bool {
	entries, err := d.files.ReadDir(d.Path(folder))
	if filesys.Absent(err) {
		return true
	}
	if err := errors.Join(err, ctx.Err()); err != nil {
		yield(Info{}, err)
		return false
	}
	for _, entry := range entries {
		key := path.Join(folder, entry.Name())
		if entry.IsDir() {
			if !d.walk(ctx, key, yield) {
				return false
			}
			continue
		}
		switch info, err := d.Stat(ctx, key); {
		case checkKey(key) != nil, errors.Is(err, fs.ErrNotExist):
		case !yield(info, err), err != nil:
			return false
		}
	}
	return true
}
