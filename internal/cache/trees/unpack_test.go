package trees_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	gogetter "github.com/hashicorp/go-getter"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/trees"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/registry"
)

// sizedZip has its sizes before the data, as archives made from files do.
func sizedZip(t testing.TB, content string) []byte {
	var archive bytes.Buffer
	writer, size := zip.NewWriter(&archive), uint64(len(content))
	to, err := writer.CreateRaw(&zip.FileHeader{Name: "sized", CRC32: crc32.ChecksumIEEE([]byte(content)), CompressedSize64: size, UncompressedSize64: size})
	testbed.Must(t, err)
	_, err = to.Write([]byte(content))
	testbed.Must(t, errors.Join(err, writer.Close()))
	return archive.Bytes()
}

func oddZips(t testing.TB) map[string][]byte {
	return map[string][]byte{
		"no execute bit": cachebed.ZipOf(t, cachebed.Zipped{Name: cachebed.ThingProgram, Content: "x", Mode: 0o644}),
		"no modes":       cachebed.ZipOf(t, cachebed.Zipped{Name: cachebed.ThingProgram, Content: "x"}),
		"set-user-id":    cachebed.ZipOf(t, cachebed.Zipped{Name: cachebed.ThingProgram, Content: "x", Mode: 0o755 | fs.ModeSetuid}),
		"folders":        cachebed.ZipOf(t, cachebed.Zipped{Name: "./"}, cachebed.Zipped{Name: "empty/"}, cachebed.Zipped{Name: "a/b/c", Content: "1"}, cachebed.Zipped{Name: "a.txt"}, cachebed.Zipped{Name: "a-b"}),
		"a link":         cachebed.ZipOf(t, cachebed.Zipped{Name: "link", Content: "../../outside", Mode: 0o777 | fs.ModeSymlink}),
		"a name twice":   cachebed.ZipOf(t, cachebed.Zipped{Name: "x", Content: "first, longer", Mode: 0o644}, cachebed.Zipped{Name: "./x", Content: "last", Mode: 0o755}),
		"odd names":      cachebed.ZipOf(t, cachebed.Zipped{Name: "/rooted", Content: "1"}, cachebed.Zipped{Name: "a//é 100%", Content: "2"}, cachebed.Zipped{Name: "..."}),
		"stored first":   cachebed.ZipOf(t, cachebed.Zipped{Name: "a", Content: "plain", Stored: true}, cachebed.Zipped{Name: "b", Content: cachebed.Noise(1, 700_000)}),
		"sizes ahead":    sizedZip(t, "plain"),
		// Here the headers that arrive first are of a zip that the directory does not describe.
		"a decoy ahead": append(cachebed.ZipOf(t, cachebed.Zipped{Name: "x", Content: "decoy"}), cachebed.ZipOf(t, cachebed.Zipped{Name: "x", Content: "truth"})...),
	}
}

// Clients unpack with go-getter, and hash with dirhash.
func TestInvisibleTreesAreWhatAClientWouldUnpack(t *testing.T) {
	r := cachebed.New(t)
	archives, n := oddZips(t), 0
	if runtime.GOOS == "linux" {
		archives["not UTF-8"] = cachebed.ZipOf(t, cachebed.Zipped{Name: "caf\xe9"}, cachebed.Zipped{Name: `back\slash`})
	}
	for name, archive := range archives {
		n++
		pkg, theirs, file := r.Publish(fmt.Sprint("2.0.", n), archive), t.TempDir(), filepath.Join(t.TempDir(), "a.zip")
		r.Overwrite(file, archive)
		testbed.Must(t, new(gogetter.ZipDecompressor).Decompress(theirs, file, true, 0))
		want, err := dirhash.HashDir(theirs, "", dirhash.Hash1)
		testbed.Must(t, err)

		overlapped, afterwards := r.Open(cachebed.InFolder(t.TempDir())), r.Open(cachebed.InFolder(t.TempDir()))
		r.Serves(afterwards, pkg)
		for _, v := range []*cachebed.View{overlapped, afterwards} {
			tree := r.Tree(v, pkg)
			if _, intact := v.Cache.TreeOf(tree.Digest); string(tree.Hash) != want || !intact {
				t.Errorf("%s: hash %s, intact %t; want %s", name, tree.Hash, intact, want)
			}
			testbed.Must(t, fs.WalkDir(os.DirFS(theirs), ".", func(path string, entry fs.DirEntry, _ error) error {
				their, theirErr := entry.Info()
				our, err := os.Lstat(filepath.Join(tree.Dir, path))
				if err == nil && theirErr == nil && (entry.IsDir() && our.Mode()&0o200 == 0 || !entry.IsDir() && our.Mode() != their.Mode()&^0o222) {
					t.Errorf("%s: %s has mode %s, and a client's has %s", name, path, our.Mode(), their.Mode())
				}
				return errors.Join(err, theirErr)
			}))
		}
	}
}

func TestUnpackingOverlapsTheDownloadAndIsNotRepeated(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows unpacks after the download")
	}
	r := cachebed.New(t)
	const size = 3_000_000
	archive, half := cachebed.ZipOf(t, cachebed.Zipped{Name: "LICENSE", Content: "x"}, cachebed.Zipped{Name: cachebed.ThingProgram, Content: cachebed.Noise(1, size)}), cachebed.NewBarrier(t)
	r.Publish("1.0.0", archive)
	var unpacked atomic.Int64
	v := cachebed.Script(r.Open(cachebed.Hooked(func(call *filesys.Call, do func() error) error {
		if !strings.Contains(call.Path, "blob-") && !strings.Contains(call.Path, "put-") {
			unpacked.Add(int64(len(call.Data)))
		}
		return do()
	})), cachebed.Halting(archive, half))
	var caller sync.WaitGroup
	caller.Go(func() { _, _ = cachebed.TreeOf(t.Context(), v, r.Pkg) })
	testbed.Until(t, "a third to be unpacked from half of the archive", func() bool { return unpacked.Load() > size/3 })
	r.HoldsNo("/trees/", cachebed.ThingProgram)
	half.Lift()
	caller.Wait()
	if tree := r.Tree(v, r.Pkg); unpacked.Load() != size+1 || tree.Size != size+1 || tree.ArchiveSize != int64(len(archive)) {
		t.Errorf("wrote %d bytes for %+v", unpacked.Load(), tree)
	}
}

func manyEntries(t testing.TB, count int) []byte {
	entries := make([]cachebed.Zipped, count)
	for i := range entries {
		entries[i] = cachebed.Zipped{Name: fmt.Sprint(i), Stored: true}
	}
	return cachebed.ZipOf(t, entries...)
}

// withDirectoryField changes a four-byte field of the first entry in the directory.
func withDirectoryField(archive []byte, at int, value uint32) []byte {
	binary.LittleEndian.PutUint32(archive[bytes.Index(archive, []byte("PK\x01\x02"))+at:], value)
	return archive
}

func TestBadArchivesAreRefusedByNameAndLeaveNoTree(t *testing.T) {
	r := cachebed.New(t)
	v, n := r.Open(), 0
	v.Cache.Store.Staging.MaxDownload, v.Cache.Trees.Limits = 500_000, trees.Limits{Bytes: 1_000_000, Entries: 10}
	zeros := cachebed.Zipped{Name: "zeros", Content: string(make([]byte, 2_000_000))}
	const crcField, sizeField = 16, 24
	for _, test := range []struct {
		archive []byte
		words   string
	}{
		{cachebed.ZipOf(t, cachebed.Zipped{Name: "../escaped"}), "leads outside"},
		{cachebed.ZipOf(t, cachebed.Zipped{Name: "a/../../escaped/"}), "leads outside"},
		{cachebed.ZipOf(t, cachebed.Zipped{Name: `..\escaped`}), "leads outside"},
		{cachebed.ZipOf(t, cachebed.Zipped{Name: "two\nlines"}), "not a usable file name"},
		{cachebed.ZipOf(t, cachebed.Zipped{Name: "a", Content: "..", Mode: fs.ModeSymlink | 0o777}, cachebed.Zipped{Name: "a/escaped"}), "both a file and a folder"},
		{cachebed.ZipOf(t), "is empty"},
		{[]byte("not a zip"), "not a valid zip"},
		{withDirectoryField(cachebed.ZipOf(t, cachebed.Zipped{Name: "x", Content: "text"}), crcField, 1), "checksum error"},
		{withDirectoryField(cachebed.ZipOf(t, zeros), sizeField, 10), "not a valid zip"},
		{cachebed.ZipOf(t, zeros), "limit is 1.0 MB unpacked"},
		{manyEntries(t, 11), "limit is 10 entries"},
		{manyEntries(t, 3000), "limit is 10 entries"},
		{cachebed.ZipOf(t, cachebed.Zipped{Name: "x", Content: cachebed.Noise(1, 600_000)}), "limit is 500 kB"},
	} {
		n++
		_, err := cachebed.TreeOf(t.Context(), v, r.Publish(fmt.Sprint("2.0.", n), test.archive))
		r.FailsWith(err, cachebed.Thing, test.words)
		if strings.Contains(test.words, "limit") != errors.Is(err, registry.ErrTooLarge) {
			t.Errorf("got %v", err)
		}
		r.HoldsNo("/trees/", "escaped")
	}
	r.Tree(v, r.Publish("3.0.0", manyEntries(t, 10)))
}

func FuzzUnpack(f *testing.F) {
	for _, archive := range oddZips(f) {
		f.Add(archive[:min(len(archive), 2000)])
	}
	f.Add(cachebed.ZipOf(f, cachebed.Zipped{Name: "../escaped"}))
	c, err := cache.Open(f.Context(), cache.Options{Dir: f.TempDir()})
	testbed.Must(f, err)
	defer c.Close()
	c.Trees.Limits = trees.Limits{Bytes: 1 << 20, Entries: 20}
	// Whatever the headers that arrive first say, the result is that of the directory alone.
	f.Fuzz(func(t *testing.T, archive []byte) {
		var staged staging.File
		got, err := c.Trees.Build(t.Context(), "download", func() (*os.File, registry.Digest, error) {
			var err error
			staged, err = c.Store.Staging.Receive("download", registry.Package{}, staging.Stream(bytes.NewReader(archive), 0))
			testbed.Must(t, err)
			file, err := os.Open(staged.Path)
			return file, staged.Digest, err
		})
		defer staged.Discard()
		if err != nil {
			return
		}
		defer func() { testbed.Must(t, c.Trees.Remove(t.Context(), got.Digest)) }()
		file, err := os.Open(staged.Path)
		testbed.Must(t, err)
		defer file.Close()
		hasher := c.Trees.StartStream(t.Context(), "no download", "")
		defer hasher.Stop()
		want, plainErr := hasher.Hash(t.Context(), file, staged.Digest)
		onDisk, err := dirhash.HashDir(got.Dir, "", dirhash.Hash1)
		if err != nil || string(got.Hash) != onDisk || plainErr == nil && got.Hash != want.Hash {
			t.Errorf("hash %s; on disk %s, %v; from the directory %s", got.Hash, onDisk, err, want.Hash)
		}
	})
}
