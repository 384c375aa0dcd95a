// Package resolve works out the lock file that the client's own init would
// write. It reads no file and starts nothing. Where it cannot be sure, its error
// is a [FallbackReason].
package resolve

import (
	"fmt"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// FallbackReason says why the client must do the work itself, in the ordinary
// init. It is no failure.
type FallbackReason string

func (r FallbackReason) Error() string { return string(r) }

// Fallback formats a [FallbackReason].
func Fallback(format string, args ...any) error { return FallbackReason(fmt.Sprintf(format, args...)) }

// Requirement is what a unit asks of one provider.
type Requirement struct {
	Constraints lockfile.Constraints
	Entry       lockfile.Entry
	Locked      bool // Entry is from the lock file
	Upgrade     bool
}

// Require joins a provider's constraints with its entry in a lock file, if it has one.
func Require(provider tfaddr.Provider, constraints lockfile.Constraints, lock lockfile.File, upgrade bool) Requirement {
	return Requirement{constraints, lock[provider], lock.Has(provider), upgrade}
}

// Exactly requires the version of a lock entry, and one of its hashes.
func Exactly(entry lockfile.Entry) Requirement {
	exact, _ := lockfile.ParseConstraints(entry.Version.String()) // every version is a constraint
	return Requirement{Constraints: exact, Entry: entry, Locked: true}
}

// KeepsVersion reports whether the lock file settles the version.
func (r Requirement) KeepsVersion() bool { return r.Locked && !r.Upgrade }

// LockedHashes are those of which a package of this version must match one.
func (r Requirement) LockedHashes(version versions.Version) []registry.Hash {
	if !r.Locked || r.Entry.Version != version {
		return nil
	}
	return r.Entry.Checkable()
}

// Selection is a requirement, and the package that the client would install for it.
type Selection struct {
	Requirement
	Version               versions.Version
	TreeHash, ArchiveHash registry.Hash
	// Recorded is what the client would lock, beside TreeHash, on downloading it.
	Recorded []registry.Hash
	// Present is set if the unit's folder for this version holds these very files.
	Present bool
	// Nested is set if the package has sub-folders. If its archive lists them,
	// the client finds an "h1:" for the archive that is not the tree's.
	Nested bool
	// InPluginCache is set if the user's plugin cache has this version.
	InPluginCache bool
}

func (s Selection) locks(hash registry.Hash) bool {
	return slices.Contains(s.LockedHashes(s.Version), hash)
}

// installed reports whether the client would find the package in place and leave it.
func (s Selection) installed() bool { return s.Present && s.locks(s.TreeHash) }

// afterDownload is the entry that the client writes after downloading the package.
func (s Selection) afterDownload() lockfile.Entry {
	hashes := slices.Concat(s.LockedHashes(s.Version), s.Recorded, []registry.Hash{s.TreeHash})
	slices.Sort(hashes)
	return lockfile.Entry{Version: s.Version, Constraints: s.Constraints, Hashes: slices.Compact(hashes)}
}

func (s Selection) downloadChangesEntry() bool { return !s.Locked || !s.Entry.Same(s.afterDownload()) }

// Rules are the client's, and the user's.
type Rules struct {
	Client   *client.Client
	ReadOnly bool // -lockfile=readonly
	// PluginCacheMayBreakLock lets the client take from the plugin cache a
	// package that the lock file has no hash for.
	PluginCacheMayBreakLock bool
}

// DependsOnPluginCache reports whether the client would take the package from
// the user's plugin cache, and so record fewer hashes than after a download.
func (r Rules) DependsOnPluginCache(s Selection) bool {
	return s.InPluginCache && !s.installed() && (s.locks(s.TreeHash) || r.PluginCacheMayBreakLock) && s.downloadChangesEntry()
}

// MayLinkEarly reports whether linking a package before the client runs leaves
// the lock file as it would have been. certain says that the selection's
// constraints are known to be the client's.
func (r Rules) MayLinkEarly(s Selection, certain bool) bool {
	if !r.Client.Quirks.PredictableLocks || s.downloadChangesEntry() || s.Nested && !slices.Contains(s.Entry.Hashes, s.ArchiveHash) {
		return false
	}
	// Should the file be rewritten, a package that was in place may keep its old constraints.
	return r.Client.Quirks.RefreshesConstraints || r.ReadOnly || certain && s.Constraints.String() == s.Entry.Constraints.String()
}

// entry is what the client would lock for one provider.
func (r Rules) entry(provider tfaddr.Provider, s Selection) (lockfile.Entry, error) {
	switch {
	case s.Version == versions.Unspecified:
		return lockfile.Entry{}, Fallback("clients differ on version 0.0.0 of %s", provider)
	case s.installed():
		kept := s.Entry
		if r.Client.Quirks.RefreshesConstraints {
			kept.Constraints = s.Constraints
		}
		return kept, nil
	case r.DependsOnPluginCache(s):
		return lockfile.Entry{}, Fallback("the plugin cache has %s, and the client records fewer hashes for that", provider)
	case len(s.LockedHashes(s.Version)) == 0 || s.locks(s.ArchiveHash):
	case !s.locks(s.TreeHash):
		return lockfile.Entry{}, Fallback("%s %s matches no hash in the lock file", provider, s.Version)
	case s.Nested:
		return lockfile.Entry{}, Fallback("the archive of %s may have another h1: hash than its files", provider)
	}
	return s.afterDownload(), nil
}

// ClientRun is an init in which the client skipped some providers.
type ClientRun struct {
	// Attached are the providers that it was told to skip.
	Attached []tfaddr.Provider
	// Before is the lock file that it found. After is the one that it left,
	// having installed any other provider itself.
	Before, After lockfile.File
}

// LockFile returns the lock file that a plain init would end with, and whether
// it would write it. selections has the attached providers that are required.
func (r Rules) LockFile(run ClientRun, selections map[tfaddr.Provider]Selection) (lock lockfile.File, write bool, err error) {
	lock = lockfile.File{}
	for provider, entry := range run.After {
		if !run.Before.Has(provider) {
			lock[provider] = entry
		}
	}
	for provider, s := range selections {
		if lock[provider], err = r.entry(provider, s); err != nil {
			return nil, false, err
		}
	}
	switch {
	case lock.Same(run.Before) && !run.After.Same(run.Before):
		return nil, false, Fallback("the client changed the lock file for no known reason")
	case lock.Same(run.Before):
		return run.Before, false, nil
	case r.ReadOnly:
		return nil, false, Fallback("the lock file is read-only, and would change")
	case !r.Client.Quirks.PredictableLocks:
		return nil, false, Fallback("the lock file changes, and %s writes its own", r.Client)
	}
	return lock, true, nil
}

// ExplainedBy reports whether a list of the required providers accounts for all
// that the client did. The client keeps an attached provider's entry only if it
// is required, and locks any other provider that is. Its lock file says nothing
// of an attached provider that was not locked, so if the list lacks that one, the
// list is believed only if it covers the state as well as the configuration.
func (run ClientRun) ExplainedBy(required map[tfaddr.Provider]lockfile.Constraints, coversState bool) bool {
	isRequired := func(provider tfaddr.Provider) bool { _, ok := required[provider]; return ok }
	for provider := range run.After {
		if !isRequired(provider) {
			return false
		}
	}
	for provider := range required {
		if !run.After.Has(provider) && (run.Before.Has(provider) || !slices.Contains(run.Attached, provider)) {
			return false
		}
	}
	return coversState || !slices.ContainsFunc(run.Attached, func(provider tfaddr.Provider) bool {
		return !isRequired(provider) && !run.Before.Has(provider)
	})
}
