package install

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/userfile"
)

// snapshot is a small file's content and mode. Nil content means that there is no file.
type snapshot struct {
	path    string
	content []byte
	mode    fs.FileMode
}

func takeSnapshots(paths ...string) (states []snapshot, _ error) {
	for _, path := range paths {
		state := snapshot{path: path}
		info, err := os.Stat(path)
		if err == nil {
			state.mode = info.Mode().Perm()
			state.content, err = userfile.Read(path, userfile.Record)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		states = append(states, state)
	}
	return states, nil
}

// write brings the file to this state, touching it only if its content differs.
func (f snapshot) write() error {
	now, err := userfile.Read(f.path, userfile.Record)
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
