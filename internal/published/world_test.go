package published

import (
	"bytes"
	"context"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

var (
	db      = Name{Provider, "corp/db"}
	network = Name{Module, "corp/network/aws"}
)

// site is a folder, or a bucket in memory, on which a test opens any number of processes.
type site struct {
	*testing.T
	faults.Injector
	bucket *faults.Objects // nil for a folder
}

func newSite(t *testing.T, inBucket bool) *site {
	s := &site{T: t}
	s.Root = t.TempDir()
	if inBucket {
		s.bucket = &faults.Objects{}
	}
	return s
}

func inFolderAndBucket(t *testing.T, test func(t *testing.T, inBucket bool)) {
	for name, inBucket := range map[string]bool{"in a folder": false, "in a bucket": true} {
		t.Run(name, func(t *testing.T) { test(t, inBucket) })
	}
}

func (s *site) open() *Store {
	options := cache.Options{Dir: s.CacheDir(), Files: s.Files()}
	if s.bucket != nil {
		options.Bucket = s.Bucket(s.bucket)
	}
	c, err := cache.Open(s.Context(), options)
	testbed.Must(s, err)
	s.Cleanup(func() { _ = c.Close() })
	return New(c.Store)
}

func release(t *testing.T, provider standin.Provider) map[string][]byte {
	provider.Address, provider.Version = db.Address, "1.0.0"
	files, err := provider.Dist()
	testbed.Must(t, err)
	return files
}

func publishProvider(ctx context.Context, store *Store, files map[string][]byte) (created bool, err error) {
	upload := store.NewProviderUpload(db, "1.0.0")
	defer upload.Discard()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if name == standin.KeyFile {
			err = upload.AddKey(bytes.NewReader(files[name]))
		} else {
			err = upload.AddFile(name, bytes.NewReader(files[name]))
		}
		if err != nil {
			return false, err
		}
	}
	draft, err := upload.Finish()
	if err == nil {
		_, created, err = store.Publish(ctx, draft, "release")
	}
	return created, err
}

func publishModule(ctx context.Context, store *Store, version Version, files map[string]string) (*Record, error) {
	tarball, err := standin.Tarball(files)
	if err != nil {
		return nil, err
	}
	draft, err := store.ReceiveModule(network, version, bytes.NewReader(tarball))
	defer draft.Discard()
	if err != nil {
		return nil, err
	}
	record, _, err := store.Publish(ctx, draft, "release")
	return record, err
}

// mustServe reads each archive of version 1.0.0, as a client's request does.
func mustServe(t *testing.T, store *Store, name Name) {
	t.Helper()
	record, err := store.Get(t.Context(), name, "1.0.0")
	testbed.Must(t, err)
	for _, archive := range record.Archives {
		file, err := store.Open(t.Context(), record, archive)
		testbed.Must(t, err)
		size, err := io.Copy(io.Discard, file)
		testbed.Must(t, file.Close())
		if err != nil || size != archive.Size {
			t.Fatalf("%s gave %d of %d bytes: %v", record, size, archive.Size, err)
		}
	}
}
