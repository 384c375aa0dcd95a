// Package modulearchive packs a module into the one form in which it is stored,
// served and carried. That starts with a .tar.gz of the module's files, whose
// bytes depend only on their names, contents and modes. The module's [Source] may
// follow, after the point at which a reader of a .tar.gz stops.
//
// Clients unpack a symbolic link as an empty file. So a link is packed as a
// copy of what it leads to, with its target in a PAX record that clients
// ignore and [Unpack] obeys.
package modulearchive

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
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

// LinkTarget returns where an entry leads, if it stands for a link.
func LinkTarget(header *tar.Header) (target string, isLink bool) {
	target, isLink = header.PAXRecords[linkRecord]
	return target, isLink
}

// entryTime is every entry's time. It is late enough for a zip file, since modules
// often zip their own files.
var entryTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Budget counts entries against the limits. The zero value has spent nothing.
type Budget struct{ entries, size int64 }

// Spend counts one entry, and returns [ErrTooLarge] if it does not fit.
func (b *Budget) Spend(size int64) error {
	b.entries++
	if b.entries > MaxEntries || size < 0 || size > MaxSize-b.size {
		return ErrTooLarge
	}
	b.size += size
	return nil
}

// Files is a folder to pack.
type Files struct {
	Dir string
	// Modes, by a file's name with slashes, take the place of the disk's. A file
	// whose mode here is a link's holds the link's target.
	Modes map[string]fs.FileMode
}

// Below returns the files in one folder, which is named with slashes.
func (f Files) Below(folder string) Files {
	below := Files{Dir: filepath.Join(f.Dir, filepath.FromSlash(folder)), Modes: maps.Clone(f.Modes)}
	clear(below.Modes)
	for name, mode := range f.Modes {
		if inside, ok := strings.CutPrefix(name, folder+"/"); ok {
			below.Modes[inside] = mode
		}
	}
	return below
}

type packer struct {
	root   *os.Root
	modes  map[string]fs.FileMode
	out    *tar.Writer
	budget Budget
}

// Pack writes the files in dir to w. See [Files.Pack].
func Pack(w io.Writer, dir string) error { return Files{Dir: dir}.Pack(w) }

// Pack writes the files, less git's own, to w. It follows no link out of their folder.
func (f Files) Pack(w io.Writer) error {
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	zipped := gzip.NewWriter(w)
	p := &packer{root: root, modes: f.Modes, out: tar.NewWriter(zipped)}
	top, err := root.Stat(".")
	if err != nil {
		return err
	}
	if err := p.folder(".", []fs.FileInfo{top}); err != nil {
		return err
	}
	return errors.Join(p.out.Close(), zipped.Close())
}

// folder packs what is in name. above lists it and its parents, to find a link that loops.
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
	header := &tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, ModTime: entryTime, Format: tar.FormatPAX}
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
	mode := p.modeOf(name, kind, info)
	if mode == fs.ModeSymlink {
		target, err := p.root.ReadFile(name)
		header.PAXRecords = map[string]string{linkRecord: string(target)}
		return cmp.Or(err, p.begin(header))
	}
	header.Size, header.Mode = info.Size(), int64(mode)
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

// modeOf returns a file's permissions, or [fs.ModeSymlink] if it stands for a link.
func (p *packer) modeOf(name string, kind fs.FileMode, info fs.FileInfo) fs.FileMode {
	mode, known := p.modes[name]
	switch {
	case known && kind != fs.ModeSymlink:
		return mode
	case p.modes == nil && runtime.GOOS != "windows":
		return info.Mode().Perm()
	case info.Mode()&0o100 != 0:
		return 0o755
	}
	return 0o644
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
