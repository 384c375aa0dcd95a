package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Folder holds small private files. Each is written in a staging folder and then
// moved in, so a killed process leaves no temporary file here.
type Folder struct {
	Dir string
	// Staging names a folder on the same file system, which its owner clears
	// after a kill. With none, files are staged as by [Write].
	Staging func() (string, error)
}

// Path is where the named file is.
func (f Folder) Path(name string) string { return filepath.Join(f.Dir, name) }

// In is the named folder inside this one.
func (f Folder) In(name string) Folder { return Folder{f.Path(name), f.Staging} }

// Write replaces the named file with data, and makes the folder if need be.
func (f Folder) Write(name string, data []byte, perm fs.FileMode) error {
	if err := os.MkdirAll(f.Dir, 0o700); err != nil {
		return err
	}
	if f.Staging == nil {
		return Write(f.Path(name), data, perm)
	}
	staging, err := f.Staging()
	if err != nil {
		return err
	}
	return replace(f.Path(name), staging, perm, fillWith(data))
}
