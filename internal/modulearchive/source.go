package modulearchive

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-getter"

	"github.com/tfcache/tfcache/internal/userfile"
)

// Source is a module as its origin has it: an archive, or a git repository. What
// a client makes of those depends on its version, its user and its folder, so a
// unit's copy is made from the source, and not from the packed files.
type Source struct {
	// Dir is the folder that holds it.
	Dir string `json:"-"`
	// Format is an archive's, such as "zip".
	Format string `json:"format,omitempty"`
	// Repository is set for git. Its URL holds no secret.
	Repository *Repository `json:"repository,omitempty"`
	// Subdir is set if a web page named one folder of the source for the module.
	Subdir string `json:"subdir,omitempty"`
	// Mercurial is set if the archive is a bundle of a Mercurial repository.
	Mercurial bool `json:"mercurial,omitempty"`
	// Commit is the changeset to check out of that bundle, or the digest of an OCI manifest.
	Commit string `json:"commit,omitempty"`
	// FilesOnly is set if the origin has nothing but the packed files, as a folder in a bucket does.
	FilesOnly bool `json:"files_only,omitempty"`
}

// SourceQuery is the query parameter that asks a server for a module's source as
// well as its files.
const SourceQuery = "source"

// Repository is what a git address says.
type Repository struct {
	URL   string `json:"url"`
	Ref   string `json:"ref,omitempty"`
	Depth int    `json:"depth,omitempty"`
}

// Archive is the path of the origin's archive.
func (s Source) Archive() string { return filepath.Join(s.Dir, "archive") }

// Snapshot is the path of the repository's objects and refs.
func (s Source) Snapshot() string { return filepath.Join(s.Dir, "git") }

const descriptionName = "source.json"

func (s Source) description() string { return filepath.Join(s.Dir, descriptionName) }

// Decompressors are the kinds of archive that clients unpack into a folder.
func Decompressors() map[string]getter.Decompressor {
	all := getter.LimitedDecompressors(MaxEntries, MaxSize)
	kinds := map[string]getter.Decompressor{"tar.tbz2": all["tar.bz2"]}
	for _, format := range []string{"zip", "tar.gz", "tgz", "tar.bz2", "tar.xz", "txz"} {
		kinds[format] = all[format]
	}
	return kinds
}

// Extract unpacks the origin's archive into dir with the clients' own library.
func (s Source) Extract(dir string) error {
	decompressor := Decompressors()[s.Format]
	if decompressor == nil {
		return fmt.Errorf("%q is not a known kind of archive", s.Format)
	}
	return decompressor.Decompress(dir, s.Archive(), true, 0)
}

// An archive that has a source ends in an empty gzip member, whose "extra" field
// says where the source starts. The whole is therefore still a valid .tar.gz.
const (
	footerHead = "\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\xff\x0c\x00TF\x08\x00"
	footerTail = "\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	footerSize = int64(len(footerHead) + 8 + len(footerTail))
)

// PackWithSource writes a module's files to w, and then its source.
func PackWithSource(w io.Writer, files Files, source Source) error {
	counted := &countingWriter{Writer: w}
	if err := files.Pack(counted); err != nil {
		return err
	}
	description, err := json.Marshal(source)
	if err != nil {
		return err
	}
	if err := os.WriteFile(source.description(), description, 0o600); err != nil {
		return err
	}
	// With no modes to go by, the umask of the user who fetched it would be packed.
	if err := (Files{Dir: source.Dir, Modes: map[string]fs.FileMode{}}).Pack(w); err != nil {
		return err
	}
	_, err = w.Write(append(binary.LittleEndian.AppendUint64([]byte(footerHead), counted.written), footerTail...))
	return err
}

type countingWriter struct {
	io.Writer
	written uint64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.written += uint64(n)
	return n, err
}

// Split returns an archive's two parts. source is nil if it has only the files.
func Split(archive *io.SectionReader) (files, source *io.SectionReader) {
	footer, end := make([]byte, footerSize), archive.Size()-footerSize
	_, err := archive.ReadAt(footer, max(end, 0))
	start := binary.LittleEndian.Uint64(footer[len(footerHead):])
	if err != nil || !bytes.HasPrefix(footer, []byte(footerHead)) || start > uint64(end) {
		return io.NewSectionReader(archive, 0, archive.Size()), nil
	}
	return io.NewSectionReader(archive, 0, int64(start)), io.NewSectionReader(archive, int64(start), end-int64(start))
}

// CopyChecked writes the archive at path to w if it passes [Check]. It returns the
// description of its source, or nil if it has none.
func CopyChecked(w io.Writer, path string) (source *Source, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	archive := io.NewSectionReader(file, 0, size)
	err = Check(archive)
	if _, part := Split(archive); err == nil && part != nil {
		err = Walk(part, func(name string, _ *tar.Header, content io.Reader) error {
			if name != descriptionName {
				return nil
			}
			return json.NewDecoder(io.LimitReader(content, int64(userfile.Settings))).Decode(&source)
		})
	}
	if err == nil {
		_, err = io.Copy(w, archive)
	}
	return source, err
}

// UnpackSource writes the second part of an archive into dir, an empty folder.
func UnpackSource(part io.Reader, dir string) (Source, error) {
	source := Source{Dir: dir}
	err := Walk(part, func(name string, header *tar.Header, content io.Reader) error {
		if header.Typeflag == tar.TypeDir {
			return os.MkdirAll(filepath.Join(dir, name), 0o777)
		}
		return writeFile(filepath.Join(dir, name), content, 0o666)
	})
	if err != nil {
		return Source{}, err
	}
	description, err := userfile.Read(source.description(), userfile.Settings)
	if err != nil {
		return Source{}, err
	}
	err = json.Unmarshal(description, &source)
	return source, err
}

// CopyFile makes a new file with another's content, and mode less the umask.
func CopyFile(from, to string, mode fs.FileMode) error {
	content, err := os.Open(from)
	if err != nil {
		return err
	}
	defer content.Close()
	return writeFile(to, content, mode)
}

func writeFile(path string, content io.Reader, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
