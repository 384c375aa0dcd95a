package fetch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/install/resolve"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/tf/hostalias"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// Verified is a package whose evidence has passed the client's rules. Its
// archive may not have been fetched yet.
type Verified struct {
	Source   Source
	Evidence registry.Evidence
	Verdict  registry.Verdict
}

// Package is a verified package, unpacked in the cache.
type Package struct {
	// Package is as the unit names it. Under an alias, the evidence has another host.
	registry.Package
	Verified
	Tree cache.Tree
}

type requestKey struct {
	profile     *Profile
	alias       hostalias.Alias
	provider    tfaddr.Provider
	requirement string
}

func (f *Fetcher) key(provider tfaddr.Provider, r resolve.Requirement) requestKey {
	return requestKey{f.Profile, f.Alias, provider, fmt.Sprint(r.Constraints, r.Entry.Version, r.Entry.Hashes, r.Upgrade)}
}

// Prefetch starts fetching in the background. Whoever needs a package asks for
// it again, and only then sees any error.
func (f *Fetcher) Prefetch(required map[tfaddr.Provider]resolve.Requirement) {
	for provider, r := range required {
		f.prefetched.Start(f.Background, f.key(provider, r), func(ctx context.Context) (*Package, error) { return f.Fetch(ctx, provider, r) })
	}
}

// FetchAll fetches side by side. It returns what it got, and what went wrong. A
// fetch that has failed in an earlier FetchAll is not tried again.
func (f *Fetcher) FetchAll(ctx context.Context, required map[tfaddr.Provider]resolve.Requirement) (_ map[tfaddr.Provider]*Package, failures error) {
	var mu sync.Mutex
	var group sync.WaitGroup
	all := map[tfaddr.Provider]*Package{}
	for provider, r := range required {
		group.Go(func() {
			var pkg *Package
			earlier, _ := f.failures.Load(f.key(provider, r))
			err, failed := earlier.(error)
			if !failed {
				pkg, err = f.Fetch(ctx, provider, r)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				f.failures.Store(f.key(provider, r), err)
				failures = errors.Join(failures, err)
			} else {
				all[provider] = pkg
			}
		})
	}
	group.Wait()
	return all, failures
}

// Fetch picks the version that the client would, and brings it into the cache.
// A locked version that is cached costs no request.
func (f *Fetcher) Fetch(ctx context.Context, provider tfaddr.Provider, r resolve.Requirement) (_ *Package, err error) {
	p := &Package{Package: registry.Package{Provider: provider, Version: r.Entry.Version, Platform: f.Client.Platform}}
	if r.KeepsVersion() {
		err = f.checkLocked(ctx, provider, r)
	} else {
		p.Version, err = f.Choose(ctx, provider, r.Constraints, r.Upgrade)
	}
	if err != nil {
		return nil, err
	}
	if p.Verified, err = f.Verify(ctx, p.Package, r.LockedHashes(p.Version)); err != nil {
		return nil, err
	}
	if p.Tree, err = p.Source.View.Tree(ctx, p.Evidence); err != nil {
		return nil, err
	}
	f.FetchedBytes.Add(p.Tree.ArchiveSize)
	return p, nil
}

// checkLocked returns nil if the client would go on with the locked version.
func (f *Fetcher) checkLocked(ctx context.Context, provider tfaddr.Provider, r resolve.Requirement) error {
	sources, err := f.Sources(provider)
	if err != nil {
		return err
	}
	version := r.Entry.Version
	if !r.Constraints.Allows(version) {
		return fmt.Errorf("the locked %s %s does not meet %q", provider, version, r.Constraints)
	}
	lists, err := f.list(ctx, sources[:1], provider, cache.Freshness{Need: version})
	if err == nil && !lists[0].Has(version) {
		err = f.explainMissing(ctx, provider, versions.List{version}, fmt.Errorf("the locked %s %s is not on offer", provider, version))
	} else if err == nil {
		f.warnIfWithdrawn(provider, lists[0].VersionList, version)
	}
	return err
}

// Choose returns the newest version that the constraints allow, among those of
// all sources. With refresh, it trusts no list that was cached before this run.
func (f *Fetcher) Choose(ctx context.Context, provider tfaddr.Provider, constraints lockfile.Constraints, refresh bool) (versions.Version, error) {
	sources, err := f.Sources(provider)
	if err != nil {
		return versions.Unspecified, err
	}
	if err := f.checkAnyVersion(provider); err != nil {
		return versions.Unspecified, err
	}
	lists, err := f.list(ctx, sources, provider, cache.Freshness{Refresh: refresh})
	if err != nil {
		return versions.Unspecified, err
	}
	var offered versions.List
	var heldBack error
	for _, list := range lists {
		list.VersionList = f.Relisted(provider, list.VersionList, func() lockfile.Constraints { return constraints }, false)
		screened, err := f.Offered(ctx, list.source.View, list.source.Address(provider), list.VersionList, constraints)
		if err != nil {
			return versions.Unspecified, err
		}
		offered, heldBack = append(offered, screened.Offered...), cmp.Or(heldBack, screened.PassedOver(newestOf(constraints)))
	}
	if version, ok := constraints.Newest(offered); ok {
		return version, nil
	}
	if !refresh { // it may have been released since the list was fetched
		return f.Choose(ctx, provider, constraints, true)
	}
	if heldBack != nil {
		return versions.Unspecified, WithheldError{fmt.Errorf("no version of %s that may be chosen meets %q: %w", provider, constraints, heldBack)}
	}
	return versions.Unspecified, f.explainMissing(ctx, provider, constraints.Named(), fmt.Errorf("no version of %s meets %q", provider, constraints))
}

// WithheldError says why a version that may well exist is not listed. The client
// sees only the list, and would have its user look for another mistake.
type WithheldError struct{ error }

// explainMissing adds the reason to missing, if there is one that the client cannot know.
func (f *Fetcher) explainMissing(ctx context.Context, provider tfaddr.Provider, wanted versions.List, missing error) error {
	if trouble := f.Cache.Store.BucketTrouble(); trouble != nil && f.Cache.Offline() {
		return WithheldError{fmt.Errorf("%w in the cache folder, and the bucket may have it: %w", missing, trouble)}
	}
	if f.Cache.Offline() {
		return WithheldError{fmt.Errorf("%w in the cache, and %s", missing, cache.OfflineAdvice)}
	}
	for _, version := range wanted {
		_, err := f.Verify(ctx, registry.Package{Provider: provider, Version: version, Platform: f.Client.Platform}, nil)
		if rules.IsRefusal(err) {
			return WithheldError{fmt.Errorf("%w: %w", missing, err)}
		}
		if denied, ok := errors.AsType[*registry.DeniedError](err); ok && denied.Reason != "" {
			return WithheldError{fmt.Errorf("%w: %w", missing, denied)}
		}
	}
	return missing
}

type listKey struct {
	view      *cache.View
	provider  tfaddr.Provider
	freshness cache.Freshness
}

// sourceList is the versions that one source has.
type sourceList struct {
	registry.VersionList
	source Source
}

// list leaves out a source that lacks the provider, unless it is the only one.
func (f *Fetcher) list(ctx context.Context, sources []Source, provider tfaddr.Provider, freshness cache.Freshness) (all []sourceList, _ error) {
	for _, source := range sources {
		list, err := f.lists.Do(ctx, listKey{source.View, source.Address(provider), freshness}, func() (registry.VersionList, error) {
			return source.View.Versions(ctx, source.Address(provider), freshness)
		})
		if errors.Is(err, registry.ErrNotFound) && len(sources) > 1 {
			continue
		}
		if err != nil {
			return nil, err
		}
		if invalid := list.Invalid(); len(invalid) > 0 && f.Client.OpenTofu && !source.isMirror() {
			return nil, fmt.Errorf("the registry lists %q as a version of %s", invalid[0], provider)
		}
		for _, warning := range list.Warnings() {
			f.Log.Warn(fmt.Sprintf("the registry says of %s: %q", provider, warning))
		}
		all = append(all, sourceList{list, source})
	}
	return all, nil
}

type verifiedKey struct {
	view   *cache.View
	pkg    registry.Package
	policy registry.Policy
	hashes string
}

// Verify fetches and judges a package's evidence, for any platform. The hashes
// are a lock file's, and choose among the builds of a republished version.
func (f *Fetcher) Verify(ctx context.Context, pkg registry.Package, hashes []registry.Hash) (Verified, error) {
	if err := f.CheckRules(pkg.Provider, pkg.Version); err != nil {
		return Verified{}, err
	}
	return f.verify(ctx, pkg, hashes)
}

// verify is [Fetcher.Verify] without the rules.
func (f *Fetcher) verify(ctx context.Context, pkg registry.Package, hashes []registry.Hash) (Verified, error) {
	sources, err := f.Sources(pkg.Provider)
	if err != nil {
		return Verified{}, err
	}
	from, policy := sources[0], f.Client.Policy(f.Env) // the client asks its first source, whichever listed the version
	pkg.Provider = from.Address(pkg.Provider)
	v, err := f.verified.Do(ctx, verifiedKey{from.View, pkg, policy, fmt.Sprint(hashes)}, func() (v Verified, err error) {
		if v.Evidence, err = from.View.Evidence(ctx, pkg, cache.Choice{Policy: policy, Hashes: hashes}); err == nil {
			v.Verdict, err = v.Evidence.Verify(policy)
		}
		return v, err
	})
	v.Source = from
	return v, err
}

// FetchArchive brings the archive into the cache, and returns its digest and size.
func (v Verified) FetchArchive(ctx context.Context) (digest registry.Digest, size int64, _ error) {
	archive, err := v.Source.View.Archive(ctx, v.Evidence)
	if err != nil {
		return digest, 0, err
	}
	defer archive.Close()
	if digest = v.Evidence.Digest; digest != (registry.Digest{}) {
		size, err = archive.Seek(0, io.SeekEnd)
	} else { // a mirror named none
		sum := sha256.New()
		size, err = io.Copy(sum, archive)
		digest = registry.Digest(sum.Sum(nil))
	}
	if want := v.Verdict.Size; err == nil && want != 0 && want != size {
		err = &registry.VerifyError{Package: v.Evidence.Package, Reason: fmt.Sprintf("the archive has %d bytes, and the registry says %d", size, want)}
	}
	return digest, size, err
}
