package history

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfcache/tfcache/internal/statedir"
)

// keptRuns is how many runs of one estate keep their logs.
const keptRuns = 5

// NewLogs makes a folder for a run's logs, and removes those of old runs. Logs
// can hold secrets, so they are in the state folder alone.
func (h *History) NewLogs(started time.Time) (dir string, err error) {
	parent, err := h.estate.Own()
	if err != nil {
		return "", err
	}
	runs, _ := os.ReadDir(parent)
	runs = slices.DeleteFunc(runs, func(entry os.DirEntry) bool { return !entry.IsDir() })
	for _, run := range runs[:max(0, len(runs)-keptRuns+1)] {
		_ = os.RemoveAll(filepath.Join(parent, run.Name()))
	}
	// Names sort by time, and two runs in one millisecond get a folder each.
	for {
		dir = filepath.Join(parent, started.UTC().Format("20060102-150405.000"))
		if err = os.Mkdir(dir, 0o700); !os.IsExist(err) {
			return dir, err
		}
		started = started.Add(time.Millisecond)
	}
}

// MoveLogsOutOfCache moves the logs that earlier releases kept in the cache
// folder, those of every estate, to the state folder.
func MoveLogsOutOfCache(state statedir.Notes) (err error) {
	runs := state.In("runs")
	_, inCache := runs.Dirs()
	names, _ := fs.Glob(os.DirFS(inCache), "*/[0-9]*") // <estate>/<time>; another user's are closed to this one
	for _, name := range names {
		parent, failure := runs.In(path.Dir(name)).Own()
		if failure == nil {
			failure = moveFolder(filepath.Join(inCache, name), filepath.Join(parent, path.Base(name)))
		}
		// If the folder has gone, another run has moved it.
		if err == nil && !errors.Is(failure, fs.ErrNotExist) {
			err = failure
		}
	}
	return err
}

// moveFolder copies where it cannot rename, as from one disk to another.
func moveFolder(from, to string) error {
	if os.Rename(from, to) == nil {
		return nil
	}
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(from, name))
		if err != nil {
			return err
		}
		target := filepath.Join(to, name)
		return errors.Join(os.MkdirAll(filepath.Dir(target), 0o700), os.WriteFile(target, text, 0o600))
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(from)
}
