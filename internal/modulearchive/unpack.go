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
	"strings"

	"github.com/klauspost/compress/gzip"
)

// Walk calls visit for each entry of an archive, with its clean, relative name.
// It refuses an archive that is past the limits, or has an entry that is not a
// file or a folder inside it.
func Walk(archive io.Reader, visit func(name string, header *tar.Header, content io.Reader) error) error {
	zipped, err := gzip.NewReader(archive)
	if err != nil {
		return fmt.Errorf("the module's archive is not valid: %w", err)
	}
	var budget Budget
	for entries := tar.NewReader(zipped); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("the module's archive is not valid: %w", err)
		}
		name := strings.TrimSuffix(header.Name, "/")
		if name != path.Clean(name) || !filepath.IsLocal(filepath.FromSlash(name)) {
			return fmt.Errorf("entry %q of the module's archive is not a path inside it", header.Name)
		}
		if header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir {
			return fmt.Errorf("entry %q of the module's archive is not a file or a folder", header.Name)
		}
		if err := budget.Spend(header.Size); err != nil {
			return err
		}
		if err := visit(name, header, entries); err != nil {
			return err
		}
	}
}

// Unpack writes an archive's files into dir, which it makes, and nothing
// outside it. Of a file's mode it keeps the execute bit, as git does. Where the
// system allows no link, a link's copy takes its place.
func Unpack(archive io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	buffer := make([]byte, 64<<10)
	linked := "" // the last link made; the copy of a folder follows its link
	return Walk(archive, func(name string, header *tar.Header, content io.Reader) error {
		if linked != "" && strings.HasPrefix(name, linked+"/") {
			return nil
		}
		if target, ok := header.PAXRecords[linkRecord]; ok && root.Symlink(filepath.FromSlash(target), name) == nil {
			linked = name
			return nil
		}
		if header.Typeflag == tar.TypeDir {
			return root.MkdirAll(name, 0o755)
		}
		mode := fs.FileMode(0o666)
		if header.Mode&0o100 != 0 {
			mode = 0o777
		}
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
		if err != nil {
			return err
		}
		// The wrapper hides ReadFrom, which would make a new buffer for each file.
		_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, buffer)
		return errors.Join(err, file.Close())
	})
}

// Check reads an archive to its end, and returns what [Walk] would refuse either
// of its parts for.
func Check(archive *io.SectionReader) error {
	pass := func(string, *tar.Header, io.Reader) error { return nil }
	files, source := Split(archive)
	if err := Walk(files, pass); err != nil || source == nil {
		return err
	}
	return Walk(source, pass)
}
