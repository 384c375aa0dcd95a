package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// Repair mends a unit's links whose tree is gone or has changed, fetching again
// if it must. It starts no client, and leaves the lock file alone.
func (s *Session) Repair(ctx context.Context, call client.Call) error {
	u, err := s.unit(ctx, call)
	if err != nil {
		return err
	}
	defer u.hold(ctx)()
	return u.repair(ctx)
}

func (u *unit) repair(ctx context.Context) (err error) {
	slots := u.possibleSlots()
	u.sweep(slots)
	if len(slots) == 0 {
		return nil
	}
	lock, _, lockErr := lockfile.Read(u.root)
	if lockErr != nil {
		return nil // the client reports a broken lock file
	}
	for _, s := range slots {
		if s.target() == "" || s.isForeign() {
			continue
		}
		entry, locked := lock[s.provider]
		if tree, intact := u.linkedTree(s); intact && locked && entry.Version == s.version {
			// This tells the cache that the tree is in use, perhaps by a unit that has moved.
			err = errors.Join(err, u.place(s, tree, true))
		} else if locked && entry.Version == s.version {
			err = errors.Join(err, u.relink(ctx, s, entry))
		} else if !s.leadsSomewhere() {
			err = errors.Join(err, s.remove())
		}
	}
	return err
}

func (u *unit) relink(ctx context.Context, s slot, entry lockfile.Entry) error {
	locked := entry.Hashes
	if digest, ours := s.treeDigest(); ours {
		if tree, intact := u.options.Cache.TreeOf(digest); intact {
			return u.place(s, tree, false) // the cache has moved
		}
		entry.Hashes = []registry.Hash{digest.Hash()} // the build that it had
	}
	exact, _ := lockfile.ParseConstraints(s.version.String()) // every version is a constraint
	f, err := u.fetch(ctx, s.provider, wish{constraints: exact, entry: entry, locked: true})
	switch {
	case errors.Is(err, ErrLeftToClient) && s.leadsSomewhere():
		return nil
	case errors.Is(err, ErrLeftToClient):
		return s.remove() // so that an init follows
	case err != nil:
		if hash, unreadable := s.hash(); unreadable == nil && slices.Contains(locked, hash) {
			return nil // it leads into another cache, which serves until this one can
		}
		return fmt.Errorf("repairing %s: %w", s.path, err)
	}
	return u.place(s, f.tree, false)
}
