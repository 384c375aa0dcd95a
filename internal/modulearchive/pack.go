// Package modulearchive packs a module's files into the one form in which they
// are stored, served and carried: a .tar.gz whose bytes depend only on the
// files' names, contents and execute bits.
//
// Clients unpack a symbolic link as an empty file. So a link is packed as a
// copy of what it leads to, with its target in a PAX record that clients
// ignore and [Unpack] obeys.
package modulearchive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

// The most that one module may hold.
const (
	MaxEntries = 100_000
	MaxSize    = 16 << 30
)

// ErrTooLarge is the error for a module past the limits.
var ErrTooLarge = errors.New("the module is too large: the limits are 100,000 files and 16 GiB")

const linkRecord = "TFCACHE.link"

// epoch is every entry's time. It is late enough for a zip file, since modules
// often zip their own files.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Budget counts entries against the limits. The zero value has spent nothing.
type Budget struct{ entries, size int64 }

// Spend counts one entry, and returns [ErrTooLarge] if it does not fit.
func (b *Budget) Spend(size int64) error {
	if b.entries++; b.entries > MaxEntries || size < 0 || size > MaxSize-b.size {
		return ErrTooLarge
	}
	b.size += size
	return nil
}

type packer struct {
	root   *os.Root
	out    *tar.Writer
	budget Budget
}

// Pack writes the files in dir, less git's own, to w. It reads nothing outside
// dir, wherever a link leads.
func Pack(w io.Writer, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	zipped := gzip.NewWriter(w)
	p := &packer{root: root, out: tar.NewWriter(zipped)}
	top, err := root.Stat(".")
	if err != nil {
		return err
	}
	if err := p.folder(".", []fs.FileInfo{top}); err != nil {
		return err
	}
	return errors.Join(p.out.Close(), zipped.Close())
}

// folder packs what is in name. above holds it and the folders that lead to it.
func (p *packer) folder(name string, above []fs.FileInfo) error {
	entries, err := fs.ReadDir(p.root.FS(), name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == ".git" {
			continue
		}
		if err := p.entry(path.Join(name, entry.Name()), entry.Type(), above); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) entry(name string, kind fs.FileMode, above []fs.FileInfo) error {
	header := &tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, ModTime: epoch, Format: tar.FormatPAX}
	info, err := p.root.Stat(name)
	if kind == fs.ModeSymlink {
		target, linkErr := p.root.Readlink(name)
		if linkErr != nil {
			return linkErr
		}
		header.PAXRecords = map[string]string{linkRecord: filepath.ToSlash(target)}
		// A link that dangles, or leads outside, into git's folder or back up, has nothing to copy.
		if err != nil || p.inGit(name) || slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }) {
			return p.begin(header)
		}
	}
	switch {
	case err != nil:
		return err
	case info.IsDir():
		header.Name, header.Typeflag, header.Mode = name+"/", tar.TypeDir, 0o755
		if err := p.begin(header); err != nil {
			return err
		}
		return p.folder(name, append(above, info))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s in the module is not a file, a folder or a link", name)
	}
	if header.Size = info.Size(); info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	if err := p.begin(header); err != nil {
		return err
	}
	file, err := p.root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(p.out, file)
	return err
}

// inGit reports whether a link may lead into a .git folder. Its files differ from
// one clone to the next, and its config has the remote's URL with any login in it.
func (p *packer) inGit(name string) bool {
	top, topErr := filepath.EvalSymlinks(p.root.Name())
	target, err := filepath.EvalSymlinks(filepath.Join(top, filepath.FromSlash(name)))
	if topErr != nil || err != nil {
		return true
	}
	parts := strings.Split(strings.TrimPrefix(target, top), string(filepath.Separator))
	return slices.ContainsFunc(parts, func(part string) bool { return strings.EqualFold(part, ".git") })
}

func (p *packer) begin(header *tar.Header) error {
	if err := p.budget.Spend(header.Size); err != nil {
		return err
	}
	return p.out.WriteHeader(header)
}
