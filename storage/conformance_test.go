package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/storage"
)

// store is what the package comment promises of both kinds.
type store interface {
	Get(context.Context, string) (io.ReadCloser, storage.Info, error)
	Stat(context.Context, string) (storage.Info, error)
	Put(context.Context, string, io.Reader, int64) error
	Delete(context.Context, string) error
	List(context.Context, string) iter.Seq2[storage.Info, error]
}

func newDisk(t *testing.T) (disk *storage.Disk, dir, staging string) {
	dir, staging = filepath.Join(t.TempDir(), "blobs"), t.TempDir()
	return storage.NewDisk(dir, func() (string, error) { return staging, nil }), dir, staging
}

func TestDiskConforms(t *testing.T) {
	conform(t, func(t *testing.T) store {
		disk, _, _ := newDisk(t)
		return disk
	})
}

func conform(t *testing.T, open func(*testing.T) store) {
	for name, test := range map[string]func(*testing.T, store){
		"a blob comes back as it was put":   roundTrip,
		"a missing blob is ErrNotExist":     missingBlob,
		"a failed put keeps the old blob":   failedPut,
		"readers see whole blobs":           wholeBlobs,
		"list keeps to its folder":          listing,
		"keys cannot leave the store":       badKeys,
		"an ended context is not a miss":    endedContext,
		"puts and deletes can run together": churn,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func put(t *testing.T, s store, key, content string) {
	t.Helper()
	testbed.Must(t, s.Put(t.Context(), key, strings.NewReader(content), int64(len(content))))
}

func get(ctx context.Context, s store, key string) (string, error) {
	blob, _, err := s.Get(ctx, key)
	if err != nil {
		return "", err
	}
	defer blob.Close()
	content, err := io.ReadAll(blob)
	return string(content), err
}

func keys(t *testing.T, s store, folder string) (found []string) {
	t.Helper()
	for info, err := range s.List(t.Context(), folder) {
		testbed.Must(t, err)
		found = append(found, info.Key)
	}
	slices.Sort(found)
	return found
}

func roundTrip(t *testing.T, s store) {
	for key, content := range map[string]string{
		"top": "text", "a/empty": "", "a/host%3a443/1.0.0%2bx/é + b": "odd", "a/large": strings.Repeat("0123456789", 2<<20),
	} {
		put(t, s, key, "before")
		put(t, s, key, content)
		got, err := get(t.Context(), s, key)
		info, statErr := s.Stat(t.Context(), key)
		if err != nil || statErr != nil || got != content || info.Key != key || info.Size != int64(len(content)) || info.Modified.IsZero() {
			t.Errorf("%s: read %d bytes, %v; described as %+v, %v", key, len(got), err, info, statErr)
		}
		if !slices.Contains(keys(t, s, ""), key) {
			t.Errorf("%s is not listed", key)
		}
	}
}

func missingBlob(t *testing.T, s store) {
	put(t, s, "folder/kept", "x")
	put(t, s, "folder/deleted", "x")
	testbed.Must(t, s.Delete(t.Context(), "folder/deleted"))
	for _, key := range []string{"never", "folder", "folder/deleted", "folder/kept/below"} {
		_, getErr := get(t.Context(), s, key)
		_, statErr := s.Stat(t.Context(), key)
		if deleteErr := s.Delete(t.Context(), key); !errors.Is(getErr, fs.ErrNotExist) || !errors.Is(statErr, fs.ErrNotExist) || deleteErr != nil {
			t.Errorf("%s: get %v, stat %v, delete %v", key, getErr, statErr, deleteErr)
		}
	}
	if got := keys(t, s, ""); !slices.Equal(got, []string{"folder/kept"}) {
		t.Errorf("left: %q", got)
	}
}

func failedPut(t *testing.T, s store) {
	put(t, s, "key", "old")
	for name, content := range map[string]io.Reader{
		"short":  iotest.OneByteReader(strings.NewReader("half")),
		"broken": io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("broken"))),
	} {
		err := s.Put(t.Context(), "key", content, 8)
		if got, _ := get(t.Context(), s, "key"); err == nil || got != "old" {
			t.Errorf("%s: error %v, content %q", name, err, got)
		}
	}
}

func wholeBlobs(t *testing.T, s store) {
	const size = 300_000
	put(t, s, "key", strings.Repeat("a", size))
	var all sync.WaitGroup
	for _, letter := range []byte("bcde") {
		all.Go(func() {
			for range 5 {
				err := s.Put(t.Context(), "key", bytes.NewReader(bytes.Repeat([]byte{letter}, size)), size)
				got, getErr := get(t.Context(), s, "key")
				if err != nil || getErr != nil || len(got) != size || strings.Count(got, got[:1]) != size {
					t.Errorf("put %v, get %v, %d bytes", err, getErr, len(got))
				}
			}
		})
	}
	all.Wait()
}

func listing(t *testing.T, s store) {
	for _, key := range []string{"aws/1", "aws/deep/2", "awscc/3", "aws.json"} {
		put(t, s, key, "x")
	}
	for folder, want := range map[string][]string{
		"aws": {"aws/1", "aws/deep/2"}, "aws/": {"aws/1", "aws/deep/2"}, "none": nil, "aws.json": nil,
		"": {"aws.json", "aws/1", "aws/deep/2", "awscc/3"},
	} {
		if got := keys(t, s, folder); !slices.Equal(got, want) {
			t.Errorf("List(%q) = %q; want %q", folder, got, want)
		}
	}
	for range s.List(t.Context(), "") {
		break // the runtime panics if the iterator goes on
	}
}

func badKeys(t *testing.T, s store) {
	for _, key := range []string{"", ".", "..", "../x", "a/../../x", "/x", "a//b", `a\b`, "c:x", "a\x00"} {
		_, getErr := get(t.Context(), s, key)
		_, statErr := s.Stat(t.Context(), key)
		for _, err := range []error{getErr, statErr, s.Put(t.Context(), key, strings.NewReader("x"), 1), s.Delete(t.Context(), key)} {
			if err == nil || !strings.Contains(err.Error(), "not a storage key") {
				t.Errorf("%q: %v", key, err)
			}
		}
	}
	if listError(t.Context(), s, "../") == nil {
		t.Error("listed a folder outside")
	}
}

func listError(ctx context.Context, s store, folder string) (last error) {
	for _, last = range s.List(ctx, folder) {
		continue
	}
	return last
}

func endedContext(t *testing.T, s store) {
	put(t, s, "a/key", "old")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, err := range []error{s.Put(ctx, "a/key", strings.NewReader("new"), 3), listError(ctx, s, "a")} {
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	}
}

func churn(t *testing.T, s store) {
	var all sync.WaitGroup
	for i := range 3 {
		all.Go(func() {
			key := fmt.Sprint("one/shared/folder/", i)
			for range 20 {
				if err := errors.Join(s.Put(t.Context(), key, strings.NewReader("x"), 1), s.Delete(t.Context(), key)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}

func TestDiskLeavesNoEmptyFolderOrStagingFile(t *testing.T) {
	disk, dir, staging := newDisk(t)
	put(t, disk, "a/b/c", "x")
	if disk.Put(t.Context(), "a/b/d", strings.NewReader(""), 1) == nil {
		t.Error("a short put passed")
	}
	testbed.Must(t, disk.Delete(t.Context(), "a/b/c"))
	for _, folder := range []string{dir, staging} {
		if left, err := os.ReadDir(folder); err != nil || len(left) > 0 {
			t.Errorf("%s holds %v, %v", folder, left, err)
		}
	}
}
