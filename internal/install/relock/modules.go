package relock

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
)

// ModulePlan is a unit's new module lock file, and how it differs from the old one.
// A unit with no remote module has no changes, and so gets no file.
type ModulePlan struct {
	File    modulelock.File
	Changes []modulelock.Change
}

// PlanModules returns what a survey has gathered. It is empty if the unit's modules are not locked.
func PlanModules(unit *survey.Survey) ModulePlan {
	draft := unit.Resolver.ModuleLock
	if draft == nil {
		return ModulePlan{}
	}
	next := draft.File()
	return ModulePlan{File: next, Changes: modulelock.Changes(draft.Old, next)}
}

// ModuleUpgrade says which calls are taken afresh. It is safe for concurrent use.
type ModuleUpgrade struct {
	all  bool
	keys []string
	seen sync.Map // the keys that have matched a call
}

// SplitUpgrade parts the names after --upgrade into modules, like module.app.module.net, and
// providers. With all, every module is upgraded.
func SplitUpgrade(all bool, names []string) (_ *ModuleUpgrade, providers []string) {
	upgrade := &ModuleUpgrade{all: all}
	for _, name := range names {
		if key, isModule := strings.CutPrefix(name, "module."); isModule && !strings.Contains(name, "/") {
			upgrade.keys = append(upgrade.keys, strings.ReplaceAll(key, ".module.", "."))
		} else {
			providers = append(providers, name)
		}
	}
	return upgrade, providers
}

// Moves reports whether a call is one of those named, or is inside one.
func (u *ModuleUpgrade) Moves(key string) bool {
	moves := u.all
	for _, named := range u.keys {
		if modulelock.IsAtOrBelow(key, named) {
			u.seen.Store(named, true)
			moves = true
		}
	}
	return moves
}

// Unused returns an error if a name has matched no call of any unit, as a misspelt one does.
func (u *ModuleUpgrade) Unused() error {
	at := slices.IndexFunc(u.keys, func(key string) bool {
		_, seen := u.seen.Load(key)
		return !seen
	})
	if at < 0 {
		return nil
	}
	return remedy.Add(fmt.Errorf("--upgrade: none of the chosen units has locked a module.%s", u.keys[at]), "name it as "+modulelock.Name+" does")
}
