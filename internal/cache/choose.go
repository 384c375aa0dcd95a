package cache

import (
	"cmp"
	"slices"

	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/registry"
)

// This file chooses which bytes to serve for a package. It does no I/O.

// Choice is what one client wants of a package.
type Choice struct {
	Policy registry.Policy
	// Hashes, from a lock file, pick among archives that were published under one
	// version. If none matches, that is for the caller to find and report.
	Hashes []registry.Hash
}

// ratedArchive is a stored archive with what bears on one client's choice of it.
// Its methods take nil for none.
type ratedArchive struct {
	store.Archive
	evidence    registry.Evidence
	installable bool // its files are stored, not only its evidence
	pinned      bool
	lock        lockMatch
	refusal     error // by the client's policy
}

// lockMatch is how an archive stands to a lock file's hashes. Greater is better.
type lockMatch int

const (
	lockedToOther lockMatch = iota
	lockUndecided           // there are no hashes, or it takes unpacking to tell
	lockedToThis
)

// matchLock compares an archive with a lock file's hashes. treeHash is empty if unknown.
func matchLock(locked []registry.Hash, evidence registry.Evidence, treeHash registry.Hash) lockMatch {
	hasZipHashes := slices.ContainsFunc(locked, func(h registry.Hash) bool { return !h.OfTree() })
	switch {
	case len(locked) == 0:
		return lockUndecided
	case slices.Contains(locked, evidence.Digest.Hash()), treeHash != "" && slices.Contains(locked, treeHash):
		return lockedToThis
	// A registry's "zh:" hashes come as a set, so this archive's would be among them.
	case treeHash != "", hasZipHashes && !evidence.Mirrored:
		return lockedToOther
	}
	return lockUndecided
}

func (a *ratedArchive) stored() bool { return a != nil && a.installable }

func (a *ratedArchive) suits() bool { return a != nil && a.lock != lockedToOther && a.refusal == nil }

// unbeatable reports whether no other archive of the same via could be a better choice.
func (a *ratedArchive) unbeatable() bool {
	return a.suits() && a.installable && (a.pinned || a.lock == lockedToThis)
}

// best returns nil if there are none. Nearly always there is just one.
func best(archives []*ratedArchive) *ratedArchive {
	if len(archives) == 0 {
		return nil
	}
	return slices.MinFunc(archives, bestFirst)
}

// bestFirst goes by the lock file, then takes the pinned archive, then the oldest.
func bestFirst(a, b *ratedArchive) int {
	rank := func(a *ratedArchive) int {
		switch {
		case !a.installable:
			return 2
		case !a.pinned:
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(b.lock, a.lock), cmp.Compare(rank(a), rank(b)), a.Stored.Compare(b.Stored), b.Described.Compare(a.Described))
}

// situation is the best that is stored of a package, by where it came from. Each may be nil.
type situation struct {
	own, imported, standIn *ratedArchive
	// ownIsFresh is set if the source gave own's evidence lately.
	ownIsFresh, offline bool
}

// decision says what to serve. If serve is nil, the source is asked, unless the
// cache is offline. The others are what to serve if that fails, and may be nil.
type decision struct {
	serve, ifUnreachable, ifNotFound *ratedArchive
}

// decide prefers the source's own archive, then an import, then a stand-in.
func decide(s situation) decision {
	// Download URLs can expire, so evidence whose archive was never fetched is trusted only while it is fresh.
	if s.own.suits() && (s.own.installable || s.ownIsFresh && !s.offline) {
		return decision{serve: s.own}
	}
	if s.imported.suits() && s.imported.installable && s.imported.lock == lockedToThis && !s.imported.evidence.Mirrored {
		return decision{serve: s.imported}
	}
	fallback := s.own
	if s.imported.stored() && (!s.own.stored() || !s.own.suits() && s.imported.suits()) {
		fallback = s.imported
	}
	d := decision{ifUnreachable: cmp.Or(s.standIn, fallback)}
	if fallback.stored() {
		d = decision{ifUnreachable: fallback, ifNotFound: fallback}
	}
	if s.offline && d.ifUnreachable.stored() {
		return decision{serve: d.ifUnreachable}
	}
	return d
}

// sameArchive reports whether what a source says now describes a stored archive.
func sameArchive(said, stored registry.Evidence) bool {
	if said.Digest != (registry.Digest{}) {
		return said.Digest == stored.Digest
	}
	return len(said.MirrorHashes) == 0 || slices.Equal(said.MirrorHashes, stored.MirrorHashes) ||
		slices.Contains(said.MirrorHashes, stored.Digest.Hash())
}
