package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/dates"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// ruledName is the name by which rules know a provider: an alias counts as the host that it stands for.
func (f *Fetcher) ruledName(provider tfaddr.Provider) rules.Name {
	if provider.Hostname == f.Alias.From && f.Alias.To != "" {
		provider.Hostname = f.Alias.To
	}
	return rules.Provider(provider)
}

// lockedVersions returns those that the unit's lock file has for a provider, under any of its names.
func (f *Fetcher) lockedVersions(provider tfaddr.Provider) (locked []string) {
	if f.Lock == nil {
		return nil
	}
	for other, entry := range f.Lock() {
		sameName := other.Namespace == provider.Namespace && other.Type == provider.Type
		adopted := lockfile.Inherited(other) && provider.Hostname == registry.OpenTofuHost
		if sameName && (other == provider || adopted || other.Hostname == f.Alias.From && provider.Hostname == f.Alias.To) {
			locked = append(locked, entry.Version.String())
		}
	}
	return locked
}

// CheckRules returns a [rules.Refusal] if the unit may not have this version.
func (f *Fetcher) CheckRules(provider tfaddr.Provider, version versions.Version) error {
	err := f.Screen.Policy().Check(f.ruledName(provider), version.String())
	if err != nil && f.Forced && slices.Contains(f.lockedVersions(provider), version.String()) {
		return nil
	}
	return err
}

// checkAnyVersion returns a [rules.Refusal] if the rules leave a provider no version, so that nobody is asked for it.
func (f *Fetcher) checkAnyVersion(provider tfaddr.Provider) error {
	if _, err := f.Screen.Policy().For(f.ruledName(provider)); err != nil && !f.Forced {
		return WithheldError{err}
	}
	return nil
}

// Offered screens one source's list for the unit, and says so if its constraints
// would have taken a version that is held back.
func (f *Fetcher) Offered(ctx context.Context, view *cache.View, provider tfaddr.Provider, list registry.VersionList, constraints lockfile.Constraints) (screen.Result[versions.Version], error) {
	asker := screen.Asker{Pinned: len(constraints.Named()) > 0, Locked: f.lockedVersions(provider), Forced: f.Forced}
	result, err := screen.Apply(ctx, f.Screen, dates.OfProvider(ctx, view, provider, list), list.Versions(), asker)
	if why := result.PassedOver(newestOf(constraints)); why != nil {
		if taken, ok := constraints.Newest(result.Offered); ok {
			f.Log.Warn(fmt.Sprintf("choosing %s %s, since %v", provider.Type, taken, why))
		}
	}
	return result, err
}

func newestOf(constraints lockfile.Constraints) func([]versions.Version) (versions.Version, bool) {
	return func(list []versions.Version) (versions.Version, bool) { return constraints.Newest(list) }
}

// CheckSigners compares the signer of each provider that moves between two lock files. It
// logs a change, or returns it as an error if the user has asked for that.
func (f *Fetcher) CheckSigners(ctx context.Context, before, after lockfile.File, platform registry.Platform) (refused error) {
	for _, provider := range after.Providers() {
		old, locked := before[provider]
		if !locked || old.Version == after[provider].Version {
			continue
		}
		change := f.signerChange(ctx, provider, old, after[provider], platform)
		if change != nil && f.Signers.Refuse {
			refused = errors.Join(refused, change)
		} else if change != nil && ctx.Err() == nil {
			f.Log.Warn(change.Error())
		}
	}
	return refused
}

// signerChange is nil for a provider that comes from a mirror or a folder, which have no signatures.
func (f *Fetcher) signerChange(ctx context.Context, provider tfaddr.Provider, from, to lockfile.Entry, platform registry.Platform) error {
	if sources, err := f.Sources(provider); err != nil || sources[0].isMirror() {
		return nil
	}
	// The old version is often a denied one, which is why the unit moves.
	verify := func(entry lockfile.Entry) (Verified, error) {
		return f.verify(ctx, registry.Package{Provider: provider, Version: entry.Version, Platform: platform}, entry.Checkable())
	}
	next, err := verify(to)
	if err != nil {
		return fmt.Errorf("cannot tell who signed %s %s: %w", provider, to.Version, err)
	}
	key := next.Verdict.Signer
	if f.Signers.Accepts(provider, key) {
		return nil
	}
	signed := "is signed by key " + key
	if key == "" {
		signed = "is not signed"
	}
	switch old, unknown := verify(from); {
	case unknown != nil:
		err = fmt.Errorf("%s %s %s, and who signed the locked %s is unknown (%w)", provider, to.Version, signed, from.Version, unknown)
	case old.Verdict.Signer != "" && old.Verdict.Signer != key:
		err = fmt.Errorf("%s %s %s, and the locked %s is signed by key %s", provider, to.Version, signed, from.Version, old.Verdict.Signer)
	default:
		return nil
	}
	return remedy.Add(err, "check with its publisher, and then accept it with "+rules.AcceptFlag(provider, key))
}
