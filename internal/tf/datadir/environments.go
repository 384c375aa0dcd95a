package datadir

import (
	"fmt"
	"path/filepath"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/userfile"
)

// environmentsFolder holds, inside a unit's data folder, a data folder for each of
// its environments. Whatever ignores the one, as git does, then ignores them all.
const environmentsFolder = "environments"

// OfEnvironment returns the data folder of one of the unit's environments.
func (d Dir) OfEnvironment(name string) Dir { return Dir(d.Path(environmentsFolder, name)) }

// IsOfEnvironment reports whether the folder is an environment's, and so shares a lock file with others.
func (d Dir) IsOfEnvironment() bool {
	return filepath.Base(filepath.Dir(string(d))) == environmentsFolder
}

func (d Dir) lockedProvidersFile() string { return d.Path("tfcache-locked-providers") }

// NoteLockedProviders records the providers that an environment's init has left in the lock file.
func (d Dir) NoteLockedProviders(providers []tfaddr.Provider) error {
	var text []byte
	for _, provider := range providers {
		text = fmt.Appendln(text, provider)
	}
	return write(d.lockedProvidersFile(), text)
}

// LockedProviders returns what was last noted. noted is false if nothing was, or it is damaged.
func (d Dir) LockedProviders() (providers []tfaddr.Provider, noted bool) {
	text, err := userfile.ReadRegular(d.lockedProvidersFile(), userfile.Record)
	for address := range strings.FieldsSeq(string(text)) {
		provider, invalid := tfaddr.ParseProviderSource(address)
		if invalid != nil {
			return nil, false
		}
		providers = append(providers, provider)
	}
	return providers, err == nil
}
