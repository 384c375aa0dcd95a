package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/remedy"
)

// Mirror is an upstream network mirror. Mirrors sign nothing, so its evidence
// is marked Mirrored.
type Mirror struct {
	client *Client
	base   *url.URL
}

// Mirror returns the source that asks the network mirror at base, with the
// token of the mirror's host.
func (c *Client) Mirror(base *url.URL) *Mirror {
	folder := *base
	if !strings.HasSuffix(folder.Path, "/") {
		folder = *base.JoinPath("/")
	}
	folder.RawQuery = "" // the clients never send it, and Via leaves it out
	return &Mirror{client: c, base: &folder}
}

// Via names the source in the cache's keys: a short hash of the mirror's URL.
func (m *Mirror) Via() string { return shortHash(site(m.base) + path.Join("/", m.base.Path)) }

// Fixed returns no services, and always true: a mirror needs no discovery.
func (m *Mirror) Fixed(host svchost.Hostname) (Services, bool) { return Services{Host: host}, true }

// Discover is [Mirror.Fixed]. It makes no request.
func (m *Mirror) Discover(_ context.Context, host svchost.Hostname) (Services, error) {
	return Services{Host: host}, nil
}

func (m *Mirror) get(ctx context.Context, provider tfaddr.Provider, file string, spec documentSpec) (document, error) {
	r := request{url: m.base.JoinPath(provider.Hostname.String(), provider.Namespace, provider.Type, file), userSites: []string{site(m.base)}}
	var err error
	if r.token, err = m.client.token(ctx, hostOf(m.base)); err != nil {
		return document{}, fmt.Errorf("getting the token for %s: %w", m.base.Host, err)
	}
	spec.limit, spec.needsJSON = maxJSON, true
	return m.client.fetch(ctx, r, spec)
}

// Versions lists a provider's versions, with no platforms. Like the clients,
// it skips entries that are not versions.
func (m *Mirror) Versions(ctx context.Context, _ Services, provider tfaddr.Provider) (VersionList, error) {
	notFound := remedy.Add(fmt.Errorf("provider %s %w at the mirror %s", provider, ErrNotFound, m.base.Host), "check its source address")
	doc, err := m.get(ctx, provider, "index.json", documentSpec{what: "the version list", notFound: notFound})
	if err != nil {
		return VersionList{}, err
	}
	list, err := parseMirrorIndex(doc.body)
	return list, doc.malformed(err)
}

func parseMirrorIndex(raw []byte) (VersionList, error) {
	var index struct {
		Versions map[string]struct{} `json:"versions"`
	}
	if err := json.Unmarshal(raw, &index); err != nil {
		return VersionList{}, fmt.Errorf("the version list is not valid: %w", err)
	}
	var packages []Package
	for _, text := range slices.Sorted(maps.Keys(index.Versions)) {
		if version, err := ParseVersion(text); err == nil {
			packages = append(packages, Package{Version: version})
		}
	}
	return NewVersionList(packages), nil
}

// Evidence fetches the hashes that the mirror gives for a package.
func (m *Mirror) Evidence(ctx context.Context, _ Services, pkg Package) (Evidence, error) {
	notFound := noPackage(pkg, "the mirror "+m.base.Host)
	doc, err := m.get(ctx, pkg.Provider, pkg.Version.String()+".json", documentSpec{what: "the list of archives", notFound: notFound})
	if err != nil {
		return Evidence{}, err
	}
	evidence, listed, err := parseMirrorArchives(pkg, doc.url, doc.body)
	if err != nil {
		return Evidence{}, doc.malformed(err)
	}
	if !listed {
		return Evidence{}, notFound
	}
	evidence.askedAt = m.base.String()
	return evidence, nil
}

// parseMirrorArchives reads the "<version>.json" that was found at from.
func parseMirrorArchives(pkg Package, from *url.URL, raw []byte) (evidence Evidence, listed bool, err error) {
	var reply struct {
		Archives map[string]*struct {
			URL    string `json:"url"`
			Hashes []Hash `json:"hashes"`
		} `json:"archives"`
	}
	if err := json.Unmarshal(raw, &reply); err != nil {
		return Evidence{}, false, fmt.Errorf("the list of archives is not valid: %w", err)
	}
	archive := reply.Archives[pkg.Platform.String()]
	if archive == nil {
		return Evidence{}, false, nil
	}
	evidence = Evidence{
		Package:      pkg,
		Filename:     pkg.ArchiveName(),
		Mirrored:     true,
		MirrorHashes: archive.Hashes,
	}
	if evidence.archive, err = parseWebURL(from, archive.URL); err != nil {
		return Evidence{}, false, fmt.Errorf("the archive's URL %w", err)
	}
	digests := map[Digest]bool{}
	for _, hash := range archive.Hashes {
		if !hash.wellFormed() {
			return Evidence{}, false, fmt.Errorf("the archive's hash %q has no scheme", hash)
		}
		if digest, ok := hash.Digest(); ok {
			digests[digest], evidence.Digest = true, digest
		}
	}
	if len(digests) > 1 {
		evidence.Digest = Digest{}
	}
	return evidence, true, nil
}

// Download writes the archive to sink. The caller checks its hashes.
func (m *Mirror) Download(ctx context.Context, services Services, evidence Evidence, sink Sink) error {
	r := request{userSites: []string{site(m.base)}, startTimeout: m.client.startTimeout(true), netrcFile: m.client.options.NetrcFile}
	if evidence.askedAt == m.base.String() {
		r.url = evidence.archive
	}
	return m.client.newDownload(r, sink, func(ctx context.Context) (*url.URL, error) {
		now, err := m.Evidence(ctx, services, evidence.Package)
		if err != nil {
			return nil, err
		}
		return now.archive, evidence.checkSameArchive(now)
	}).run(ctx)
}
