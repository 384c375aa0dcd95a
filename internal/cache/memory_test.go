package cache_test

import (
	"archive/zip"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/registry"
)

// unpackGenerated fetches and unpacks a program of this size, which is made up as
// it is sent. It returns how many bytes that allocated.
func unpackGenerated(t testing.TB, size int64) uint64 {
	write := func(to io.Writer) error {
		writer := zip.NewWriter(to)
		entry, err := writer.CreateHeader(&zip.FileHeader{Name: cachebed.ThingProgram, Method: zip.Store})
		if err == nil {
			_, err = io.CopyN(entry, rand.NewChaCha8([32]byte{}), size)
		}
		return errors.Join(err, writer.Close())
	}
	read, sent := io.Pipe()
	go func() { sent.CloseWithError(write(sent)) }()
	digest, err := staging.DigestOf(read)
	testbed.Must(t, err)

	c, err := cache.Open(t.Context(), cache.Options{Dir: t.TempDir()})
	testbed.Must(t, err)
	defer c.Close()
	v := cachebed.Script(cachebed.From(c, cachebed.UnreachableOrigin()), func(_ context.Context, sink registry.Sink) error { return write(io.NewOffsetWriter(sink, 0)) })
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	tree, err := v.Tree(t.Context(), registry.Evidence{Package: cachebed.ThingAt(t, "1.0.0"), Digest: digest, Mirrored: true})
	runtime.ReadMemStats(&after)
	if err != nil || tree.Size != size {
		t.Fatalf("got %+v, %v", tree, err)
	}
	return after.TotalAlloc - before.TotalAlloc
}

func TestMemoryDoesNotGrowWithAnArchive(t *testing.T) {
	if small, large := unpackGenerated(t, 4<<20), unpackGenerated(t, 40<<20); large > 2*small {
		t.Errorf("allocated %d bytes, and %d for ten times the size", small, large)
	}
}
