package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/tf/hostalias"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// sharedFor is how long units share a version list or a verdict, which keeps
// an estate of any size to one request and one signature check for each.
const sharedFor = time.Minute

// wish is what a unit asks of one provider.
type wish struct {
	constraints lockfile.Constraints
	entry       lockfile.Entry
	locked      bool // entry is from the lock file
	upgrade     bool
}

func (w wish) keepsVersion() bool { return w.locked && !w.upgrade }

// lockedHashes are those of which a package of this version must match one.
func (w wish) lockedHashes(version versions.Version) []registry.Hash {
	if !w.locked || w.entry.Version != version {
		return nil
	}
	return w.entry.Checkable()
}

type wishKey struct {
	profile  *profile
	alias    hostalias.Alias
	provider tfaddr.Provider
	wish     string
}

func (u *unit) wishKey(provider tfaddr.Provider, w wish) wishKey {
	return wishKey{u.profile, u.alias, provider, fmt.Sprint(w.constraints, w.entry.Version, w.entry.Hashes, w.upgrade)}
}

// fetched is a verified package, unpacked in the cache.
type fetched struct {
	proof
	// pkg is the package as the unit names it, which under an alias the evidence does not.
	pkg    registry.Package
	source source
	tree   cache.Tree
}

type proof struct {
	evidence registry.Evidence
	verdict  registry.Verdict
}

// fetchAll fetches side by side. It returns what it got, and what went wrong.
func (u *unit) fetchAll(ctx context.Context, wishes map[tfaddr.Provider]wish) (map[tfaddr.Provider]*fetched, error) {
	var (
		mu       sync.Mutex
		group    sync.WaitGroup
		failures []error
	)
	all := map[tfaddr.Provider]*fetched{}
	for provider, w := range wishes {
		group.Go(func() {
			f, err := u.fetchOnce(ctx, provider, w)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures = append(failures, err)
			} else {
				all[provider] = f
			}
		})
	}
	group.Wait()
	return all, errors.Join(failures...)
}

// fetchOnce does not repeat a fetch that has failed for this call.
func (u *unit) fetchOnce(ctx context.Context, provider tfaddr.Provider, w wish) (*fetched, error) {
	key := u.wishKey(provider, w)
	if failure, failed := u.failures.Load(key); failed {
		return nil, failure.(error)
	}
	f, err := u.fetch(ctx, provider, w)
	if err != nil {
		u.failures.Store(key, err)
	}
	return f, err
}

// fetch picks the version that the client would, and brings it into the cache.
// A locked version that is cached costs no request.
func (u *unit) fetch(ctx context.Context, provider tfaddr.Provider, w wish) (*fetched, error) {
	sources, err := u.sources(provider)
	if err != nil {
		return nil, err
	}
	// The client asks its first source for the package, whichever listed it.
	f := &fetched{source: sources[0]}
	pkg := registry.Package{Provider: provider, Platform: u.client.Platform}
	if w.keepsVersion() {
		pkg.Version, err = u.confirm(ctx, f.source, provider, w)
	} else {
		pkg.Version, err = u.choose(ctx, sources, provider, w)
	}
	if err != nil {
		return nil, err
	}
	f.pkg = pkg
	if f.proof, err = u.prove(ctx, f.source, pkg, w.lockedHashes(pkg.Version)); err != nil {
		return nil, err
	}
	if f.tree, err = f.source.view.Tree(ctx, f.evidence); err != nil {
		return nil, err
	}
	u.looked.Add(f.tree.ArchiveSize)
	return f, nil
}

// confirm returns the locked version, if the client would go on with it.
func (u *unit) confirm(ctx context.Context, from source, provider tfaddr.Provider, w wish) (versions.Version, error) {
	version := w.entry.Version
	if !w.constraints.Allows(version) {
		return version, fmt.Errorf("the locked %s %s does not meet %q", provider, version, w.constraints)
	}
	listed, err := u.list(ctx, []source{from}, provider, cache.Freshness{Need: version})
	if err == nil && !slices.Contains(listed, version) {
		err = u.explain(ctx, from, provider, versions.List{version}, fmt.Errorf("the locked %s %s is not on offer", provider, version))
	}
	return version, err
}

// choose picks from the sources' merged lists.
func (u *unit) choose(ctx context.Context, sources []source, provider tfaddr.Provider, w wish) (versions.Version, error) {
	freshness := cache.Freshness{Refresh: w.upgrade}
	for {
		listed, err := u.list(ctx, sources, provider, freshness)
		if err != nil {
			return versions.Unspecified, err
		}
		if version, ok := w.constraints.Newest(listed); ok {
			return version, nil
		}
		if freshness.Refresh {
			return versions.Unspecified, u.explain(ctx, sources[0], provider, w.constraints.Named(), fmt.Errorf("no version of %s meets %q", provider, w.constraints))
		}
		freshness.Refresh = true // it may have been released since the list was fetched
	}
}

// withheld says why a version that may well exist is not listed. The client
// sees only the list, and would have its user look for another mistake.
type withheld struct{ error }

// explain adds the reason to missing, if there is one that the client cannot know.
func (u *unit) explain(ctx context.Context, from source, provider tfaddr.Provider, wanted versions.List, missing error) error {
	if u.options.Cache.Offline() {
		return withheld{fmt.Errorf("%w in the cache, and %s", missing, cache.OfflineAdvice)}
	}
	for _, version := range wanted {
		_, err := u.prove(ctx, from, registry.Package{Provider: provider, Version: version, Platform: u.client.Platform}, nil)
		if denied, ok := errors.AsType[*registry.DeniedError](err); ok && denied.Reason != "" {
			return withheld{fmt.Errorf("%w: %w", missing, denied)}
		}
	}
	return missing
}

type listKey struct {
	view      *cache.View
	provider  tfaddr.Provider
	freshness cache.Freshness
}

func (u *unit) list(ctx context.Context, sources []source, provider tfaddr.Provider, freshness cache.Freshness) (all versions.List, _ error) {
	for _, source := range sources {
		list, err := u.lists.get(ctx, listKey{source.view, source.address(provider), freshness}, sharedFor, func() (registry.VersionList, error) {
			return source.view.Versions(ctx, source.address(provider), freshness)
		})
		if errors.Is(err, registry.ErrNotFound) && len(sources) > 1 {
			continue
		}
		if err != nil {
			return nil, err
		}
		if invalid := list.Invalid(); len(invalid) > 0 && u.client.OpenTofu && !source.isMirror() {
			return nil, fmt.Errorf("the registry lists %q as a version of %s", invalid[0], provider)
		}
		for _, warning := range list.Warnings() {
			u.once.Warn(fmt.Sprintf("the registry says of %s: %q", provider, warning))
		}
		all = append(all, list.Versions()...)
	}
	return all, nil
}

type proofKey struct {
	view   *cache.View
	pkg    registry.Package
	policy registry.Policy
	hashes string
}

func (u *unit) prove(ctx context.Context, from source, pkg registry.Package, hashes []registry.Hash) (proof, error) {
	pkg.Provider = from.address(pkg.Provider)
	policy := u.client.Policy(u.call.Env)
	return u.proofs.get(ctx, proofKey{from.view, pkg, policy, fmt.Sprint(hashes)}, sharedFor, func() (p proof, err error) {
		if p.evidence, err = from.view.Evidence(ctx, pkg, cache.Choice{Policy: policy, Hashes: hashes}); err == nil {
			p.verdict, err = p.evidence.Verify(policy)
		}
		return p, err
	})
}
