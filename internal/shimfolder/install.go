package shimfolder

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/remedy"
)

// Install puts both shims in dir, or renews them. It changes nothing if another
// program there has the name of one.
func Install(dir string, starter Starter) error {
	if strings.ContainsRune(dir, os.PathListSeparator) {
		return remedy.Add(fmt.Errorf("%s cannot go on PATH, as it holds a %q", dir, os.PathListSeparator), "name another folder")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return remedy.Add(fmt.Errorf("cannot make the folder for the shims: %w", err), "name another folder")
	}
	earlier, _ := Read(dir) // without a record, what starts this very tfcache is still known
	for _, name := range Names() {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil && !earlier.owns(path) && !starter.made(path) {
			return remedy.Add(fmt.Errorf("%s is not a shim of tfcache's, so nothing was installed", path),
				"name a folder that has no tofu or terraform, or none to get the default")
		}
	}
	if err := starter.install(dir); err != nil {
		return remedy.Add(fmt.Errorf("cannot write the shims in %s: %w", dir, err), "make the folder writable, or name another")
	}
	return nil
}

// install makes each shim aside and renames it, so a command that starts meanwhile finds a whole one.
func (s Starter) install(dir string) error {
	stagingDir, err := atomicfile.TempDir(dir, ".tfcache-installing-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stagingDir) // an old copy that is still running goes at a later install
	record := Record{Program: s.Program, Files: map[string]File{}}
	for _, name := range Names() {
		staged, path := filepath.Join(stagingDir, name), filepath.Join(dir, name)
		if err := s.write(staged); err != nil {
			return err
		}
		if record.Files[name], err = describe(staged); err != nil {
			return err
		}
		if os.Rename(staged, path) == nil {
			continue
		}
		// Windows cannot replace a program that is running, but can move it.
		if err := errors.Join(os.Rename(path, staged+".old"), os.Rename(staged, path)); err != nil {
			return err
		}
	}
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, RecordName), text, 0o644)
}

// Remove takes the shims out of dir, and returns the programs that it left because
// they have replaced one. The error is [fs.ErrNotExist] if dir has no shims.
func Remove(dir string) (left []string, err error) {
	record, err := Read(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range Names() {
		path := filepath.Join(dir, name)
		switch _, err := os.Lstat(path); {
		case errors.Is(err, fs.ErrNotExist):
		case !record.owns(path):
			left = append(left, path)
		default:
			if err := os.Remove(path); err != nil {
				return left, remedy.Add(err, "check the folder's owner, and that the command is not running")
			}
		}
	}
	if err := os.Remove(filepath.Join(dir, RecordName)); err != nil {
		return left, err
	}
	if usual, _ := Default(); sameFile(dir, usual) {
		_ = os.Remove(usual) // it stays if the user has put something there
	}
	return left, nil
}

// owns reports whether the file at path is exactly the shim that was recorded.
func (r Record) owns(path string) bool {
	if !r.lists(path) {
		return false
	}
	found, err := describe(path)
	return err == nil && found == r.Files[nameOf(path)]
}

func describe(path string) (File, error) {
	if target, err := os.Readlink(path); err == nil {
		return File{Link: target}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, file)
	return File{Size: size, SHA256: fmt.Sprintf("%x", sum.Sum(nil))}, err
}
