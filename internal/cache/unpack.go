package cache

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/klauspost/compress/flate"
)

// limits bound what one package may take.
type limits struct {
	archive, unpacked int64 // bytes
	entries           int
}

// unpack writes a verified zip's files into the new folder dir, as a client would
// but read-only. With no dir it only hashes them. early may be nil.
func (c *Cache) unpack(ctx context.Context, archive *os.File, dir string, early *earlyUnpack) (manifest, error) {
	info, err := archive.Stat()
	if err != nil {
		return manifest{}, err
	}
	entries, err := c.limits.readDirectory(archive, info.Size())
	if err != nil {
		return manifest{}, err
	}
	if dir != "" {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return manifest{}, c.diskError(err)
		}
	}
	u := unpacker{cache: c, dir: dir, ready: early.finish(info)}
	files := map[fileName]treeFile{}
	for _, entry := range entries {
		switch {
		case entry.isDir:
			err = u.makeFolder(string(entry.name))
		case !entry.replaced:
			files[entry.name], err = u.writeFile(ctx, entry)
		}
		if err != nil {
			return manifest{}, fmt.Errorf("the archive's entry %q: %w", entry.Name, err)
		}
	}
	sorted := slices.SortedFunc(maps.Values(files), func(a, b treeFile) int { return cmp.Compare(a.Name, b.Name) })
	return manifest{Hash: hashFiles(sorted), ArchiveSize: info.Size(), Files: sorted}, nil
}

// inflater is the fast decompressor, reused from one entry to the next.
type inflater struct {
	input  *bufio.Reader
	output io.ReadCloser
}

func newInflater() *inflater {
	input := bufio.NewReaderSize(nil, chunkSize)
	return &inflater{input: input, output: flate.NewReader(input)}
}

// open starts on an entry's bytes.
func (z *inflater) open(from io.Reader) io.ReadCloser {
	z.input.Reset(from)
	return z.next()
}

// next starts on a stream at the input's present place, and reads no further than its end.
func (z *inflater) next() io.ReadCloser {
	_ = z.output.(flate.Resetter).Reset(z.input, nil)
	return z.output
}

// unpacker writes one archive's entries.
type unpacker struct {
	cache  *Cache
	dir    string
	ready  map[int64]earlyFile // by the offset of its data
	copier copier
}

func (u *unpacker) makeFolder(name string) error {
	if u.dir == "" || name == "." {
		return nil
	}
	// The top is not made again, so that a deleted workspace is noticed.
	if _, err := os.Stat(u.dir); err != nil {
		return err
	}
	return u.cache.diskError(os.MkdirAll(filepath.Join(u.dir, filepath.FromSlash(name)), 0o755))
}

// writeFile writes a link entry as a plain file, as clients do.
func (u *unpacker) writeFile(ctx context.Context, entry *zipEntry) (treeFile, error) {
	var target string
	if u.dir != "" {
		target = filepath.Join(u.dir, filepath.FromSlash(string(entry.name)))
		if err := u.makeFolder(path.Dir(string(entry.name))); err != nil {
			return treeFile{}, err
		}
		if _, err := os.Lstat(target); err == nil {
			return treeFile{}, errors.New("this file system takes it for another entry, whose name differs only in letter case")
		}
	}
	written, err := u.extract(ctx, entry, target)
	if err != nil {
		return treeFile{}, err
	}
	mode := entry.Mode()&fs.ModePerm&^0o222 | 0o400
	if target != "" {
		// Some file systems keep no modes or times. The tree is then checked by content.
		_ = os.Chtimes(target, time.Time{}, time.Unix(treeTime, 0))
		_ = os.Chmod(target, mode)
	}
	return treeFile{Name: entry.name, Size: written.size, Mode: mode, Digest: written.digest}, nil
}

func (u *unpacker) extract(ctx context.Context, entry *zipEntry, target string) (copied, error) {
	offset, err := entry.DataOffset()
	if err != nil {
		return copied{}, err
	}
	if ready, ok := u.ready[offset]; ok && ready.is(entry.File) {
		delete(u.ready, offset)
		if target == "" {
			return ready.copied, nil
		}
		return ready.copied, u.cache.diskError(os.Rename(ready.path, target))
	}
	content, err := entry.Open()
	if err != nil {
		return copied{}, err
	}
	defer content.Close()
	return u.copier.copy(ctx, u.cache, target, content)
}
