package install

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/hostalias"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// Resolver finds versions and packages where one unit's client would, for any
// platform, and installs nothing. For a provider in which the cache has no
// part, its errors match [ErrLeftToClient].
type Resolver struct{ unit *unit }

// Resolver returns the resolver for a client in this call's folder and environment.
func (s *Session) Resolver(ctx context.Context, call client.Call) (Resolver, error) {
	u, err := s.unit(ctx, call)
	if err != nil {
		return Resolver{}, err
	}
	if _, redirected := u.config.Hosts()[u.alias.From]; redirected {
		u.alias = hostalias.Alias{} // a doubt is then only about the token
	}
	return Resolver{u}, nil
}

// Client is the client that the resolver answers for.
func (r Resolver) Client() *client.Client { return r.unit.client }

// Alias is what localterraform.com stands for in the unit.
func (r Resolver) Alias() hostalias.Alias { return r.unit.alias }

// OutsideUnits returns the resolver for addresses and lock files that come with no backend.
func (s *Session) OutsideUnits(ctx context.Context, call client.Call) (Resolver, error) {
	r, err := s.Resolver(ctx, call)
	if err == nil && r.unit.config.Hosts()[hostalias.Generic] == nil {
		r.unit.alias = hostalias.Alias{From: hostalias.Generic, Doubt: "that depends on a unit's backend; name the unit's folder"}
	}
	return r, err
}

// Run is [Session.Run] for a call that works on a copy of the unit, or in another
// data folder, and that must reach the same registries.
func (r Resolver) Run(ctx context.Context, call client.Call) (exit int, err error) {
	u, err := r.unit.Session.unit(ctx, call)
	if err != nil {
		return 1, err
	}
	u.alias, u.profile = r.unit.alias, r.unit.profile
	// Git's settings can depend on the folder. The unit's data folder is not made for them.
	u.gitPlace = r.unit.data
	if _, err := os.Stat(u.gitPlace); err != nil {
		u.gitPlace = r.unit.root
	}
	return u.runDownloading(ctx)
}

// Serves returns a provider's address at its registry, if the cache has a part in getting it.
func (r Resolver) Serves(provider tfaddr.Provider) (tfaddr.Provider, error) {
	sources, err := r.unit.sources(provider)
	if err != nil {
		return provider, err
	}
	return sources[0].address(provider), nil
}

// Choose returns the newest version that the constraints allow. With refresh,
// it trusts no version list that was cached before this session.
func (r Resolver) Choose(ctx context.Context, provider tfaddr.Provider, constraints lockfile.Constraints, refresh bool) (versions.Version, error) {
	sources, err := r.unit.sources(provider)
	if err != nil {
		return versions.Unspecified, err
	}
	return r.unit.choose(ctx, sources, provider, wish{constraints: constraints, upgrade: refresh})
}

// Proven is a package whose evidence has passed the client's rules.
type Proven struct {
	// View is where to get its archive, tree or hash.
	View     *cache.View
	Evidence registry.Evidence
	// Recorded are the hashes that the client locks beside the package's own "h1:".
	Recorded []registry.Hash
	// Size is what the client expects of the archive, or 0.
	Size int64
}

// Prove fetches and judges a package's evidence. The hashes are a lock file's,
// and choose among the builds of a republished version.
func (r Resolver) Prove(ctx context.Context, pkg registry.Package, hashes []registry.Hash) (Proven, error) {
	sources, err := r.unit.sources(pkg.Provider)
	if err != nil {
		return Proven{}, err
	}
	p, err := r.unit.prove(ctx, sources[0], pkg, hashes)
	proven := Proven{View: sources[0].view, Evidence: p.evidence, Recorded: p.verdict.Hashes, Size: p.verdict.Size}
	if archive := p.evidence.Digest.Hash(); r.unit.client.Quirks.LocksMirrorArchives && slices.Contains(p.evidence.MirrorHashes, archive) {
		proven.Recorded = []registry.Hash{archive}
	}
	return proven, err
}

// Fetch brings the archive into the cache, and returns its digest and size.
func (p Proven) Fetch(ctx context.Context) (digest registry.Digest, size int64, _ error) {
	archive, err := p.View.Archive(ctx, p.Evidence)
	if err != nil {
		return digest, 0, err
	}
	defer archive.Close()
	if digest = p.Evidence.Digest; digest != (registry.Digest{}) {
		size, err = archive.Seek(0, io.SeekEnd)
	} else { // a mirror named none
		sum := sha256.New()
		size, err = io.Copy(sum, archive)
		digest = registry.Digest(sum.Sum(nil))
	}
	if err == nil && p.Size != 0 && p.Size != size {
		err = &registry.VerifyError{Package: p.Evidence.Package, Reason: fmt.Sprintf("the archive has %d bytes, and the registry says %d", size, p.Size)}
	}
	return digest, size, err
}
