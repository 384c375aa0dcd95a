package install

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
)

// The names beside a slot under which its next and last contents pass. The
// client ignores them, and [unit.sweep] clears what a kill left.
const (
	passingPrefix = ".tfcache-"
	incomingName  = passingPrefix + "incoming"
	outgoingName  = passingPrefix + "outgoing"
)

// place makes the slot a link to the tree, or a copy of it. present says that
// the slot is known to hold the same files.
func (u *unit) place(s slot, tree cache.Tree, present bool) error {
	if err := u.linkOrCopy(s, tree, present); err != nil {
		return fmt.Errorf("installing %s %s: %w", s.provider, s.version, err)
	}
	if !present {
		u.looked.Add(-tree.ArchiveSize)
	}
	return nil
}

func (u *unit) linkOrCopy(s slot, tree cache.Tree, present bool) error {
	if u.options.Link != LinkCopy {
		// Recorded first, so that prune never meets a link that it does not know.
		if err := u.options.Cache.Linked(tree, s.path); err != nil {
			u.log.Debug("the link is not recorded", zap.Error(err))
		}
		if s.target() == tree.Dir {
			return nil
		}
		var refused error
		err := s.replace(func(path string) error {
			refused = u.symlink(tree.Dir, path)
			return refused
		})
		switch {
		case refused == nil:
			return err
		case u.options.Link == LinkSymlink:
			return fmt.Errorf("%w; use --link auto or --link copy", refused)
		}
		u.once.Warn(fmt.Sprintf("providers are copied into each unit, because links cannot be made (%v); "+
			"allow symbolic links (on Windows, turn on Developer Mode), or silence this with --link copy", cause(refused)))
	}
	if !present || s.target() != "" {
		if err := s.replace(func(path string) error { return copyFiles(tree.Dir, path) }); err != nil {
			return err
		}
	}
	files, err := filesIn(s.path)
	for name := range files {
		// Where times cannot be set, the next init reads the files.
		_ = os.Chtimes(filepath.Join(s.path, name), time.Time{}, markOf(tree))
	}
	return err
}

// markOf is the modification time by which a copy is known without reading it.
// A file beside the others would change the hash. It is an even second, which
// any file system can store, between 2001 and 2018.
func markOf(tree cache.Tree) time.Time {
	return time.Unix(1e9+2*int64(binary.BigEndian.Uint32(tree.Digest[:])>>4), 0)
}

// cause is an error without the paths, which differ from unit to unit.
func cause(err error) error {
	if link, ok := errors.AsType[*os.LinkError](err); ok {
		return link.Err
	}
	return err
}

// replace has fill make the slot's new contents, and then swaps them in. A
// program that runs from the old ones is not disturbed.
func (s slot) replace(fill func(path string) error) error {
	dir := filepath.Dir(s.path)
	incoming, outgoing := filepath.Join(dir, incomingName), filepath.Join(dir, outgoingName)
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.RemoveAll(incoming)); err != nil {
		return err
	}
	if err := fill(incoming); err != nil {
		return errors.Join(err, os.RemoveAll(incoming))
	}
	if err := os.RemoveAll(outgoing); err != nil {
		return err
	}
	if err := os.Rename(s.path, outgoing); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(os.Rename(incoming, s.path), os.RemoveAll(outgoing))
}

// remove empties the slot, and takes the folders above it that are then empty.
func (s slot) remove() error {
	err := os.RemoveAll(s.path)
	dir := s.path
	for range 5 { // up to and with "providers"
		dir = filepath.Dir(dir)
		// A link up here is the user's, and Remove would take it whatever it leads to.
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() || os.Remove(dir) != nil {
			break
		}
	}
	return err
}

// copyFiles makes files that their owner may write, as the client's own are.
func copyFiles(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.Mkdir(filepath.Join(to, name), 0o755)
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file, err := os.Open(filepath.Join(from, name))
		if err != nil {
			return err
		}
		defer file.Close()
		return create(filepath.Join(to, name), info.Mode().Perm()|0o200, file)
	})
}

// hiddenLinks are links taken out of the client's way, with their targets.
type hiddenLinks map[slot]string

// hide removes those of the slots that are links and that unsafe names.
func hide(slots []slot, unsafe func(slot) bool) (hiddenLinks, error) {
	hidden := hiddenLinks{}
	for _, s := range slots {
		if target := s.target(); target != "" && unsafe(s) {
			if s.leadsSomewhere() {
				hidden[s] = target
			}
			if err := os.Remove(s.path); err != nil {
				return hidden, err
			}
		}
	}
	return hidden, nil
}

func (h hiddenLinks) has(s slot) bool { return h[s] != "" }

// restore puts back the links whose slots are still empty: the client never
// removes a version that it no longer uses.
func (h hiddenLinks) restore() {
	for s, target := range h {
		// A link that stays away is made again when it is needed.
		if os.MkdirAll(filepath.Dir(s.path), 0o755) == nil {
			_ = os.Symlink(target, s.path)
		}
	}
}
