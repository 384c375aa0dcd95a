package cache

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/registry"
)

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
func (l limits) readDirectory(archive io.ReaderAt, size int64) ([]*zipEntry, error) {
	tooMany := fmt.Errorf("the archive is %w: the limit is %d entries", registry.ErrTooLarge, l.entries)
	metered := &directoryMeter{ReaderAt: archive, headers: 2*l.entries + 2000, bytes: 64 << 20, refusal: tooMany}
	reader, err := zip.NewReader(metered, size)
	metered.refusal = nil
	switch {
	case errors.Is(err, tooMany), err == nil && len(reader.File) > l.entries:
		return nil, tooMany
	case err != nil && !errors.Is(err, zip.ErrInsecurePath):
		return nil, fmt.Errorf("the archive is not a valid zip file: %w", err)
	case len(reader.File) == 0:
		return nil, errors.New("the archive is empty")
	}
	reader.RegisterDecompressor(zip.Deflate, newInflater().open)

	entries := make([]*zipEntry, len(reader.File))
	files, room := map[fileName]*zipEntry{}, uint64(l.unpacked)
	for i, file := range reader.File {
		if file.UncompressedSize64 > room {
			return nil, fmt.Errorf("the archive is %w: the limit is %s unpacked", registry.ErrTooLarge, quantity.Size(l.unpacked))
		}
		room -= file.UncompressedSize64
		entry := &zipEntry{File: file, isDir: file.FileInfo().IsDir()}
		if entry.name, err = safeName(file.Name, entry.isDir); err != nil {
			return nil, fmt.Errorf("the archive's entry %q %w; tell the provider's publisher", file.Name, err)
		}
		if entries[i] = entry; !entry.isDir {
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
				return nil, fmt.Errorf("the archive has %q as both a file and a folder; tell the provider's publisher", folder)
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
