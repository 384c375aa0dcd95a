package protocol

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/uses"
	"github.com/tfcache/tfcache/registry"
)

// Published answers the clients' protocols from what is published on this server. A
// published package has no host of its own: it takes the one that the server is asked by.
type Published struct {
	*Handlers
	Store *published.Store
	// Rules bind what is published as they bind everything else.
	Rules func() rules.Policy
	Now   func() time.Time

	lists listReplies
}

const (
	publishedProvider = "/{namespace}/{type}/"
	publishedModule   = "/{namespace}/{name}/{system}/"
)

// AskedHost is the host name that a request was sent to, as an address would have it.
// It is empty if no address can, as for an IPv6 address. The caller chooses it freely.
func AskedHost(r *http.Request) svchost.Hostname {
	host, _ := hostname.Parse(svchost.ForDisplay(r.Host))
	return host
}

// Routes returns a function that adds the registry protocols, below "providers" and "modules".
func (p *Published) Routes(withWithdrawn bool) func(chi.Router) {
	return func(router chi.Router) {
		p.providerRoutes(router, "/providers", withWithdrawn)
		p.moduleRoutes(router, "/modules", withWithdrawn)
	}
}

// MirrorRoutes is [Handlers.MirrorRoutes] for the server's own host.
func (p *Published) MirrorRoutes(router chi.Router) {
	Get(router, providerPattern+"index.json", p.list(published.Provider, listForm{mirror: true}))
	Get(router, providerPattern+"{file}", p.json(p.mirrorArchives))
}

// ProviderRoutes is [Handlers.ProviderRoutes] for the server's own host.
func (p *Published) ProviderRoutes(router chi.Router) { p.providerRoutes(router, "/{host}", false) }

// ModuleRoutes is [Handlers.ModuleRoutes] for the server's own host.
func (p *Published) ModuleRoutes(router chi.Router) { p.moduleRoutes(router, "/{host}", false) }

func (p *Published) providerRoutes(router chi.Router, prefix string, withWithdrawn bool) {
	Get(router, prefix+publishedProvider+"versions", p.list(published.Provider, listForm{withWithdrawn: withWithdrawn}))
	Get(router, prefix+publishedProvider+"{version}/download/{os}/{arch}", p.json(p.registryRecord))
}

func (p *Published) moduleRoutes(router chi.Router, prefix string, withWithdrawn bool) {
	Get(router, prefix+publishedModule+"versions", p.list(published.Module, listForm{withWithdrawn: withWithdrawn}))
	Get(router, prefix+publishedModule+"{version}/download", p.Handle(p.moduleLocation))
}

// FileRoutes adds the routes of [Handlers.FileRoutes], and those of published files.
func (p *Published) FileRoutes(router chi.Router) {
	p.Handlers.FileRoutes(router)
	Get(router, "/published/providers"+publishedProvider+"{version}/{file}", p.Handle(p.providerFile))
	Get(router, "/published/modules"+publishedModule+"{version}/"+moduleArchiveName, p.Handle(p.moduleFile))
}

// PublishedName returns the package that a request's path names, if the caller may read its namespace.
func PublishedName(r *http.Request, kind published.Kind) (published.Name, error) {
	if err := rights.Of(r).CheckRead(param(r, "namespace")); err != nil {
		return published.Name{}, err
	}
	name, err := published.ParseName(kind, PublishedAddress(r, kind))
	if err != nil {
		return name, fmt.Errorf("%w: %w", registry.ErrNotFound, err)
	}
	return name, nil
}

// PublishedAddress is the address in a request's path, unchecked.
func PublishedAddress(r *http.Request, kind published.Kind) string {
	if kind == published.Provider {
		return param(r, "namespace") + "/" + param(r, "type")
	}
	return param(r, "namespace") + "/" + param(r, "name") + "/" + param(r, "system")
}

// ruledName is the name by which rules know a published package.
func ruledName(name published.Name, host svchost.Hostname) rules.Name {
	if name.Kind == published.Provider {
		return rules.Provider(name.ProviderAt(host))
	}
	return rules.RegistryModule(name.ModuleAt(host))
}

// requested returns the version that a request names, withdrawn or not, if the rules allow it.
func (p *Published) requested(r *http.Request, kind published.Kind, versionText string) (*published.Record, error) {
	name, err := PublishedName(r, kind)
	if err != nil {
		return nil, err
	}
	version, err := published.ParseVersion(versionText)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", registry.ErrNotFound, err)
	}
	if err := p.Rules().Check(ruledName(name, AskedHost(r)), string(version)); err != nil {
		return nil, err
	}
	return p.Store.Get(r.Context(), name, version)
}

func (p *Published) fileLink(w *Response, r *http.Request, record *published.Record, file string) string {
	return p.link(w, r, strings.Join([]string{"published", record.Path(), string(record.Version), file}, "/"))
}

func (p *Published) registryRecord(w *Response, r *http.Request) ([]byte, error) {
	record, err := p.requested(r, published.Provider, param(r, "version"))
	if err != nil {
		return nil, err
	}
	archive, err := record.ArchiveFor(registry.Platform{OS: param(r, "os"), Arch: param(r, "arch")})
	if err != nil {
		return nil, err
	}
	evidence := record.Evidence(archive)
	link := func(file string) string { return p.fileLink(w, r, record, file) }
	return evidence.Reply(link(evidence.Filename), link(sumsName), link(signatureName)), nil
}

func (p *Published) mirrorArchives(w *Response, r *http.Request) ([]byte, error) {
	text, isJSON := strings.CutSuffix(param(r, "file"), ".json")
	if !isJSON {
		return nil, Malformed(errors.New("a mirror's files are index.json and <version>.json"))
	}
	archives := map[registry.Platform]mirrorArchive{}
	switch record, err := p.requested(r, published.Provider, text); {
	case isMissing(err): // a 404 would stop the client from trying its other installation methods
		w.Err = err
	case err != nil:
		return nil, err
	default:
		for _, archive := range record.Archives {
			file := published.FilesOf(record.Name, record.Version).Zip(archive.Platform)
			archives[archive.Platform] = mirrorArchive{p.fileLink(w, r, record, file), []registry.Hash{archive.Digest.Hash()}}
		}
	}
	return json.Marshal(map[string]map[registry.Platform]mirrorArchive{"archives": archives})
}

func (p *Published) moduleLocation(w *Response, r *http.Request) error {
	record, err := p.requested(r, published.Module, param(r, "version"))
	if err != nil {
		return err
	}
	w.Download = uses.Package{Module: record.ModuleAt(AskedHost(r)).String(), Version: string(record.Version)}
	w.Header().Set("X-Terraform-Get", keepNoRedirect(r, p.fileLink(w, r, record, moduleArchiveName)))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (p *Published) providerFile(w *Response, r *http.Request) error {
	record, err := p.requested(r, published.Provider, param(r, "version"))
	if err != nil {
		return err
	}
	file := param(r, "file")
	if content, ok := map[string][]byte{sumsName: record.Sums, signatureName: record.Signature}[file]; ok {
		serveFile(w, r, "application/octet-stream", sha256.Sum256(content), bytes.NewReader(content))
		return nil
	}
	platform, isZip := published.FilesOf(record.Name, record.Version).PlatformOf(file)
	if !isZip {
		return fmt.Errorf("file %q %w for %s", file, registry.ErrNotFound, record)
	}
	w.Download = uses.Package{Provider: record.ProviderAt(AskedHost(r)).String(), Version: string(record.Version)}
	return p.serveArchive(w, r, record, platform, "application/zip")
}

func (p *Published) moduleFile(w *Response, r *http.Request) error {
	record, err := p.requested(r, published.Module, param(r, "version"))
	if err != nil {
		return err
	}
	return p.serveArchive(w, r, record, registry.Platform{}, "application/gzip")
}

func (p *Published) serveArchive(w *Response, r *http.Request, record *published.Record, platform registry.Platform, contentType string) error {
	archive, err := record.ArchiveFor(platform)
	if err != nil {
		return err
	}
	file, err := p.Store.Open(r.Context(), record, archive)
	if err != nil {
		return err
	}
	defer file.Close()
	if !p.Redirected(w, r, record.ArchiveKey(archive)) {
		serveFile(w, r, contentType, archive.Digest, file)
	}
	return nil
}
