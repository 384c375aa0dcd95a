package published

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// The limits of a module's upload, which docs/publishing.md states.
const (
	MaxModuleUpload   = 512 << 20
	maxModuleUnpacked = 2 << 30
	maxPathLength     = 512
)

// AlwaysLeftOut reports whether a file or folder of this name is never part of a
// module: git's and the clients' own folders, and state with its backups and locks.
func AlwaysLeftOut(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains([]string{".git", ".terraform", ".terragrunt-cache"}, name) ||
		strings.HasSuffix(name, ".tfstate") || strings.Contains(name, ".tfstate.") && !isConfiguration(name)
}

// ReceiveModule stages a module from a tar.gz that any tool made. It is packed again as
// it arrives, in the form that runners keep. Call the draft's Discard when done with it.
func (s *Store) ReceiveModule(name Name, version Version, archive io.Reader) (Draft, error) {
	var read *moduleReader
	file, err := s.cache.Staging.Receive("", registry.Package{}, func(sink registry.Sink) (err error) {
		zipped := gzip.NewWriter(io.NewOffsetWriter(sink, 0))
		read, err = readModule(archive, zipped)
		return cmp.Or(err, zipped.Close())
	})
	if err != nil {
		return Draft{}, err
	}
	record := &Record{Name: name, Version: version, Content: read.content(), Archives: []Archive{{Digest: file.Digest, Size: file.Size}}, Docs: read.docs.finish()}
	return Draft{record, map[registry.Digest]staging.File{file.Digest: file}}, nil
}

// moduleReader checks a module's entries, and copies those that belong to it.
type moduleReader struct {
	out     *tar.Writer
	budget  modulearchive.Budget
	size    int64
	folders map[string]bool
	files   map[string]registry.Digest
	docs    docsReader
}

// readModule writes the module to out as a tar with no owners or times, in which each folder precedes its files.
func readModule(archive io.Reader, out io.Writer) (*moduleReader, error) {
	m := &moduleReader{out: tar.NewWriter(out), folders: map[string]bool{".": true}, files: map[string]registry.Digest{}}
	err := m.read(archive)
	if _, onWrite := errors.AsType[staging.WriteError](err); err != nil && !onWrite && !filesys.Failed(err) {
		err = InvalidError{err}
	}
	return m, err
}

func (m *moduleReader) read(archive io.Reader) error {
	zipped, err := gzip.NewReader(archive)
	if err != nil {
		return fmt.Errorf("the module is not a tar.gz archive: %w", err)
	}
	// The limit also covers headers, and entries that are left out.
	unpacked := &io.LimitedReader{R: zipped, N: maxModuleUnpacked}
	entries := tar.NewReader(unpacked)
	header, err := entries.Next()
	for ; err == nil; header, err = entries.Next() {
		if err = m.entry(header, entries); err != nil {
			break
		}
	}
	if err == io.EOF { //nolint:errorlint // only Next's own marks the end
		_, err = io.Copy(io.Discard, unpacked) // the checksum is at the very end
	}
	switch {
	case unpacked.N == 0, m.size > maxModuleUnpacked, errors.Is(err, modulearchive.ErrTooLarge):
		return fmt.Errorf("the module is %w: the limits are %d files and %s unpacked", registry.ErrTooLarge, modulearchive.MaxEntries, quantity.Size(maxModuleUnpacked))
	case err != nil:
		return fmt.Errorf("in the module's archive: %w", err)
	case !slices.ContainsFunc(slices.Collect(maps.Keys(m.files)), isConfiguration):
		return remedy.Add(errors.New("the module has no .tf or .tofu file"), "check the folder, and what its ignore files name")
	}
	return m.out.Close()
}

func (m *moduleReader) entry(header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	parts := strings.Split(name, "/")
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader, slices.ContainsFunc(parts, AlwaysLeftOut): // git archive writes the former
		return nil
	case len(name) > maxPathLength:
		return fmt.Errorf("the path that begins %q is over %d bytes long", name[:60], maxPathLength)
	case path.IsAbs(name), parts[0] == "..", strings.Contains(name, `\`):
		return fmt.Errorf("%q is not a path inside the module, written with slashes", header.Name)
	case header.Typeflag == tar.TypeDir:
		return m.folder(name)
	case header.Typeflag != tar.TypeReg:
		return remedy.Add(fmt.Errorf("%q is a link or a special file, which clients do not unpack", name), "pack a copy in its place, as tar -h --hard-dereference does")
	}
	if _, twice := m.files[name]; twice || m.folders[name] {
		return fmt.Errorf("%q is there twice", name)
	}
	mode := int64(0o644)
	if header.Mode&0o100 != 0 {
		mode = 0o755
	}
	if err := cmp.Or(m.folder(path.Dir(name)), m.begin(&tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: mode, Size: header.Size})); err != nil {
		return err
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%o\n", mode)
	content = io.TeeReader(content, io.MultiWriter(m.out, hash))
	if err := m.docs.read(name, header.Size, content); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, content)
	m.files[name] = registry.Digest(hash.Sum(nil))
	return err
}

func (m *moduleReader) folder(name string) error {
	if m.folders[name] {
		return nil
	}
	if _, isFile := m.files[name]; isFile {
		return fmt.Errorf("%q is both a file and a folder", name)
	}
	m.folders[name] = true
	return cmp.Or(m.folder(path.Dir(name)), m.begin(&tar.Header{Name: name + "/", Typeflag: tar.TypeDir, Mode: 0o755}))
}

func (m *moduleReader) begin(header *tar.Header) error {
	if err := m.budget.Spend(header.Size); err != nil {
		return err
	}
	// A sparse file is larger than the stream that holds it.
	if m.size += header.Size; m.size > maxModuleUnpacked {
		return modulearchive.ErrTooLarge
	}
	// This is late enough for a zip file, since modules often zip their own files.
	header.ModTime, header.Format = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), tar.FormatPAX
	return m.out.WriteHeader(header)
}

// content depends on the files' names, contents and execute bits, and not on their
// order or compression. So it stays the same across tools and releases.
func (m *moduleReader) content() registry.Digest {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(m.files)) {
		fmt.Fprintf(hash, "%s %s\x00", m.files[name], name)
	}
	return registry.Digest(hash.Sum(nil))
}
