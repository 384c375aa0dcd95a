package modulelock

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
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

	"golang.org/x/text/unicode/norm"

	"github.com/tfcache/tfcache/internal/modulearchive"
)

// Hash stands for the names and contents of a package's files. It leaves out what
// systems and git settings differ on: modes, empty folders, the CR of a CRLF in
// text, and whether a link is one or is a file that holds its target.
type Hash string

const hashScheme = "m1:"

func (h Hash) valid() bool {
	encoded, known := strings.CutPrefix(string(h), hashScheme)
	sum, err := base64.StdEncoding.DecodeString(encoded)
	return known && err == nil && len(sum) == sha256.Size
}

// Contents has the digest of each file in a package, by its name with slashes.
type Contents map[string][sha256.Size]byte

// Hash is the SHA-256 of each file's digest and name, in the order of the names' bytes.
func (c Contents) Hash() Hash {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(sum, "%x  %s\x00", c[name], name)
	}
	return Hash(hashScheme + base64.StdEncoding.EncodeToString(sum.Sum(nil)))
}

// Visible leaves out the hidden files, as a client does in a unit's second copy of a package.
func (c Contents) Visible() Contents {
	visible := maps.Clone(c)
	maps.DeleteFunc(visible, func(name string, _ [sha256.Size]byte) bool { return strings.Contains("/"+name, "/.") })
	return visible
}

// CaseClash returns two names that differ only in case, if the package has any.
// A file system that ignores case cannot hold such a package whole.
func (c Contents) CaseClash() (one, other string) {
	spellings := map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(c)) {
		for name := file; name != "."; name = path.Dir(name) {
			if first, seen := spellings[strings.ToLower(name)]; seen && first != name {
				return first, name
			}
			spellings[strings.ToLower(name)] = name
		}
	}
	return "", ""
}

// isRepositoryData reports a name that differs from one clone to the next.
func isRepositoryData(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return part == ".git" || part == ".hg" })
}

// OfArchive reads the files in a stored archive.
func OfArchive(archive *io.SectionReader) (Contents, error) {
	c, buffer := Contents{}, newBuffer()
	files, _ := modulearchive.Split(archive)
	link := "" // the last link; the copy of a folder follows its link
	return c, modulearchive.Walk(files, func(name string, header *tar.Header, content io.Reader) error {
		target, isLink := modulearchive.LinkTarget(header)
		switch {
		case isRepositoryData(name) || link != "" && strings.HasPrefix(name, link+"/"):
			return nil
		case isLink:
			link, content = name, strings.NewReader(target)
		case header.Typeflag == tar.TypeDir:
			return nil
		}
		return c.add(name, content, buffer)
	})
}

// OfFolder reads the files in a folder. It follows no link inside it.
func OfFolder(dir string) (Contents, error) {
	c, buffer := Contents{}, newBuffer()
	return c, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case isRepositoryData(name) && entry.IsDir():
			return fs.SkipDir
		case isRepositoryData(name) || entry.IsDir():
			return nil
		case entry.Type() == fs.ModeSymlink:
			target, err := os.Readlink(filepath.Join(dir, name))
			return errors.Join(err, c.add(name, strings.NewReader(filepath.ToSlash(target)), buffer))
		case !entry.Type().IsRegular():
			return fmt.Errorf("%s is not a file, a folder or a link", filepath.Join(dir, name))
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer file.Close()
		return c.add(name, file, buffer)
	})
}

// sniffLength is how far git looks for a NUL to tell binary data from text.
const sniffLength = 8000

func newBuffer() *bufio.Reader { return bufio.NewReaderSize(nil, 64<<10) }

func (c Contents) add(name string, content io.Reader, buffer *bufio.Reader) error {
	buffer.Reset(content)
	start, err := buffer.Peek(sniffLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	sum := sha256.New()
	if bytes.IndexByte(start, 0) >= 0 {
		_, err = buffer.WriteTo(sum)
	} else {
		err = copyWithLF(sum, buffer)
	}
	c[norm.NFC.String(name)] = [sha256.Size]byte(sum.Sum(nil)) // macOS may decompose a name's accents
	return err
}

// copyWithLF copies text, less each CR that comes just before an LF.
func copyWithLF(to io.Writer, from *bufio.Reader) error {
	for {
		chunk, err := from.ReadSlice('\r')
		if _, writeErr := to.Write(bytes.TrimSuffix(chunk, []byte("\r"))); writeErr != nil {
			return writeErr
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if next, _ := from.Peek(1); string(next) != "\n" { // the next read meets any error again
			if _, err := io.WriteString(to, "\r"); err != nil {
				return err
			}
		}
	}
}
