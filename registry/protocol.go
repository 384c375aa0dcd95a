package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// protocol speaks the provider and module registry protocols, for an [Origin]
// or a [Server].
type protocol struct {
	client *Client
	// server is the tfcache server that stands in for every host, or nil.
	server *url.URL
}

// base is the URL against which a service's paths are resolved. As in the
// clients, a final slash is added to the modules' URL, but not to the providers',
// which loses its last segment if it has none.
func (s Services) base(id string) (*url.URL, error) {
	base, err := s.URL(id)
	if err == nil && id == ModulesService && !strings.HasSuffix(base.Path, "/") {
		base = base.JoinPath("/")
	}
	return base, err
}

// endpoint prepares a request below one of a host's services.
func (p protocol) endpoint(ctx context.Context, services Services, id, path string) (request, error) {
	base, err := services.base(id)
	if err != nil {
		return request{}, err
	}
	r := request{url: base.ResolveReference(&url.URL{Path: path}), userSites: p.userSites(services, id)}
	// Registries may tailor their answers to this header, and some demand it.
	r.header = http.Header{"X-Terraform-Version": {"1.15.0"}}
	owner := services.Host
	if p.server != nil {
		owner = hostOf(p.server)
		r.header.Set(route.WaitingHeader, route.CallerWaits)
	}
	if r.token, err = p.client.token(ctx, owner); err != nil {
		return request{}, fmt.Errorf("getting the token for %s: %w", owner.ForDisplay(), err)
	}
	return r, nil
}

// userSites lists the sites that the user named, which the [Guard] does not check.
func (p protocol) userSites(services Services, id string) []string {
	sites := []string{site(discoveryURL(services.Host))}
	if base, err := services.URL(id); err == nil && services.configured {
		sites = append(sites, site(base))
	}
	return sites
}

// startTimeout is how long an archive may take to begin. A caching server answers
// only once it has the whole archive itself.
func (c *Client) startTimeout(caching bool) time.Duration {
	if caching {
		return 40 * c.options.StallTimeout
	}
	return 4 * c.options.StallTimeout
}

// askedHost names the host that was asked for a registry's packages.
func (p protocol) askedHost(host svchost.Hostname) string {
	if p.server != nil {
		return p.server.Host
	}
	return host.ForDisplay()
}

// Via names the source in the cache's keys.
func (protocol) Via() string { return viaOrigin }

// Versions lists a provider's versions.
func (p protocol) Versions(ctx context.Context, services Services, provider tfaddr.Provider) (VersionList, error) {
	r, err := p.endpoint(ctx, services, ProvidersService, provider.Namespace+"/"+provider.Type+"/versions")
	if err != nil {
		return VersionList{}, err
	}
	notFound := remedy.Add(fmt.Errorf("provider %s %w at %s", provider, ErrNotFound, p.askedHost(provider.Hostname)), "check its source address")
	return p.listWithFreshness(ctx, r.header, func() (VersionList, error) {
		doc, err := p.fetchFrom(ctx, services, ProvidersService, r, documentSpec{what: "the version list", limit: maxJSON, notFound: notFound})
		if err != nil {
			return VersionList{}, err
		}
		list, err := parseVersionList(doc.body)
		return list, doc.malformed(err)
	})
}

// Evidence fetches a package's record, checksums and signature.
func (p protocol) Evidence(ctx context.Context, services Services, pkg Package) (Evidence, error) {
	evidence, files, err := p.record(ctx, services, pkg)
	if err != nil || evidence.Mirrored {
		return evidence, err
	}
	group, ctx := errgroup.WithContext(ctx)
	get := func(into *[]byte, from *url.URL, what string) {
		group.Go(func() error {
			doc, err := p.client.fetch(ctx, request{url: from, userSites: p.userSites(services, ProvidersService)}, documentSpec{what: what, limit: maxSums})
			*into = doc.body
			return err
		})
	}
	get(&evidence.Sums, files.sums, "SHA256SUMS")
	get(&evidence.Signature, files.signature, "the signature of SHA256SUMS")
	if err := group.Wait(); err != nil {
		return Evidence{}, err
	}
	return evidence, nil
}

// recordFiles are where a record says its checksums and their signature are.
type recordFiles struct{ sums, signature *url.URL }

// record fetches the evidence that is in the package record alone.
func (p protocol) record(ctx context.Context, services Services, pkg Package) (Evidence, recordFiles, error) {
	path := fmt.Sprintf("%s/%s/%s/download/%s/%s", pkg.Provider.Namespace, pkg.Provider.Type, pkg.Version, pkg.Platform.OS, pkg.Platform.Arch)
	r, err := p.endpoint(ctx, services, ProvidersService, path)
	if err != nil {
		return Evidence{}, recordFiles{}, err
	}
	doc, err := p.fetchFrom(ctx, services, ProvidersService, r, documentSpec{what: "the package record", limit: maxJSON, notFound: noPackage(pkg, p.askedHost(pkg.Provider.Hostname))})
	if unsigned, ok := errors.AsType[*unsignedError](err); ok && p.server != nil {
		evidence, err := p.unsignedEvidence(ctx, services, pkg, unsigned)
		return evidence, recordFiles{}, err
	}
	if err != nil {
		return Evidence{}, recordFiles{}, err
	}
	evidence, files, err := parseRecord(pkg, doc.url, doc.body)
	if err != nil {
		return Evidence{}, recordFiles{}, doc.malformed(err)
	}
	evidence.askedAt = services.URLs[ProvidersService]
	return evidence, files, nil
}

func noPackage(pkg Package, at string) error {
	return fmt.Errorf("%s %w at %s; that version may not exist, or not for that platform", pkg, ErrNotFound, at)
}

// parseRecord reads the record that was found at from.
func parseRecord(pkg Package, from *url.URL, raw []byte) (evidence Evidence, files recordFiles, err error) {
	var rec record
	if err := json.Unmarshal(raw, &rec); err != nil {
		return Evidence{}, files, fmt.Errorf("the package record is not valid: %w", err)
	}
	evidence = Evidence{Package: pkg, Filename: rec.Filename, Record: withURLs(raw, nil, nil, nil)}
	if evidence.Digest, err = ParseDigest(rec.Shasum); err != nil {
		return Evidence{}, files, fmt.Errorf("the package record's shasum %w", err)
	}
	if evidence.archive, err = parseWebURL(from, rec.DownloadURL); err != nil {
		return Evidence{}, files, fmt.Errorf("the package record's download_url %w", err)
	}
	if files.sums, err = parseWebURL(from, rec.SumsURL); err != nil {
		return Evidence{}, files, fmt.Errorf("the package record's shasums_url %w", err)
	}
	if files.signature, err = parseWebURL(from, rec.SignatureURL); err != nil {
		return Evidence{}, files, fmt.Errorf("the package record's shasums_signature_url %w", err)
	}
	return evidence, files, nil
}

// Download writes the archive to sink. The caller checks its digest.
func (p protocol) Download(ctx context.Context, services Services, evidence Evidence, sink Sink) error {
	r := request{userSites: p.userSites(services, ProvidersService), startTimeout: p.client.startTimeout(p.server != nil), netrcFile: p.client.options.NetrcFile}
	if evidence.askedAt == services.URLs[ProvidersService] {
		r.url = evidence.archive
	}
	return p.client.newDownload(r, sink, func(ctx context.Context) (*url.URL, error) {
		now, _, err := p.record(ctx, services, evidence.Package)
		if err != nil {
			return nil, err
		}
		return now.archive, evidence.checkSameArchive(now)
	}).run(ctx)
}

// checkSameArchive fails if a newer record has another checksum, as the download would.
func (e Evidence) checkSameArchive(now Evidence) error {
	if e.Digest == now.Digest || e.Digest == (Digest{}) || now.Digest == (Digest{}) {
		return nil
	}
	reason := fmt.Sprintf("it was republished: its source now offers checksum %s in place of %s", now.Digest, e.Digest)
	return &VerifyError{Package: e.Package, Reason: reason}
}
