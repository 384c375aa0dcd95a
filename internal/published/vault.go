package published

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path"
	"path/filepath"
	"runtime"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/storage"
)

// vault is where the only copy lies. Each write is durable once it has returned.
type vault interface {
	storage.Blobs
	// keep stores a staged file, which may be gone afterwards.
	keep(ctx context.Context, key string, file staging.File) error
	// create stores a record that is the first thing in its folder. If there is one
	// already, it changes nothing and returns no error: read it back to see whose it is.
	create(ctx context.Context, key string, content []byte) error
	// update replaces a blob with what change makes of it, such that no other update
	// is lost. change gets nil for a missing blob, and may be called several times.
	update(ctx context.Context, key string, change func(old []byte) ([]byte, error)) error
	// place is a key's path or URL.
	place(key string) string
}

func put(ctx context.Context, to storage.Blobs, key string, content []byte) error {
	return to.Put(ctx, key, bytes.NewReader(content), int64(len(content)))
}

func readBlob(ctx context.Context, from storage.Blobs, key string) ([]byte, storage.Info, error) {
	blob, info, err := from.Get(ctx, key)
	if err != nil {
		return nil, info, err
	}
	defer blob.Close()
	content, err := io.ReadAll(blob)
	return content, info, err
}

type bucketVault struct{ storage.Bucket }

func (b bucketVault) place(key string) string { return b.String() + "/" + key }

func (b bucketVault) keep(ctx context.Context, key string, staged staging.File) error {
	file, err := staged.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	return b.Put(ctx, key, file, staged.Size)
}

// Writers that meet on one key try this often, with a random pause that grows by this much.
const (
	swapTries = 40
	swapPause = 20 * time.Millisecond
)

// swap repeats a conditional write for as long as others get in its way. S3 can
// refuse both of two writes that overlap, so a conflict does not prove a winner.
func swap(ctx context.Context, try func() error) error {
	for n := time.Duration(1); ; n++ {
		if err := try(); !errors.Is(err, storage.ErrConflict) || n == swapTries {
			return err
		}
		select {
		case <-time.After(rand.N(n * swapPause)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (b bucketVault) create(ctx context.Context, key string, content []byte) error {
	return swap(ctx, func() error {
		_, err := b.Stat(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			_, err = b.Swap(ctx, key, content, "")
		}
		return err
	})
}

func (b bucketVault) update(ctx context.Context, key string, change func([]byte) ([]byte, error)) error {
	return swap(ctx, func() error {
		old, info, err := readBlob(ctx, b, key)
		if store.Failure(err) != nil {
			return err
		}
		// Even the same bytes are written, so that the write fails if the blob has changed meanwhile.
		next, err := change(old)
		if err == nil {
			_, err = b.Swap(ctx, key, next, info.Version)
		}
		return err
	})
}

type folderVault struct {
	store.Disk
	cache *store.Store
}

func (f folderVault) place(key string) string { return f.Path(key) }

func (f folderVault) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	return f.settle(key, f.Disk.Put(ctx, key, content, size))
}

func (f folderVault) Delete(_ context.Context, key string) error {
	// The folders stay, so that they can be synced.
	if err := f.cache.Files.Remove(f.Path(key)); err != nil {
		return f.cache.Staging.Explain(store.Failure(err))
	}
	return f.settle(key, nil)
}

func (f folderVault) keep(_ context.Context, key string, file staging.File) error {
	return f.settle(key, f.Move(key, file.Path))
}

// create renames a folder into place. Unlike the rename of a file, that fails on
// every system if the target is there, and unlike a link it works on every file system.
func (f folderVault) create(ctx context.Context, key string, content []byte) error {
	files, target := f.cache.Files, filepath.Dir(f.Path(key))
	dir, err := f.cache.Staging.Subfolder()
	if err != nil {
		return f.settle(key, err)
	}
	defer files.RemoveAll(dir) //nolint:errcheck // or else it goes with the staging folder
	staged := storage.NewDisk(dir, f.cache.Staging.Path).Through(files)
	err = put(ctx, staged, path.Base(key), content)
	if err == nil {
		err = cmp.Or(f.syncFolder(dir), files.MkdirAll(filepath.Dir(target), 0o700))
	}
	if err != nil {
		return f.settle(key, err)
	}
	_ = files.Rmdir(target) // an empty one is what a lost record leaves
	err = files.Rename(dir, target)
	if _, missing := f.Stat(ctx, key); missing == nil {
		err = nil
	}
	return f.settle(key, err)
}

// update rests on a lock. Where locks do not work, [Store.Reconcile] makes up for a lost one.
func (f folderVault) update(ctx context.Context, key string, change func([]byte) ([]byte, error)) error {
	unlock := f.cache.Locks.Lock(ctx, key)
	defer unlock()
	old, _, err := readBlob(ctx, f, key)
	if store.Failure(err) != nil {
		return err
	}
	next, err := change(old)
	if err != nil || bytes.Equal(old, next) {
		return err
	}
	return put(ctx, f, key, next)
}

// settle takes the result of a write. After one that worked it syncs each folder above
// the key, since a power cut can undo a rename or a new folder until then.
func (f folderVault) settle(key string, err error) error {
	for folder := key; err == nil && folder != "."; {
		folder = path.Dir(folder)
		err = f.syncFolder(f.Path(folder))
	}
	if err == nil && key == layout.PublishedReadme {
		// The cache folder itself may be new. Its parent need not be readable.
		_ = f.syncFolder(filepath.Dir(f.Path("")))
	}
	return f.cache.Staging.Explain(err)
}

func (f folderVault) syncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no such call, and NTFS journals renames
	}
	folder, err := f.cache.Files.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
