package install

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"github.com/tfcache/tfcache/internal/atomicfile"
)

// fileState is what a small file is to hold. With nil content there is to be no file.
type fileState struct {
	path    string
	content []byte
	mode    fs.FileMode
}

// save notes files as they are now.
func save(paths ...string) (states []fileState, _ error) {
	for _, path := range paths {
		state := fileState{path: path}
		info, err := os.Stat(path)
		if err == nil {
			state.mode = info.Mode().Perm()
			state.content, err = os.ReadFile(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		states = append(states, state)
	}
	return states, nil
}

// put brings the file to this state, touching it only if its content differs.
func (f fileState) put() error {
	now, err := os.ReadFile(f.path)
	switch {
	case f.content == nil && errors.Is(err, fs.ErrNotExist), f.content != nil && err == nil && bytes.Equal(now, f.content):
		return nil
	case f.content == nil:
		return os.Remove(f.path)
	}
	if err := atomicfile.Write(f.path, f.content, f.mode); err != nil {
		return err
	}
	_ = os.Chmod(f.path, f.mode) // past the umask; some file systems have no modes
	return nil
}
