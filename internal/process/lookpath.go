package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/remedy"
)

// LookPath is [exec.LookPath] for a child with its own PATH and folder.
func LookPath(program, path, dir string) (string, error) {
	candidates := []string{program}
	if filepath.Base(program) == program {
		candidates = nil
		for _, folder := range filepath.SplitList(path) {
			candidates = append(candidates, filepath.Join(folder, program))
		}
	}
	err := exec.ErrNotFound
	for _, candidate := range candidates {
		if !filepath.IsAbs(candidate) {
			candidate, _ = filepath.Abs(filepath.Join(dir, candidate))
		}
		found, failure := exec.LookPath(candidate)
		if failure == nil {
			return found, nil
		}
		if errors.Is(failure, os.ErrPermission) {
			err = os.ErrPermission
		}
	}
	if errors.Is(err, os.ErrPermission) {
		return "", remedy.Add(fmt.Errorf("cannot run %q: %w", program, err), "make it executable")
	}
	return "", remedy.Add(fmt.Errorf("cannot run %q: there is no such program", program), "check its name and PATH")
}
