package install

import (
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// This file is the client's installer, as arithmetic. It reads no file and
// starts nothing.

// offer is the package that the client would install for a provider.
type offer struct {
	version               versions.Version
	treeHash, archiveHash registry.Hash
	// recorded is what the client would lock, beside treeHash, on downloading it.
	recorded []registry.Hash
	// present is set if the unit's folder for this version holds these very files.
	present bool
	// nested is set if the package has sub-folders. If its archive lists them,
	// the client finds an "h1:" for the archive that is not the tree's.
	nested bool
	// shared is set if the user's plugin cache has this version.
	shared bool
}

// rules are the client's, and the user's.
type rules struct {
	client   *client.Client
	readOnly bool // -lockfile=readonly
	// sharedUnchecked lets the client take from the plugin cache what the lock
	// file does not vouch for.
	sharedUnchecked bool
}

// installed reports whether the client would find the package in place and leave it.
func (o offer) installed(w wish) bool {
	return o.present && slices.Contains(w.lockedHashes(o.version), o.treeHash)
}

// download is the entry that the client writes after downloading the package.
func (o offer) download(w wish) lockfile.Entry {
	hashes := slices.Concat(w.lockedHashes(o.version), o.recorded, []registry.Hash{o.treeHash})
	slices.Sort(hashes)
	return lockfile.Entry{Version: o.version, Constraints: w.constraints, Hashes: slices.Compact(hashes)}
}

// adds reports whether a download would change the entry's version or hashes.
func (o offer) adds(w wish) bool {
	var key tfaddr.Provider
	return !w.locked || !lockfile.File{key: w.entry}.Same(lockfile.File{key: o.download(w)})
}

// dependsOnPluginCache reports whether the client would take the package from
// the user's plugin cache, and so record fewer hashes than after a download.
func (r rules) dependsOnPluginCache(w wish, o offer) bool {
	vouched := slices.Contains(w.lockedHashes(o.version), o.treeHash)
	return o.shared && !o.installed(w) && (vouched || r.sharedUnchecked) && o.adds(w)
}

// invisibleLink reports whether linking a package before the client runs leaves
// the lock file as it would have been. certain says that w's constraints are
// known to be the client's.
func (r rules) invisibleLink(w wish, o offer, certain bool) bool {
	if o.adds(w) || o.nested && !slices.Contains(w.entry.Hashes, o.archiveHash) {
		return false
	}
	// Should the file be rewritten, a package that was in place may keep its old constraints.
	return r.client.Quirks.RefreshesConstraints || r.readOnly || certain && w.constraints.String() == w.entry.Constraints.String()
}

// entry is what the client would lock for one provider.
func (r rules) entry(provider tfaddr.Provider, w wish, o offer) (lockfile.Entry, error) {
	locked := w.lockedHashes(o.version)
	switch {
	case o.version == versions.Unspecified:
		return lockfile.Entry{}, doubtf("clients differ on version 0.0.0 of %s", provider)
	case o.installed(w):
		kept := w.entry
		if r.client.Quirks.RefreshesConstraints {
			kept.Constraints = w.constraints
		}
		return kept, nil
	case r.dependsOnPluginCache(w, o):
		return lockfile.Entry{}, doubtf("the plugin cache has %s, and the client records fewer hashes for that", provider)
	case len(locked) == 0 || slices.Contains(locked, o.archiveHash):
	case !slices.Contains(locked, o.treeHash):
		return lockfile.Entry{}, doubtf("%s %s matches no hash in the lock file", provider, o.version)
	case o.nested:
		return lockfile.Entry{}, doubtf("the archive of %s may have another h1: hash than its files", provider)
	}
	return o.download(w), nil
}

// situation is all that bears on a unit's lock file.
type situation struct {
	rules
	// saved is the lock file before init, and left is the one that the client
	// left, having installed any provider that it was not told to pass over.
	saved, left lockfile.File
	// wishes and offers are for the providers that it passed over, and that are required.
	wishes map[tfaddr.Provider]wish
	offers map[tfaddr.Provider]offer
}

// decide returns the lock file that a plain init would end with, and whether
// it would write it. Any error is a doubt.
func decide(s situation) (lock lockfile.File, write bool, _ error) {
	lock = lockfile.File{}
	for provider, entry := range s.left {
		if _, before := s.saved[provider]; !before {
			lock[provider] = entry
		}
	}
	for provider, w := range s.wishes {
		entry, err := s.entry(provider, w, s.offers[provider])
		if err != nil {
			return nil, false, err
		}
		lock[provider] = entry
	}
	switch {
	case lock.Same(s.saved) && !s.left.Same(s.saved):
		return nil, false, doubt("the client changed the lock file for no known reason")
	case lock.Same(s.saved):
		return s.saved, false, nil
	case s.readOnly:
		return nil, false, doubt("the lock file is read-only, and would change")
	case !s.client.Quirks.PredictableLocks:
		return nil, false, doubtf("the lock file changes, and %s writes its own", s.client)
	}
	return lock, true, nil
}

// requirement is why a provider is needed.
type requirement struct {
	constraints lockfile.Constraints
	stateOnly   bool
}

// agrees reports whether a reading of the requirements explains all that the
// client did. The client keeps the entry of a provider that it passes over only
// if it is required, and locks any other that is. Of a provider that was passed
// over and is not locked, only the reading tells: it is believed if it has the
// provider, or if it covers the state as well.
func agrees(required map[tfaddr.Provider]requirement, coversState bool, passedOver []tfaddr.Provider, saved, left lockfile.File) bool {
	for provider := range left {
		if _, ok := required[provider]; !ok {
			return false
		}
	}
	for provider := range required {
		_, before := saved[provider]
		if _, after := left[provider]; !after && (before || !slices.Contains(passedOver, provider)) {
			return false
		}
	}
	for _, provider := range passedOver {
		_, before := saved[provider]
		if _, ok := required[provider]; !ok && !before && !coversState {
			return false
		}
	}
	return true
}
