package relock

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/remedy"
)

// Upgrade says which providers have their version picked anew. A nil Upgrade
// names none. It is safe for concurrent use.
type Upgrade struct {
	names []providerName // empty for every provider

	mu   sync.Mutex
	seen map[tfaddr.Provider]bool
}

// providerName is a provider as the user wrote it. A host or namespace that was left out matches any.
type providerName struct {
	text     string
	provider tfaddr.Provider
}

// NewUpgrade takes providers as [[host/]namespace/]type. With none, it upgrades all.
func NewUpgrade(providers []string) (*Upgrade, error) {
	u := &Upgrade{seen: map[tfaddr.Provider]bool{}}
	for _, text := range providers {
		provider, err := hostname.Provider(text)
		if err != nil {
			return nil, remedy.Add(fmt.Errorf("--upgrade: %q is not a provider", text), "name one like hashicorp/aws, with no version")
		}
		u.names = append(u.names, providerName{text, provider})
	}
	return u, nil
}

func (n providerName) matches(provider tfaddr.Provider) bool {
	parts := strings.Count(n.text, "/") + 1
	return n.provider.Type == provider.Type && (parts < 2 || n.provider.Namespace == provider.Namespace) && (parts < 3 || n.provider.Hostname == provider.Hostname)
}

func (u *Upgrade) moves(provider tfaddr.Provider) bool {
	return u != nil && (len(u.names) == 0 || slices.ContainsFunc(u.names, func(n providerName) bool { return n.matches(provider) }))
}

// see notes the providers that a unit has.
func (u *Upgrade) see(providers []tfaddr.Provider) {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, provider := range providers {
		u.seen[provider] = true
	}
}

// Unused returns an error if a name has matched no provider of any unit, as a misspelt one does.
func (u *Upgrade) Unused() error {
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	seen := slices.Collect(maps.Keys(u.seen))
	for _, name := range u.names {
		if slices.ContainsFunc(seen, name.matches) {
			continue
		}
		var known []string
		for _, provider := range seen {
			known = append(known, provider.Namespace+"/"+provider.Type)
		}
		slices.Sort(known)
		err := fmt.Errorf("--upgrade: none of the chosen units uses %s", name.text)
		advice := "name a locked module by its call, like module.network"
		if len(known) > 0 {
			advice = "name one of " + strings.Join(slices.Compact(known), ", ") + ", or a locked module by its call, like module.network"
		}
		return remedy.Add(err, advice)
	}
	return nil
}
