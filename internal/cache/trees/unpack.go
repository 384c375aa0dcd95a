package trees

import (
	"archive/zip"
	"bufio"
	"bytes"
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
	"strings"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// unpack writes a verified zip's files into the new folder dir, as a client would
// but read-only. With no dir it only hashes them.
func (t *Trees) unpack(ctx context.Context, file *os.File, dir string, stream *Stream) (manifest, error) {
	archive := t.store.Files.File(file)
	info, err := archive.Stat()
	if err != nil {
		return manifest{}, err
	}
	entries, err := t.Limits.readDirectory(archive, info.Size())
	if err != nil {
		return manifest{}, err
	}
	if dir != "" {
		if err := t.store.Files.Mkdir(dir, 0o755); err != nil {
			return manifest{}, t.store.Staging.Explain(err)
		}
	}
	u := unpacker{files: t.store.Files, dir: dir, streamed: stream.finish(info), copier: staging.Copier{Dir: t.store.Staging}}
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
	input := bufio.NewReaderSize(nil, staging.ChunkSize)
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
	files    filesys.FS
	dir      string
	streamed map[int64]streamedFile // by the offset of its data
	copier   staging.Copier
}

func (u *unpacker) makeFolder(name string) error {
	if u.dir == "" || name == "." {
		return nil
	}
	// The top is not made again, so that a deleted staging folder is noticed.
	if _, err := u.files.Stat(u.dir); err != nil {
		return u.copier.Dir.Explain(err)
	}
	return u.copier.Dir.Explain(u.files.MkdirAll(filepath.Join(u.dir, filepath.FromSlash(name)), 0o755))
}

// writeFile writes a link entry as a plain file, as clients do.
func (u *unpacker) writeFile(ctx context.Context, entry *zipEntry) (treeFile, error) {
	var target string
	if u.dir != "" {
		target = filepath.Join(u.dir, filepath.FromSlash(string(entry.name)))
		if err := u.makeFolder(path.Dir(string(entry.name))); err != nil {
			return treeFile{}, err
		}
		if _, err := u.files.Lstat(target); err == nil {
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
		_ = u.files.Chtimes(target, time.Time{}, time.Unix(treeTime, 0))
		if err := u.files.Chmod(target, mode); filesys.Broken(err) {
			return treeFile{}, u.copier.Dir.Explain(err) // or else the program could not be run
		}
	}
	return treeFile{Name: entry.name, Size: written.Size, Mode: mode, Digest: written.Digest}, nil
}

func (u *unpacker) extract(ctx context.Context, entry *zipEntry, target string) (staging.Copied, error) {
	offset, err := entry.DataOffset()
	if err != nil {
		return staging.Copied{}, err
	}
	if ready, ok := u.streamed[offset]; ok && ready.is(entry.File) {
		delete(u.streamed, offset)
		if target == "" {
			return ready.Copied, nil
		}
		return ready.Copied, u.copier.Dir.Explain(u.files.Rename(ready.path, target))
	}
	content, err := entry.Open()
	if err != nil {
		return staging.Copied{}, err
	}
	defer content.Close()
	return u.copier.Copy(ctx, target, content)
}

// zipEntry is an entry whose name is known to be safe.
type zipEntry struct {
	*zip.File
	name     fileName
	isDir    bool
	replaced bool // by a later entry of the same name
}

// readDirectory refuses, before anything is written, an archive that passes a
// limit or reaches outside its folder. The zip reader holds each entry to the size
// that it declares.
func (l Limits) readDirectory(archive io.ReaderAt, size int64) ([]*zipEntry, error) {
	tooMany := fmt.Errorf("the archive is %w: the limit is %d entries", registry.ErrTooLarge, l.Entries)
	metered := &directoryMeter{ReaderAt: archive, headers: 2*l.Entries + 2000, bytes: 64 << 20, refusal: tooMany}
	reader, err := zip.NewReader(metered, size)
	metered.refusal = nil
	switch {
	case errors.Is(err, tooMany), err == nil && len(reader.File) > l.Entries:
		return nil, tooMany
	case filesys.Failed(err):
		return nil, err
	case err != nil && !errors.Is(err, zip.ErrInsecurePath):
		return nil, fmt.Errorf("the archive is not a valid zip file: %w", err)
	case len(reader.File) == 0:
		return nil, errors.New("the archive is empty")
	}
	reader.RegisterDecompressor(zip.Deflate, newInflater().open)

	entries := make([]*zipEntry, len(reader.File))
	files, room := map[fileName]*zipEntry{}, uint64(l.Bytes)
	for i, file := range reader.File {
		if file.UncompressedSize64 > room {
			return nil, fmt.Errorf("the archive is %w: the limit is %s unpacked", registry.ErrTooLarge, quantity.Size(l.Bytes))
		}
		room -= file.UncompressedSize64
		entry := &zipEntry{File: file, isDir: file.FileInfo().IsDir()}
		entry.name, err = safeName(file.Name, entry.isDir)
		if err != nil {
			return nil, remedy.Add(fmt.Errorf("the archive's entry %q %w", file.Name, err), "tell the provider's publisher")
		}
		entries[i] = entry
		if !entry.isDir {
			if earlier := files[entry.name]; earlier != nil {
				earlier.replaced = true
			}
			files[entry.name] = entry
		}
	}
	for _, entry := range entries {
		folder := string(entry.name)
		if !entry.isDir {
			folder = path.Dir(folder)
		}
		for ; folder != "."; folder = path.Dir(folder) {
			if files[fileName(folder)] != nil {
				return nil, remedy.Add(fmt.Errorf("the archive has %q as both a file and a folder", folder), "tell the provider's publisher")
			}
		}
	}
	return entries, nil
}

// longestName is more than any system allows in a path.
const longestName = 4096

// safeName gives the path in the tree at which a client would put an entry.
func safeName(raw string, isDir bool) (fileName, error) {
	if slices.Contains(strings.FieldsFunc(raw, func(r rune) bool { return r == '/' || r == '\\' }), "..") {
		return "", errors.New("leads outside its folder")
	}
	name := path.Clean("./" + filepath.ToSlash(raw))
	if name == "." && !isDir || len(name) > longestName || strings.ContainsAny(name, "\n\x00") || !filepath.IsLocal(filepath.FromSlash(name)) {
		return "", errors.New("is not a usable file name")
	}
	return fileName(name), nil
}

// directoryMeter stops the zip reader from loading a directory of any size into
// memory, by counting what it reads while refusal is set.
type directoryMeter struct {
	io.ReaderAt
	headers, bytes int
	refusal        error
}

func (m *directoryMeter) ReadAt(p []byte, offset int64) (int, error) {
	n, err := m.ReaderAt.ReadAt(p, offset)
	if m.refusal != nil {
		m.headers, m.bytes = m.headers-bytes.Count(p[:n], []byte("PK\x01\x02")), m.bytes-n
		if m.headers < 0 || m.bytes < 0 {
			return 0, m.refusal
		}
	}
	return n, err
}
