package modules

import (
	"errors"
	"fmt"

	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/usertext"
)

// errNotAsLocked is in the chain of every refusal of a module's content.
var errNotAsLocked = errors.New("not what " + modulelock.Name + " holds")

// CheckInstalled returns an error if a unit has installed a module that its lock file
// lacks, or holds to other content. calls were read with [tfconfig.Search.AfterInit].
// It fetches nothing, and changes no module.
func CheckInstalled(lock modulelock.File, data datadir.Dir, calls []tfconfig.RemoteCall) error {
	records, err := data.ReadManifest()
	if err != nil {
		return err
	}
	hashes := readInstalledHashes(data)
	defer hashes.save()
	for _, call := range calls {
		if call.Installed == nil {
			continue // the client asks for an init
		}
		wanted := modulelock.Call{Key: call.Key, Source: lockedSource(call.Installed.Source), Constraints: call.Version}
		if wanted.Source == "" {
			continue
		}
		if note, ok := hashes.noted(call.Key); ok && call.Computed {
			wanted.Constraints = note.Constraints
		}
		entry, locked := lock.Find(wanted)
		if call.Computed && wanted.Constraints == "" {
			entry, locked = lock.FindInstalled(wanted, call.Installed.Version)
		}
		if !locked {
			return fmt.Errorf("%s: %s lacks module %q", call.Position, modulelock.Name, call.Key)
		}
		hash, err := hashes.of(call.Key, records)
		if err != nil {
			return err
		}
		if err := compareWithEntry(entry, call.Installed.Version, hash); err != nil {
			return fmt.Errorf("%s: the installed %w", call.Position, err)
		}
	}
	return nil
}

// compareWithEntry returns an error unless a package has an entry's version and hash.
func compareWithEntry(entry modulelock.Entry, version string, hash modulelock.Hash) error {
	switch {
	case version != entry.Version:
		return fmt.Errorf("module %q is %w: it is version %s, not %s", entry.Key, errNotAsLocked, usertext.Printable(version), entry.Version)
	case hash != entry.Hash:
		return fmt.Errorf("module %q is %w: its files have the hash %s, not %s", entry.Key, errNotAsLocked, hash, entry.Hash)
	}
	return nil
}
