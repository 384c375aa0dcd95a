package dist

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

	"github.com/klauspost/compress/gzip"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Module is the files of a module's folder. Their names have slashes.
type Module struct {
	Files []string
	// LeftOut are the files and folders that are not published.
	LeftOut []string

	dir    string // absolute, with no link in it
	budget modulearchive.Budget
}

// ReadModule lists a folder, less what is [published.AlwaysLeftOut] and what its ignore files name.
func ReadModule(dir string) (*Module, error) {
	top, err := filepath.Abs(dir)
	if err == nil {
		top, err = filepath.EvalSymlinks(top)
	}
	if err == nil {
		_, err = os.ReadDir(top)
	}
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("cannot read %s: %w", dir, userfile.Cause(err)), "name the module's folder")
	}
	inherited, err := ignoresAbove(top)
	if err != nil {
		return nil, err
	}
	m := &Module{dir: top}
	if err := m.folder(".", inherited, []string{top}); err != nil {
		return nil, fmt.Errorf("in %s: %w", dir, err)
	}
	// A link must not bring back what was left out.
	for _, name := range m.Files {
		if target, err := m.resolve(name); err != nil || slices.ContainsFunc(m.LeftOut, func(out string) bool { return strings.HasPrefix(target+"/", out+"/") }) {
			return nil, remedy.Add(fmt.Errorf("in %s: %s is a link to what is left out", dir, name), "name it in .terraformignore too")
		}
	}
	return m, nil
}

func (m *Module) path(name string) string { return filepath.Join(m.dir, filepath.FromSlash(name)) }

// resolve returns the name that a name's links lead to, which must be inside the module.
func (m *Module) resolve(name string) (string, error) {
	target, err := filepath.EvalSymlinks(m.path(name))
	if err == nil {
		target, err = filepath.Rel(m.dir, target)
	}
	if err != nil || !filepath.IsLocal(target) {
		return "", remedy.Add(fmt.Errorf("%s is a link that leads out of the module, or nowhere", name), "put a copy in its place, or name it in .terraformignore")
	}
	return filepath.ToSlash(target), nil
}

// folder lists a link as a copy of what it leads to, since clients unpack no links. above
// has the real paths of the folder and its parents, to find a link that loops.
func (m *Module) folder(name string, rules ignores, above []string) error {
	rules, err := rules.with(m.path(name), gitIgnore, terraformIgnore)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(m.path(name))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child := path.Join(name, entry.Name())
		info, statErr := os.Stat(m.path(child))
		if published.AlwaysLeftOut(entry.Name()) || rules.match(m.path(child), statErr == nil && info.IsDir()) {
			m.LeftOut = append(m.LeftOut, child)
			continue
		}
		target, err := m.resolve(child)
		switch {
		case err != nil:
		case statErr != nil:
			err = statErr
		case slices.Contains(above, m.path(target)):
			err = remedy.Add(fmt.Errorf("%s is a link to a folder above it", child), "name it in .terraformignore")
		case m.budget.Spend(0) != nil:
			err = fmt.Errorf("the module has over %d files", modulearchive.MaxEntries)
		case info.IsDir():
			err = m.folder(child, rules, append(above, m.path(target)))
		case info.Mode().IsRegular():
			m.Files = append(m.Files, child)
		default:
			err = remedy.Add(fmt.Errorf("%s is not a file, a folder or a link", child), "name it in .terraformignore")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ContentType is that of what Write writes.
func (m *Module) ContentType() string { return "application/gzip" }

// Write writes the files as a tar.gz, whose bytes depend only on their names, contents and execute bits.
func (m *Module) Write(w io.Writer) error {
	zipped := gzip.NewWriter(w)
	out := tar.NewWriter(zipped)
	for _, name := range m.Files {
		info, err := os.Stat(m.path(name))
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		if err := out.WriteHeader(&tar.Header{Name: name, Size: info.Size(), Mode: int64(mode)}); err != nil {
			return err
		}
		if err := copyFile(out, m.path(name)); err != nil {
			return err
		}
	}
	return errors.Join(out.Close(), zipped.Close())
}
