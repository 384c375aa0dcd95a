package datadir

import "path/filepath"

// environmentsFolder holds, inside a unit's data folder, a data folder for each of
// its environments. Whatever ignores the one, as git does, then ignores them all.
const environmentsFolder = "environments"

// OfEnvironment returns the data folder of one of the unit's environments.
func (d Dir) OfEnvironment(name string) Dir { return Dir(d.Path(environmentsFolder, name)) }

// IsOfEnvironment reports whether the folder is an environment's, and so shares a lock file with others.
func (d Dir) IsOfEnvironment() bool {
	return filepath.Base(filepath.Dir(string(d))) == environmentsFolder
}

// LockedProvidersFile names the providers that an environment's last init left in the lock file.
func (d Dir) LockedProvidersFile() string { return d.Path("tfcache-locked-providers") }
