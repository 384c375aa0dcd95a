package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/install/resolve"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/registry"
)

// Repair mends a unit's links whose tree is gone or has changed, fetching again
// if it must. It starts no client, and leaves the lock file alone.
func (s *Session) Repair(ctx context.Context, call client.Call) error {
	u, err := s.newUnit(ctx, call)
	if err != nil {
		return err
	}
	defer u.takeTurn(ctx)()
	return u.repair(ctx)
}

// sweep removes a killed run's temporary files, and returns the provider folders.
func (u *unit) sweep() []datadir.ProviderDir {
	dirs := u.data.ProviderDirs(u.client.Platform)
	u.data.Sweep(dirs)
	atomicfile.Sweep(filepath.Join(u.root, lockfile.Name))
	atomicfile.Sweep(filepath.Join(u.root, modulelock.Name))
	return dirs
}

func (u *unit) repair(ctx context.Context) (err error) {
	dirs := u.sweep()
	if len(dirs) == 0 {
		return nil
	}
	lock, _, lockErr := lockfile.Read(u.root)
	if lockErr != nil {
		return nil // the client reports a broken lock file
	}
	for _, dir := range dirs {
		switch entry, locked := lock.EntryFor(dir.Package); {
		case dir.Target() == "" || link.IsForeign(dir):
		case locked:
			err = errors.Join(err, u.relink(ctx, dir, entry))
		case !dir.Usable():
			err = errors.Join(err, dir.Remove())
		}
	}
	return err
}

func (u *unit) relink(ctx context.Context, dir datadir.ProviderDir, entry lockfile.Entry) error {
	locked := entry.Hashes
	if digest, ours := link.Digest(dir); ours {
		if tree, intact := u.options.Cache.TreeOf(digest); intact {
			// The cache or the unit may have moved. If not, this only says that the tree is in use.
			return u.linker.Place(dir, tree, tree.Dir == dir.Target())
		}
		entry.Hashes = []registry.Hash{digest.Hash()} // the build that it had
	}
	p, err := u.fetcher.Fetch(ctx, dir.Provider, resolve.Exactly(entry))
	switch {
	case errors.Is(err, fetch.ErrLeftToClient) && dir.Usable():
		return nil
	case errors.Is(err, fetch.ErrLeftToClient):
		return dir.Remove() // so that an init follows
	case err != nil:
		if hash, unreadable := dir.Hash(); unreadable == nil && slices.Contains(locked, hash) {
			return nil // it leads into another cache, which serves until this one can
		}
		return fmt.Errorf("repairing %s: %w", dir.Path, err)
	}
	return u.linker.Place(dir, p.Tree, false)
}
