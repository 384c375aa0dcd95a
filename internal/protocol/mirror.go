package protocol

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
)

// The provider network mirror protocol.

func (h *Handlers) mirrorIndex(w *Response, r *http.Request) ([]byte, error) {
	list, err := h.listVersions(w, r)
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

func (h *Handlers) mirrorArchives(w *Response, r *http.Request) ([]byte, error) {
	text, isJSON := strings.CutSuffix(param(r, "file"), ".json")
	if !isJSON {
		return nil, Malformed(errors.New("a mirror's files are index.json and <version>.json"))
	}
	builds, err := h.builds(r, text)
	// A 404 here would stop the client from trying its other installation methods.
	if err != nil && !isMissing(err) {
		return nil, err
	}
	w.Err = err
	archives := map[registry.Platform]mirrorArchive{}
	for _, b := range builds {
		archive := mirrorArchive{URL: h.link(w, r, providerFilePath(b.Package, b.Digest, b.Package.ArchiveName())), Hashes: b.MirrorHashes}
		if !b.Mirrored && b.Digest != (registry.Digest{}) {
			// An "h1:" beside it would make the client inflate the archive once more.
			archive.Hashes = []registry.Hash{b.Digest.Hash()}
		}
		archives[b.Package.Platform] = archive
	}
	return json.Marshal(map[string]map[registry.Platform]mirrorArchive{"archives": archives})
}

// builds says what is known of each platform's archive of the requested version.
func (h *Handlers) builds(r *http.Request, versionText string) ([]registry.Evidence, error) {
	provider, err := h.requestedProvider(r)
	if err != nil {
		return nil, err
	}
	version, err := provider.parseVersion(versionText)
	if err != nil {
		return nil, err
	}
	if h.platform != (registry.Platform{}) {
		pkg := registry.Package{Provider: provider.Address, Version: version, Platform: h.platform}
		evidence, err := provider.View.Evidence(r.Context(), pkg, h.Choose(pkg))
		if err != nil {
			return nil, err
		}
		return []registry.Evidence{evidence}, nil
	}
	list, err := provider.Versions(r.Context(), cache.Freshness{Need: version})
	if err != nil || !list.Has(version) {
		return nil, err
	}
	return allBuilds(r.Context(), provider, version, list.Platforms(version))
}

// allBuilds names every platform's archive, because the mirror protocol does not say
// which one the caller needs. Cached builds come first, since those will be served. The
// rest are read from one signed checksum file, which saves three requests for each.
func allBuilds(ctx context.Context, provider Provider, version versions.Version, listed []registry.Platform) ([]registry.Evidence, error) {
	pkg := func(platform registry.Platform) registry.Package {
		return registry.Package{Provider: provider.Address, Version: version, Platform: platform}
	}
	cached, err := provider.View.CachedPlatforms(ctx, provider.Address, version)
	if err != nil {
		return nil, err
	}
	found, failures := make([]registry.Evidence, len(cached)), make([]error, len(cached))
	var lookups sync.WaitGroup
	for i, platform := range cached {
		lookups.Go(func() {
			if evidence, err := provider.View.Evidence(ctx, pkg(platform), cache.Choice{}); err == nil {
				found[i] = evidence
			} else if filesys.Failed(err) { // after any other failure, it is treated like one that is not cached
				failures[i] = err
			}
		})
	}
	lookups.Wait()
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(e registry.Evidence) bool { return e.Package.Provider.IsZero() })
	have := func(platform registry.Platform) bool {
		return slices.ContainsFunc(found, func(e registry.Evidence) bool { return e.Package.Platform == platform })
	}

	for _, platform := range likeliestFirst(listed) {
		if len(found) > 0 {
			break
		}
		evidence, err := provider.View.Evidence(ctx, pkg(platform), cache.Choice{})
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
