package changes

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// earlierTree is the checkout as it was at the commit. It is made of links to the present
// files, but for those that have changed. So it is cheap in a large repository, runs none
// of git's filters, and has the files that git ignores, as a checkout of that day would.
type earlierTree struct {
	present, top string
	changed      map[string]change
	// opened are the folders that are made, and not linked: those that lead to a change or to configuration.
	opened map[string]bool
}

// writeEarlierTree makes one in an empty folder.
func writeEarlierTree(ctx context.Context, dir, top string, changes []change, e *estate.Estate) (*earlierTree, error) {
	t := &earlierTree{present: top, top: userpath.Physical(dir), changed: map[string]change{}, opened: map[string]bool{}}
	open := func(dir string) {
		for at := range upFrom(dir) {
			t.opened[at] = true
		}
	}
	open(filepath.Join(e.Root, e.Scope))
	for _, folder := range e.Folders {
		open(folder.Dir)
	}
	byCheckout := map[*checkout][]change{}
	for _, found := range changes {
		open(filepath.Dir(found.path))
		if found.mode == modeSubmodule {
			continue // its earlier files are not at hand, so the present ones stand in
		}
		if t.changed[found.path].in == nil && found.mode != modeAbsent {
			byCheckout[found.in] = append(byCheckout[found.in], found)
		}
		t.changed[found.path] = found
	}
	err := t.link(top)
	for in, changes := range byCheckout {
		err = errors.Join(err, in.readObjects(ctx, changes, t.restore))
	}
	return t, errors.Join(err, os.MkdirAll(t.earlier(filepath.Join(e.Root, e.Scope)), 0o700))
}

// earlier gives a present path's place in the tree, and original the reverse.
func (t *earlierTree) earlier(path string) string {
	return filepath.Join(t.top, strings.TrimPrefix(path, t.present))
}

func (t *earlierTree) original(path string) string {
	if !within(path, t.top) {
		return path
	}
	return filepath.Join(t.present, strings.TrimPrefix(path, t.top))
}

// link puts in all of a folder that has not changed. A folder that has only new files is not made.
func (t *earlierTree) link(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		target := path
		switch _, changed := t.changed[path]; {
		case changed:
			continue
		case entry.IsDir() && t.opened[path]:
			err = errors.Join(err, t.link(path))
			continue
		case entry.Type()&fs.ModeSymlink != 0:
			target, _ = os.Readlink(path) // so that it leads to the earlier file; Symlink reports a failure
		}
		if err = errors.Join(err, t.makeParent(path), os.Symlink(target, t.earlier(path))); err != nil {
			break
		}
	}
	return err
}

func (t *earlierTree) makeParent(path string) error {
	return os.MkdirAll(filepath.Dir(t.earlier(path)), 0o700)
}

// restore writes a changed file's earlier content. Through os.Root, no link can lead that into the present tree.
func (t *earlierTree) restore(found change, content io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(content, int64(userfile.Configuration)+1))
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(t.top)
	if err != nil {
		return err
	}
	defer root.Close()
	name, _ := filepath.Rel(t.present, found.path) // both are absolute
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	if found.mode == modeLink {
		return root.Symlink(string(text), name)
	}
	return root.WriteFile(name, text, 0o600)
}
