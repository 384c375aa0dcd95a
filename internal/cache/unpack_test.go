package cache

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

	"github.com/tfcache/tfcache/internal/testbed"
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
		"no execute bit": zipOf(t, zipped{name: thingProgram, content: "x", mode: 0o644}),
		"no modes":       zipOf(t, zipped{name: thingProgram, content: "x"}),
		"set-user-id":    zipOf(t, zipped{name: thingProgram, content: "x", mode: 0o755 | fs.ModeSetuid}),
		"folders":        zipOf(t, zipped{name: "./"}, zipped{name: "empty/"}, zipped{name: "a/b/c", content: "1"}, zipped{name: "a.txt"}, zipped{name: "a-b"}),
		"a link":         zipOf(t, zipped{name: "link", content: "../../outside", mode: 0o777 | fs.ModeSymlink}),
		"a name twice":   zipOf(t, zipped{name: "x", content: "first, longer", mode: 0o644}, zipped{name: "./x", content: "last", mode: 0o755}),
		"odd names":      zipOf(t, zipped{name: "/rooted", content: "1"}, zipped{name: "a//é 100%", content: "2"}, zipped{name: "..."}),
		"stored first":   zipOf(t, zipped{name: "a", content: "plain", stored: true}, zipped{name: "b", content: noise(1, 700_000)}),
		"sizes ahead":    sizedZip(t, "plain"),
		// Here the headers that arrive first are of a zip that the directory does not describe.
		"a decoy ahead": append(zipOf(t, zipped{name: "x", content: "decoy"}), zipOf(t, zipped{name: "x", content: "truth"})...),
	}
}

// Clients unpack with go-getter, and hash with dirhash.
func TestInvisibleTreesAreWhatAClientWouldUnpack(t *testing.T) {
	r := newRig(t)
	archives, n := oddZips(t), 0
	if runtime.GOOS == "linux" {
		archives["not UTF-8"] = zipOf(t, zipped{name: "caf\xe9"}, zipped{name: `back\slash`})
	}
	for name, archive := range archives {
		n++
		pkg, theirs, file := r.publish(fmt.Sprint("2.0.", n), archive), t.TempDir(), filepath.Join(t.TempDir(), "a.zip")
		r.overwrite(file, archive)
		testbed.Must(t, new(gogetter.ZipDecompressor).Decompress(theirs, file, true, 0))
		want, err := dirhash.HashDir(theirs, "", dirhash.Hash1)
		testbed.Must(t, err)

		overlapped, afterwards := r.open(inFolder(t.TempDir())), r.open(inFolder(t.TempDir()))
		r.serves(afterwards, pkg)
		for _, v := range []*View{overlapped, afterwards} {
			tree := r.tree(v, pkg)
			if _, intact := v.cache.TreeOf(tree.Digest); string(tree.Hash) != want || !intact {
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
	r := newRig(t)
	const size = 3_000_000
	archive, half := zipOf(t, zipped{name: "LICENSE", content: "x"}, zipped{name: thingProgram, content: noise(1, size)}), newBarrier(t)
	r.publish("1.0.0", archive)
	v := script(r.open(), halting(archive, half))
	var unpacked atomic.Int64
	v.cache.writeAt = func(file *os.File, p []byte, offset int64) (int, error) {
		if !strings.Contains(file.Name(), "blob-") {
			unpacked.Add(int64(len(p)))
		}
		return file.WriteAt(p, offset)
	}
	var caller sync.WaitGroup
	caller.Go(func() { _, _ = treeOf(t.Context(), v, r.pkg) })
	testbed.Until(t, "a third to be unpacked from half of the archive", func() bool { return unpacked.Load() > size/3 })
	r.holdsNo("/trees/", thingProgram)
	half.lift()
	caller.Wait()
	if tree := r.tree(v, r.pkg); unpacked.Load() != size+1 || tree.Size != size+1 || tree.ArchiveSize != int64(len(archive)) {
		t.Errorf("wrote %d bytes for %+v", unpacked.Load(), tree)
	}
}

func manyEntries(t testing.TB, count int) []byte {
	entries := make([]zipped, count)
	for i := range entries {
		entries[i] = zipped{name: fmt.Sprint(i), stored: true}
	}
	return zipOf(t, entries...)
}

// withDirectoryField changes a four-byte field of the first entry in the directory.
func withDirectoryField(archive []byte, at int, value uint32) []byte {
	binary.LittleEndian.PutUint32(archive[bytes.Index(archive, []byte("PK\x01\x02"))+at:], value)
	return archive
}

func TestBadArchivesAreRefusedByNameAndLeaveNoTree(t *testing.T) {
	r := newRig(t)
	v, n := r.open(), 0
	v.cache.limits = limits{archive: 500_000, unpacked: 1_000_000, entries: 10}
	zeros := zipped{name: "zeros", content: string(make([]byte, 2_000_000))}
	const crcField, sizeField = 16, 24
	for _, test := range []struct {
		archive []byte
		words   string
	}{
		{zipOf(t, zipped{name: "../escaped"}), "leads outside"},
		{zipOf(t, zipped{name: "a/../../escaped/"}), "leads outside"},
		{zipOf(t, zipped{name: `..\escaped`}), "leads outside"},
		{zipOf(t, zipped{name: "two\nlines"}), "not a usable file name"},
		{zipOf(t, zipped{name: "a", content: "..", mode: fs.ModeSymlink | 0o777}, zipped{name: "a/escaped"}), "both a file and a folder"},
		{zipOf(t), "is empty"},
		{[]byte("not a zip"), "not a valid zip"},
		{withDirectoryField(zipOf(t, zipped{name: "x", content: "text"}), crcField, 1), "checksum error"},
		{withDirectoryField(zipOf(t, zeros), sizeField, 10), "not a valid zip"},
		{zipOf(t, zeros), "limit is 1.0 MB unpacked"},
		{manyEntries(t, 11), "limit is 10 entries"},
		{manyEntries(t, 3000), "limit is 10 entries"},
		{zipOf(t, zipped{name: "x", content: noise(1, 600_000)}), "limit is 500 kB"},
	} {
		n++
		_, err := treeOf(t.Context(), v, r.publish(fmt.Sprint("2.0.", n), test.archive))
		r.failsWith(err, thing, test.words)
		if strings.Contains(test.words, "limit") != errors.Is(err, registry.ErrTooLarge) {
			t.Errorf("got %v", err)
		}
		r.holdsNo("/trees/", "escaped")
	}
	r.tree(v, r.publish("3.0.0", manyEntries(t, 10)))
}

func FuzzUnpack(f *testing.F) {
	for _, archive := range oddZips(f) {
		f.Add(archive[:min(len(archive), 2000)])
	}
	f.Add(zipOf(f, zipped{name: "../escaped"}))
	c, err := Open(f.Context(), Options{Dir: f.TempDir()})
	testbed.Must(f, err)
	defer c.Close()
	c.limits = limits{archive: 1 << 20, unpacked: 1 << 20, entries: 20}
	// Whatever the early headers say, the result is that of the directory alone.
	f.Fuzz(func(t *testing.T, archive []byte) {
		work := t.TempDir()
		early := c.startEarly(t.Context(), work, work)
		defer early.stop()
		blob, err := c.receive(work, registry.Package{}, copyInto(bytes.NewReader(archive)))
		testbed.Must(t, err)
		defer blob.discard()
		file, err := os.Open(blob.path)
		testbed.Must(t, err)
		defer file.Close()
		got, err := c.unpack(t.Context(), file, filepath.Join(work, "tree"), early)
		want, plainErr := c.unpack(t.Context(), file, "", nil)
		if err != nil {
			return
		}
		onDisk, err := dirhash.HashDir(filepath.Join(work, "tree"), "", dirhash.Hash1)
		if err != nil || string(got.Hash) != onDisk || plainErr == nil && got.Hash != want.Hash {
			t.Errorf("hash %s; on disk %s, %v; from the directory %s", got.Hash, onDisk, err, want.Hash)
		}
	})
}
