// Package relock works out the lock file that the client's "providers lock"
// would write, from hashes that the cache computes once for every unit.
package relock

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// Locker works out lock files, for any number of units at once.
type Locker struct {
	// Platforms defaults to that of each unit's client.
	Platforms []registry.Platform
	// Upgrade is nil if every locked version is to stay.
	Upgrade *Upgrade
	Log     *zap.Logger

	// asked holds the client's answers, by all that they depend on.
	asked sync.Map // string to func() ([]byte, error)
}

// Plan is a unit's new lock file, and how it differs from the old one.
type Plan struct {
	Bytes   []byte
	Changed bool
	Changes []Change
}

// Plan works out one unit's lock file. It writes nothing.
func (l *Locker) Plan(ctx context.Context, unit *survey.Survey) (Plan, error) {
	var (
		plan Plan
		next lockfile.File
		err  error
	)
	staying := slices.DeleteFunc(unit.Required(), func(provider tfaddr.Provider) bool { return !unit.Lock.Has(provider) || l.Upgrade.moves(provider) })
	if err := unit.Resolver.CheckLocked(unit.Lock, staying); err != nil {
		return Plan{}, err
	}
	if reason := fallbackReason(unit); reason != "" {
		l.Log.Debug("the client writes the lock file", zap.String("unit", unit.Name), zap.String("reason", reason))
		next, plan.Bytes, err = l.ask(ctx, unit)
	} else if next, err = l.build(ctx, unit); err == nil {
		plan.Bytes = next.Bytes(unit.Client.OpenTofu)
	}
	if err == nil {
		err = l.checkRules(ctx, unit, next)
	}
	if err != nil {
		return Plan{}, err
	}
	l.Upgrade.see(next.Providers())
	plan.Changed, plan.Changes = !bytes.Equal(plan.Bytes, unit.LockBytes), l.changes(ctx, unit, next)
	return plan, nil
}

// checkRules judges the new file, whoever wrote it.
func (l *Locker) checkRules(ctx context.Context, unit *survey.Survey, next lockfile.File) error {
	required := slices.DeleteFunc(unit.Required(), func(provider tfaddr.Provider) bool { return !next.Has(provider) })
	if err := unit.Resolver.CheckLocked(next, required); err != nil {
		return err
	}
	return unit.Resolver.CheckSigners(ctx, unit.Lock, next, l.platforms(unit)[0])
}

func (l *Locker) platforms(unit *survey.Survey) []registry.Platform {
	if len(l.Platforms) == 0 {
		return []registry.Platform{unit.Client.Platform}
	}
	return l.Platforms
}

// fallbackReason says why the client must write the file, or is empty.
func fallbackReason(unit *survey.Survey) string {
	switch {
	case len(unit.Doubts) > 0:
		return unit.Doubts[0].String()
	case !unit.Client.Quirks.PredictableLocks:
		return "lock files have not been compared with those of " + unit.Client.String()
	}
	return ""
}

// build keeps the entries that nothing requires, as the client does: the state
// may need them.
func (l *Locker) build(ctx context.Context, unit *survey.Survey) (lockfile.File, error) {
	providers := unit.Required()
	entries, failures := make([]lockfile.Entry, len(providers)), make([]error, len(providers))
	var group sync.WaitGroup
	for i, provider := range providers {
		group.Go(func() { entries[i], failures[i] = l.entry(ctx, unit, provider) })
	}
	group.Wait()
	next := maps.Clone(unit.Lock)
	for i, provider := range providers {
		if errors.Is(failures[i], fetch.ErrLeftToClient) {
			l.Log.Warn(fmt.Sprintf(`%s: %v, so its entry is left as it is; lock it with "%s providers lock -fs-mirror"`, unit.Name, failures[i], unit.Client.Name()))
			failures[i] = nil
			continue
		}
		next[provider] = entries[i]
	}
	return next, errors.Join(failures...)
}

func (l *Locker) entry(ctx context.Context, unit *survey.Survey, provider tfaddr.Provider) (lockfile.Entry, error) {
	entry := lockfile.Entry{Constraints: unit.Providers[provider]}
	version, locked, err := unit.Locked(provider)
	if upgrade := l.Upgrade.moves(provider); !locked || upgrade {
		version, err = unit.Resolver.Choose(ctx, provider, entry.Constraints, upgrade)
	}
	if err != nil {
		return entry, err
	}
	entry.Version = version
	if old := unit.Lock[provider]; locked && old.Version == version {
		entry.Hashes = old.Hashes
	}

	found, failures := make([][]registry.Hash, len(l.platforms(unit))), make([]error, len(l.platforms(unit)))
	var group sync.WaitGroup
	for i, platform := range l.platforms(unit) {
		group.Go(func() {
			found[i], failures[i] = hashes(ctx, unit, registry.Package{Provider: provider, Version: version, Platform: platform}, entry.Checkable())
		})
	}
	group.Wait()
	// One cause, such as an outage, usually fails every platform.
	if failed := slices.IndexFunc(failures, func(err error) bool { return err != nil }); failed >= 0 {
		return entry, failures[failed]
	}
	added := slices.Concat(found...)
	if replaced(entry.Hashes, added) {
		l.Log.Warn(fmt.Sprintf("%s: %s %s now has none of the archives in %s. Like the client, lock adds the new hashes: find out why they changed before you commit them",
			unit.Name, provider, version, lockfile.Name))
	}
	entry.Hashes = slices.Concat(entry.Hashes, added)
	return entry, nil
}

// hashes returns what the client records on fetching one package.
func hashes(ctx context.Context, unit *survey.Survey, pkg registry.Package, locked []registry.Hash) ([]registry.Hash, error) {
	v, err := unit.Resolver.Verify(ctx, pkg, locked)
	if err != nil {
		return nil, err
	}
	hash, err := v.Source.View.TreeHash(ctx, v.Evidence)
	if err == nil && v.Verdict.Size != 0 { // only the archive can show its size
		_, _, err = v.FetchArchive(ctx)
	}
	if archive := v.Evidence.Digest.Hash(); unit.Client.Quirks.LocksMirrorArchives && slices.Contains(v.Evidence.MirrorHashes, archive) {
		return []registry.Hash{archive, hash}, err
	}
	return append(slices.Clone(v.Verdict.Hashes), hash), err
}

// replaced reports whether both sets name archives, and have none in common.
func replaced(old, added []registry.Hash) bool {
	ofArchive := func(hash registry.Hash) bool { _, ok := hash.Digest(); return ok }
	return slices.ContainsFunc(old, ofArchive) && slices.ContainsFunc(added, ofArchive) &&
		!slices.ContainsFunc(added, func(hash registry.Hash) bool { return slices.Contains(old, hash) })
}

// ask has the client write the file. Units that are known to need the same
// providers, and start from the same file, share one answer.
func (l *Locker) ask(ctx context.Context, unit *survey.Survey) (lockfile.File, []byte, error) {
	from := unit.LockBytes
	if l.Upgrade != nil {
		// The client picks anew each provider that the file lacks.
		staying := maps.Clone(unit.Lock)
		maps.DeleteFunc(staying, func(provider tfaddr.Provider, _ lockfile.Entry) bool { return l.Upgrade.moves(provider) })
		if from = nil; len(staying) > 0 {
			from = staying.Bytes(unit.Client.OpenTofu)
		}
	}
	run := func() ([]byte, error) { return unit.ClientLock(ctx, from, l.platforms(unit)) }
	if len(unit.Doubts) == 0 {
		key := fmt.Sprintf("%s %s %q %q %q", unit.Client, unit.Client.Platform, unit.Resolver.Alias, from, unit.Env)
		if len(unit.Resolver.Screen.Policy()) > 0 { // a unit's locked versions do not wait
			key += string(unit.LockBytes)
		}
		// A relative name is another CLI config in each unit, and may lead to other registries.
		if file := cmp.Or(unit.Env.Get("TF_CLI_CONFIG_FILE"), unit.Env.Get("TERRAFORM_CONFIG")); file != "" && !filepath.IsAbs(file) {
			key += " " + unit.Dir
		}
		for _, provider := range unit.Required() {
			key += fmt.Sprintf(" %s %q", provider, unit.Providers[provider])
		}
		shared, _ := l.asked.LoadOrStore(key, sync.OnceValues(run))
		run = shared.(func() ([]byte, error))
	}
	raw, err := run()
	if err != nil {
		return nil, nil, err
	}
	next, err := lockfile.Parse(lockfile.Name, raw)
	if err != nil || l.Upgrade == nil {
		return next, raw, err
	}
	for provider, old := range unit.Lock {
		if entry, required := next[provider]; !required {
			next[provider] = old
		} else if entry.Version == old.Version {
			entry.Hashes = slices.Concat(entry.Hashes, old.Hashes)
			next[provider] = entry
		}
	}
	return next, next.Bytes(unit.Client.OpenTofu), nil
}
