package standin

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
)

// Program is a provider's executable, compressed once so that any number of
// archives can hold it.
type Program struct {
	Deflated []byte
	Size     int64
	CRC32    uint32
	SHA256   []byte

	archives sync.Map // by notice, the zips that hold it, which all stand-ins share
}

// NewProgram compresses an executable.
func NewProgram(executable io.Reader) (*Program, error) {
	var deflated bytes.Buffer
	compressor, err := flate.NewWriter(&deflated, flate.DefaultCompression)
	if err != nil {
		return nil, err
	}
	crc, sum := crc32.NewIEEE(), sha256.New()
	size, err := io.Copy(io.MultiWriter(compressor, crc, sum), executable)
	err = errors.Join(err, compressor.Close())
	return &Program{Deflated: deflated.Bytes(), Size: size, CRC32: crc.Sum32(), SHA256: sum.Sum(nil)}, err
}

type entry struct {
	name    string
	mode    fs.FileMode
	content *Program
}

// zipOf packs entries, which are in order of name, and gives their "h1:" hash.
func zipOf(entries ...entry) (archive []byte, treeHash string, err error) {
	var packed bytes.Buffer
	writer, listing := zip.NewWriter(&packed), sha256.New()
	for _, e := range entries {
		header := &zip.FileHeader{
			Name: e.name, Method: zip.Deflate, CRC32: e.content.CRC32,
			CompressedSize64: uint64(len(e.content.Deflated)), UncompressedSize64: uint64(e.content.Size),
		}
		header.SetMode(e.mode)
		w, err := writer.CreateRaw(header)
		if err != nil {
			return nil, "", err
		}
		if _, err := w.Write(e.content.Deflated); err != nil {
			return nil, "", err
		}
		_, _ = fmt.Fprintf(listing, "%x  %s\n", e.content.SHA256, e.name)
	}
	err = writer.Close()
	return packed.Bytes(), "h1:" + base64.StdEncoding.EncodeToString(listing.Sum(nil)), err
}

// Tarball packs files, given by path, as a .tar.gz.
func Tarball(files map[string]string) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	writer := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(writer, files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(writer.Close(), compressor.Close())
	return packed.Bytes(), err
}

// text is a small file for an archive, stored as one uncompressed deflate
// block: setting up a compressor would cost more than a test's whole catalogue.
func text(content string) *Program {
	size := uint16(len(content))
	sum := sha256.Sum256([]byte(content))
	return &Program{
		Deflated: append([]byte{1, byte(size), byte(size >> 8), ^byte(size), ^byte(size >> 8)}, content...),
		Size:     int64(size), CRC32: crc32.ChecksumIEEE([]byte(content)), SHA256: sum[:],
	}
}
