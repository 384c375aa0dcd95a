package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/registry"
)

// The provider network mirror protocol.

func (p *protocols) mirrorIndex(x *exchange, r *http.Request) ([]byte, error) {
	list, err := p.listing(x, r)
	if err != nil {
		return nil, err
	}
	listed := map[string]struct{}{}
	for _, version := range list.Versions() {
		listed[version.String()] = struct{}{}
	}
	return json.Marshal(map[string]map[string]struct{}{"versions": listed})
}

type mirrorArchive struct {
	URL    string          `json:"url"`
	Hashes []registry.Hash `json:"hashes,omitempty"`
}

func (p *protocols) mirrorArchives(x *exchange, r *http.Request) ([]byte, error) {
	text, isJSON := strings.CutSuffix(param(r, "file"), ".json")
	if !isJSON {
		return nil, malformed(errors.New("a mirror's files are index.json and <version>.json"))
	}
	builds, err := p.builds(r, text)
	// A 404 here would stop the client from trying its other installation methods.
	if err != nil && !isMissing(err) {
		return nil, err
	}
	x.err = err
	archives := map[registry.Platform]mirrorArchive{}
	for _, b := range builds {
		archive := mirrorArchive{URL: p.link(x, r, providerFilePath(b.Package, b.Digest, b.Package.ArchiveName())), Hashes: b.MirrorHashes}
		if !b.Mirrored && b.Digest != (registry.Digest{}) {
			// An "h1:" beside it would make the client inflate the archive once more.
			archive.Hashes = []registry.Hash{b.Digest.Hash()}
		}
		archives[b.Package.Platform] = archive
	}
	return json.Marshal(map[string]map[registry.Platform]mirrorArchive{"archives": archives})
}

// builds says what is known of each platform's archive of the requested version.
func (p *protocols) builds(r *http.Request, versionText string) ([]registry.Evidence, error) {
	provider, err := p.requested(r)
	if err != nil {
		return nil, err
	}
	version, err := provider.version(versionText)
	if err != nil {
		return nil, err
	}
	if p.platform != (registry.Platform{}) {
		pkg := registry.Package{Provider: provider.address, Version: version, Platform: p.platform}
		evidence, err := provider.view.Evidence(r.Context(), pkg, p.choose(pkg))
		if err != nil {
			return nil, err
		}
		return []registry.Evidence{evidence}, nil
	}
	list, err := provider.versions(r.Context(), cache.Freshness{Need: version})
	if err != nil || !list.Has(version) {
		return nil, err
	}
	return allBuilds(r.Context(), provider, version, list.Platforms(version))
}

// allBuilds does not know the caller's platform, so it must name them all. One
// signed checksum file covers them, which spares the origin three requests for
// each. What the cache already holds comes first, since that is what it serves.
func allBuilds(ctx context.Context, provider offer, version versions.Version, listed []registry.Platform) ([]registry.Evidence, error) {
	pkg := func(platform registry.Platform) registry.Package {
		return registry.Package{Provider: provider.address, Version: version, Platform: platform}
	}
	held := provider.view.CachedPlatforms(ctx, provider.address, version)
	found := make([]registry.Evidence, len(held))
	var lookups sync.WaitGroup
	for i, platform := range held {
		// One that fails is then treated like any that is not cached.
		lookups.Go(func() {
			if evidence, err := provider.view.Evidence(ctx, pkg(platform), cache.Choice{}); err == nil {
				found[i] = evidence
			}
		})
	}
	lookups.Wait()
	found = slices.DeleteFunc(found, func(e registry.Evidence) bool { return e.Package.Provider.IsZero() })
	have := func(platform registry.Platform) bool {
		return slices.ContainsFunc(found, func(e registry.Evidence) bool { return e.Package.Platform == platform })
	}

	for _, platform := range likeliestFirst(listed) {
		if len(found) > 0 {
			break
		}
		evidence, err := provider.view.Evidence(ctx, pkg(platform), cache.Choice{})
		if err == nil {
			found = append(found, evidence)
		} else if !isMissing(err) {
			return nil, err
		}
	}
	for _, evidence := range slices.Clone(found) {
		for platform, digest := range siblings(evidence) {
			if !have(platform) && (len(listed) == 0 || slices.Contains(listed, platform)) {
				found = append(found, registry.Evidence{Package: pkg(platform), Digest: digest})
			}
		}
	}
	// Some registries sign each platform apart. Such an archive is still
	// verified before it is served, and the client checks it against its lock file.
	for _, platform := range listed {
		if len(found) > 0 && !have(platform) {
			found = append(found, registry.Evidence{Package: pkg(platform)})
		}
	}
	return found, nil
}

// likeliestFirst orders the platforms to ask the origin about. Some list none.
func likeliestFirst(listed []registry.Platform) []registry.Platform {
	common := []registry.Platform{
		{OS: "linux", Arch: "amd64"}, {OS: "linux", Arch: "arm64"}, {OS: "darwin", Arch: "arm64"},
		{OS: "darwin", Arch: "amd64"}, {OS: "windows", Arch: "amd64"},
	}
	if len(listed) == 0 {
		return common
	}
	common = slices.DeleteFunc(common, func(p registry.Platform) bool { return !slices.Contains(listed, p) })
	return append(common, slices.DeleteFunc(slices.Clone(listed), func(p registry.Platform) bool { return slices.Contains(common, p) })...)
}

// siblings reads verified checksums for the archives that are named like this
// one, but for their platform.
func siblings(evidence registry.Evidence) map[registry.Platform]registry.Digest {
	stem, conventional := strings.CutSuffix(evidence.Filename, evidence.Package.Platform.String()+".zip")
	if !conventional {
		return nil
	}
	digests := map[registry.Platform]registry.Digest{}
	for line := range strings.Lines(string(evidence.Sums)) {
		fields := strings.Fields(line)
		if len(fields) != 2 || !strings.HasPrefix(fields[1], stem) || !strings.HasSuffix(fields[1], ".zip") {
			continue
		}
		digest, badDigest := registry.ParseDigest(fields[0])
		platform, badPlatform := registry.ParsePlatform(strings.TrimSuffix(fields[1][len(stem):], ".zip"))
		if _, seen := digests[platform]; badDigest == nil && badPlatform == nil && !seen {
			digests[platform] = digest
		}
	}
	return digests
}
