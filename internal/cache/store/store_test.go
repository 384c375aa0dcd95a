package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/throttle"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/storage"
)

// folderBucket is a bucket on a disk, whose reads fail if err is set.
type folderBucket struct {
	*storage.Disk
	err error
}

func (b *folderBucket) Get(ctx context.Context, key string) (io.ReadCloser, storage.Info, error) {
	if b.err != nil {
		return nil, storage.Info{}, b.err
	}
	return b.Disk.Get(ctx, key)
}

func (*folderBucket) Swap(context.Context, string, []byte, string) (string, error) {
	return "", errors.ErrUnsupported
}

func (*folderBucket) String() string { return "folder://" }

func TestOnlyWhatNeitherTierHasIsAMiss(t *testing.T) {
	broken := errors.New("broken")
	for _, test := range []struct {
		disk, bucket       string // the record's text, if there is one
		diskErr, bucketErr error
		want               int
		wantErr            error
	}{
		{wantErr: fs.ErrNotExist},
		{disk: "1", bucket: "2", want: 1},
		{disk: "1", bucketErr: broken, want: 1},
		{disk: "damaged", bucket: "2", want: 2},
		{disk: "damaged", bucket: "damaged", wantErr: fs.ErrNotExist},
		{diskErr: broken, bucket: "2", want: 2},
		{diskErr: broken, wantErr: broken},
		{bucketErr: broken, wantErr: broken},
	} {
		dir := staging.NewDir(filesys.FS{}, t.TempDir(), "")
		tier := func(text string, err error) *folderBucket {
			disk := storage.NewDisk(t.TempDir(), dir.Path)
			if text != "" {
				testbed.Must(t, disk.Put(t.Context(), "key", strings.NewReader(text), int64(len(text))))
			}
			return &folderBucket{disk, err}
		}
		s := New(Options{Disk: tier(test.disk, test.diskErr), Bucket: tier(test.bucket, test.bucketErr), Staging: dir, Log: throttle.NewLog(zap.NewNop())})
		got, err := Load(t.Context(), s.Reader, "key", func(int) bool { return true })
		if got != test.want || !errors.Is(err, test.wantErr) {
			t.Errorf("%+v gave %d, %v", test, got, err)
		}
		if near, _ := Load(t.Context(), s.Near, "key", func(int) bool { return true }); test.diskErr == nil && near != test.want {
			t.Errorf("%+v left %d on the disk", test, near)
		}
		testbed.Must(t, dir.Close())
	}
}
