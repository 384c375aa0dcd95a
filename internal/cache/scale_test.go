package cache

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/registry"
)

// unpackGenerated fetches and unpacks a program of this size, which is made up as
// it is sent. It returns how many bytes that allocated.
func unpackGenerated(t testing.TB, size int64) uint64 {
	write := func(to io.Writer) error {
		writer := zip.NewWriter(to)
		entry, err := writer.CreateHeader(&zip.FileHeader{Name: thingProgram, Method: zip.Store})
		if err == nil {
			_, err = io.CopyN(entry, rand.NewChaCha8([32]byte{}), size)
		}
		return errors.Join(err, writer.Close())
	}
	read, sent := io.Pipe()
	go func() { sent.CloseWithError(write(sent)) }()
	digest, err := digestOf(read)
	testbed.Must(t, err)

	c, err := Open(t.Context(), Options{Dir: t.TempDir()})
	testbed.Must(t, err)
	defer c.Close()
	v := script(c.From(unreachableOrigin()), func(_ context.Context, sink registry.Sink) error { return write(io.NewOffsetWriter(sink, 0)) })
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	tree, err := v.Tree(t.Context(), registry.Evidence{Package: thingAt(t, "1.0.0"), Digest: digest, Mirrored: true})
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

func BenchmarkArchive(b *testing.B) {
	for _, megabytes := range []int64{200, 2000} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(unpackGenerated(b, megabytes*1e6)), "allocated-B/op")
			}
		})
	}
}

// BenchmarkInventory has two platforms of each version of one provider.
func BenchmarkInventory(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		dir, pkg := b.TempDir(), thingAt(b, "1.0.0")
		for i := range count {
			pkg.Version, pkg.Platform.OS = versions.Version{Major: 1, Minor: uint64(i / 2)}, []string{"linux", "darwin"}[i%2]
			for _, key := range (slot{"origin", pkg, registry.Digest{byte(i), byte(i >> 8)}}).keys() {
				path := filepath.Join(dir, key)
				testbed.Must(b, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)))
			}
		}
		for name, list := range map[string]func(*Cache) (int, error){
			"packages": func(c *Cache) (int, error) {
				entries, err := c.Packages(b.Context())
				return len(entries), err
			},
			"versions": func(c *Cache) (int, error) {
				list, err := c.From(unreachableOrigin()).Versions(b.Context(), pkg.Provider, Freshness{})
				return 2 * len(list.Versions()), err
			},
		} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					c, err := Open(b.Context(), Options{Dir: dir, Offline: true})
					testbed.Must(b, err)
					if got, err := list(c); got != count || errors.Join(err, c.Close()) != nil {
						b.Fatalf("listed %d, %v", got, err)
					}
				}
			})
		}
	}
}
