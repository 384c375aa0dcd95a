package client

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/shimfolder"
)

// OnPath returns the programs of one name on a PATH, in order, without tfcache's
// own shims. Like [exec.LookPath], it trusts no folder that is given relative to the current one.
func OnPath(name, path string) (programs []string) {
	for _, dir := range filepath.SplitList(path) {
		found, err := exec.LookPath(filepath.Join(dir, name))
		if err == nil && filepath.IsAbs(dir) && !shimfolder.IsShim(found) {
			programs = append(programs, found)
		}
	}
	return programs
}

// LookPath is [exec.LookPath], except that a name never leads to one of tfcache's shims.
func LookPath(program string) (string, error) {
	found, err := exec.LookPath(program)
	if err != nil && !errors.Is(err, exec.ErrDot) || filepath.Base(program) != program || !shimfolder.IsShim(found) {
		return found, err
	}
	if others := OnPath(program, os.Getenv("PATH")); len(others) > 0 {
		return others[0], nil
	}
	return "", &exec.Error{Name: program, Err: exec.ErrNotFound}
}
