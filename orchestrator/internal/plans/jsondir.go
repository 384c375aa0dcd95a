package plans

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// JSONDir is a --json-out-dir, which holds plans as "show -json" gives them, for other tools.
type JSONDir string

// Path is where a target's plan is.
func (d JSONDir) Path(target *estate.Target) string {
	return filepath.Join(string(d), filepath.FromSlash(fileStem(target)+".json"))
}

// Begin readies the folder. It removes the targets' earlier plans, so that no
// tool takes one for that of a unit whose plan then fails.
func (d JSONDir) Begin(targets []*estate.Target) error {
	err := makePrivateFolder(string(d))
	for _, target := range targets {
		if err == nil {
			if err = os.Remove(d.Path(target)); errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}
	}
	if err != nil {
		return fmt.Errorf("--json-out-dir: %w", err)
	}
	return nil
}

// Write keeps a target's plan.
func (d JSONDir) Write(target *estate.Target, planJSON []byte) error {
	if err := os.MkdirAll(filepath.Dir(d.Path(target)), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(d.Path(target), planJSON, 0o600)
}
