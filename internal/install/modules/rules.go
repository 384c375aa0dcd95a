package modules

import (
	"context"
	"fmt"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/dates"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// pinnedVersion returns the one version that the constraint leaves, or "" for a range.
func (c constraint) pinnedVersion() string {
	for _, term := range c.terms {
		if version, err := goversion.NewVersion(strings.Trim(term.String(), "= \t")); err == nil {
			return version.String()
		}
	}
	return ""
}

// checkRules returns a [rules.Refusal] if no version of what a call names may be installed, so that nobody is asked for it.
func checkRules(unit Unit, call tfconfig.Call) (err error) {
	policy := unit.Screen.Policy()
	if len(policy) == 0 || unit.Forced {
		return nil
	}
	if module, ok := unit.Dialect.RegistryModule(call.Source); !ok {
		err = policy.Check(rules.Module(call.Source), "")
	} else if module.Package.Host, err = unit.Alias.Resolve(module.Package.Host); err == nil {
		_, err = policy.For(rules.RegistryModule(module.Package))
	}
	if !rules.IsRefusal(err) {
		return nil
	}
	return fmt.Errorf("%s: %w", call.Position, err)
}

func screenList(ctx context.Context, unit Unit, module tfaddr.ModulePackage, list registry.ModuleList, asker screen.Asker) (screen.Result[*goversion.Version], error) {
	return screen.Apply(ctx, unit.Screen, dates.OfModule(ctx, unit.Registries, module, list), list.Versions(), asker)
}

// heldBackError is why a call gets no version although one fits. The client would only
// say that none does, so it ends the init.
type heldBackError struct{ error }

func (e heldBackError) Unwrap() error { return e.error }

// offered leaves out the versions that a call may not choose, and says so if it would have taken one.
func (in *Installer) offered(ctx context.Context, unit Unit, module tfaddr.ModulePackage, known modules.Versions, wanted constraint) (modules.Versions, error) {
	policy := unit.Screen.Policy()
	if len(policy) == 0 {
		return known, nil
	}
	screened, err := screenList(ctx, unit, module, known.Listed.With(known.Cached), screen.Asker{Pinned: wanted.pinnedVersion() != "", Locked: unit.lockedVersions(module)})
	if err != nil {
		return known, heldBackError{err}
	}
	why := screened.PassedOver(func(all []*goversion.Version) (*goversion.Version, bool) {
		newest := wanted.newest(all)
		return newest, newest != nil
	})
	taken := wanted.newest(screened.Offered)
	if taken == nil && unit.Forced {
		return known, nil
	}
	if pinned := wanted.pinnedVersion(); taken == nil && why == nil && pinned != "" { // a server lists no version that it denies
		why = policy.Check(rules.RegistryModule(module), pinned)
	}
	if why != nil && taken == nil {
		return known, heldBackError{fmt.Errorf("no version that may be chosen fits %q: %w", wanted.terms, why)}
	} else if why != nil {
		in.Log.Warn(fmt.Sprintf("choosing %s %s, since %v", module.Name, taken, why))
	}
	isHeldBack := func(version *goversion.Version) bool { return screened.Reason(version) != nil }
	known.Listed = known.Listed.Only(func(version *goversion.Version) bool { return !isHeldBack(version) })
	known.Cached = slices.DeleteFunc(slices.Clone(known.Cached), isHeldBack)
	return known, nil
}

// pinnedVersions lists those of a module that the unit's calls ask for exactly.
func (unit Unit) pinnedVersions(module tfaddr.ModulePackage) (pinned []string) {
	for _, call := range unit.Calls {
		called, fromRegistry := unit.Dialect.RegistryModule(call.Source)
		wanted, err := parseConstraint(call.Version)
		if !fromRegistry || err != nil {
			continue
		}
		if called.Package.Host, err = unit.Alias.Resolve(called.Package.Host); err == nil && called.Package == module {
			pinned = append(pinned, wanted.pinnedVersion())
		}
	}
	return pinned
}

// CheckModule is for [protocol.ModuleRules].
func (s ClientSource) CheckModule(module tfaddr.ModulePackage, version *goversion.Version) error {
	if s.unit.Forced {
		return nil
	}
	return s.unit.Screen.CheckModule(module, version)
}

// ScreenModule is for [protocol.ModuleRules]. The client does not say which call it asks
// for, so every version that the unit has locked or pinned is spared the wait.
func (s ClientSource) ScreenModule(ctx context.Context, _ *cache.View, module tfaddr.ModulePackage, list registry.ModuleList) (screen.Result[*goversion.Version], error) {
	unit := s.unit
	if unit.Forced { // nothing tells whether the call has another version to take
		unit.Screen = nil
	}
	screened, err := screenList(ctx, unit, module, list, screen.Asker{Locked: slices.Concat(unit.lockedVersions(module), unit.pinnedVersions(module))})
	why := screened.PassedOver(func(all []*goversion.Version) (*goversion.Version, bool) {
		newest := constraint{}.newest(all)
		return newest, newest != nil
	})
	if why != nil {
		problem, _ := remedy.Split(why)
		s.installer.Log.Warn("the client is not offered every version: " + problem)
	}
	return screened, err
}

// lockedVersions lists those that the unit's module lock file has of a module.
func (unit Unit) lockedVersions(module tfaddr.ModulePackage) (versions []string) {
	if unit.Lock == nil {
		return nil
	}
	source := lockedSource(module.String())
	for _, entry := range unit.Lock.Old {
		if entry.Source == source {
			versions = append(versions, entry.Version)
		}
	}
	return versions
}

// checkLockedVersion returns a [rules.Refusal], with the way on, if a call is locked to a version that may not be installed.
func checkLockedVersion(unit Unit, call tfconfig.Call, module tfaddr.ModulePackage, entry modulelock.Entry) error {
	if err := unit.Screen.Policy().Check(rules.RegistryModule(module), entry.Version); err != nil && !unit.Forced {
		return remedy.Add(fmt.Errorf("%s: %w", call.Position, err), fmt.Sprintf(
			`change any constraint that pins it, and with the same rules and --server run "tfcache lock --upgrade module.%s"; to destroy the unit as it is, give tfcache --force-destroy`, entry.Key))
	}
	return nil
}
