// Package warm lists the providers that units, lock files and addresses ask
// for, and brings them into the cache or has a server do so.
package warm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/registry"
)

// Targets are a user's arguments, by kind.
type Targets struct {
	Folders, LockFiles, Addresses []string
}

var addressPattern = regexp.MustCompile(`^((?:[^/@\s.][^/@\s]*/)?[^/@\s.]+/[^/@\s.<>=!~]+)(?:\s*@\s*|\s+|\b)([^/]*)$`)

// Classify takes an argument for a path if it exists, and else for an address.
func Classify(args []string) (t Targets, _ error) {
	for _, arg := range args {
		info, err := os.Stat(arg)
		parts := addressPattern.FindStringSubmatch(arg)
		switch {
		case err == nil && info.IsDir():
			t.Folders = append(t.Folders, arg)
		case err == nil:
			t.LockFiles = append(t.LockFiles, arg)
		case parts != nil && !strings.HasPrefix(parts[2], "."):
			t.Addresses = append(t.Addresses, arg)
		default:
			return t, fmt.Errorf("%q: there is no such file or folder, and it is not an address like hashicorp/aws or 'hashicorp/aws@~> 6.0'", redact.Address(arg))
		}
	}
	return t, nil
}

// List is the providers to fetch. Its Add methods are safe for concurrent use.
type List struct {
	Log *zap.Logger
	// OwnRules is set if the machine has rules that a server does not know. It then chooses
	// each version itself, and does not leave that to the server.
	OwnRules bool

	mu    sync.Mutex
	wants []want
	lacks []string
}

// Lack records something that is needed, and that the cache cannot hold.
func (l *List) Lack(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lacks = append(l.lacks, what)
}

// Lacks returns all that [List.Lack] and the fetching have recorded, sorted.
func (l *List) Lacks() []string { return slices.Compact(slices.Sorted(slices.Values(l.lacks))) }

// want is one version of a provider: a locked one, or the newest that fits.
type want struct {
	provider    tfaddr.Provider
	constraints lockfile.Constraints
	locked      bool
	version     versions.Version
	hashes      []registry.Hash
	// optional is set for a lock entry that no configuration names. State may
	// need it, or it may be a leftover that no registry has any more.
	optional bool
	resolver install.Resolver
}

func (l *List) add(w want) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wants = append(l.wants, w)
}

func lockedWant(provider tfaddr.Provider, entry lockfile.Entry, resolver install.Resolver) want {
	return want{provider: provider, locked: true, version: entry.Version, hashes: entry.Checkable(), resolver: resolver}
}

// AddAddress adds one of [Targets.Addresses].
func (l *List) AddAddress(text string, resolver install.Resolver) error {
	provider, constraints, err := parseAddress(text, resolver.Client.DefaultHost())
	if err == nil {
		l.add(want{provider: provider, constraints: constraints, resolver: resolver})
	}
	return err
}

func parseAddress(text string, defaultHost svchost.Hostname) (provider tfaddr.Provider, constraints lockfile.Constraints, err error) {
	parts := addressPattern.FindStringSubmatch(text)
	if provider, err = registry.ParseProvider(parts[1], defaultHost); err == nil {
		constraints, err = lockfile.ParseConstraints(strings.TrimSpace(parts[2]))
	}
	return provider, constraints, err
}

// AddLockFile adds every entry of a lock file of any name.
func (l *List) AddLockFile(path string, resolver install.Resolver) error {
	raw, err := userfile.ReadText(path, userfile.LockFile)
	if err != nil {
		return err
	}
	lock, err := lockfile.Parse(path, raw)
	if err != nil && filepath.Base(path) != lockfile.Name {
		// The usual remedy would have the user delete some other kind of file.
		cause, _ := remedy.Split(err)
		return remedy.Add(errors.New(cause), "give a lock file, or a folder of units")
	}
	l.AddLock(lock, resolver)
	return err
}

// AddLock adds every entry.
func (l *List) AddLock(lock lockfile.File, resolver install.Resolver) {
	for provider, entry := range lock {
		l.add(lockedWant(provider, entry, resolver))
	}
}

// AddUnit adds what an init would install.
func (l *List) AddUnit(unit *survey.Survey) error {
	if len(unit.Doubts) > 0 && len(unit.Lock) == 0 {
		return remedy.Add(fmt.Errorf("cannot tell what it needs: %s", strings.TrimSuffix(unit.Doubts[0].String(), ".")), "mend that, or give it a lock file")
	}
	if len(unit.Doubts) > 0 {
		l.Log.Warn(fmt.Sprintf("%s: going by its lock file, as its configuration is not fully understood: %s", unit.Name, unit.Doubts[0]))
	}
	for _, provider := range unit.Required() {
		if _, locked, err := unit.Locked(provider); err != nil {
			return err
		} else if !locked {
			l.add(want{provider: provider, constraints: unit.Providers[provider], resolver: unit.Resolver})
		}
	}
	for provider, entry := range unit.Lock {
		_, required := unit.Providers[provider]
		if w := lockedWant(provider, entry, unit.Resolver); required || !unit.Client.OpenTofu || !lockfile.Inherited(provider) {
			w.optional = !required && len(unit.Doubts) == 0
			l.add(w)
		}
	}
	return nil
}
