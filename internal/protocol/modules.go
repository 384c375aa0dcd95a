package protocol

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/uses"
)

// The module registry protocol. An archive's URL names the module's version and
// not its digest, because a client waits only seconds to be told the URL, and
// as long as it takes for the archive.

// moduleArchiveName has the suffix by which clients know to unpack it.
const moduleArchiveName = "module.tar.gz"

// modulePageName is a page that names a module's source once it has been fetched.
const modulePageName = "source"

// smallSource is a size of a module's source that is not worth sparing a client.
const smallSource = 1 << 20

// moduleRequest is the module that a request names, and where it is.
type moduleRequest struct {
	address tfaddr.ModulePackage
	version *goversion.Version // nil if the route has none
	view    *cache.View
}

func (h *Handlers) requestedModule(r *http.Request) (o moduleRequest, err error) {
	source := strings.Join([]string{svchost.ForDisplay(param(r, "host")), param(r, "namespace"), param(r, "name"), param(r, "system")}, "/")
	parsed, err := hostname.Module(source)
	if err != nil || strings.Count(source, "/") != 3 || parsed.Subdir != "" {
		return o, Malformed(fmt.Errorf("%q is not a module address", source))
	}
	o.address = parsed.Package
	if err := rights.Of(r).CheckRead(o.address.Namespace); err != nil {
		return o, err
	}
	if text := param(r, "version"); text != "" {
		if o.version, err = goversion.NewVersion(text); err != nil {
			return o, Malformed(fmt.Errorf("%q is not a version", text))
		}
	}
	o.view, err = h.Modules(o.address.Host)
	if err == nil && h.ModuleRules != nil {
		err = h.ModuleRules.CheckModule(o.address, o.version)
	}
	return o, err
}

func (h *Handlers) moduleVersions(_ *Response, r *http.Request) ([]byte, error) {
	module, err := h.requestedModule(r)
	if err != nil {
		return nil, err
	}
	versions, err := module.view.Modules.Versions(r.Context(), module.address, WantsFresh(r))
	if err != nil {
		return nil, err
	}
	if h.moduleSource != nil {
		versions.Listed = h.moduleSource.Relisted(module.address, versions.Listed)
	}
	return h.screenModules(r, module, versions.Listed.With(versions.Cached))
}

// moduleLocation answers in the one form that every client reads.
func (h *Handlers) moduleLocation(w *Response, r *http.Request) error {
	module, err := h.requestedModule(r)
	if err != nil {
		return err
	}
	place, err := module.view.Modules.Place(r.Context(), module.address, module.version)
	if err != nil {
		return err
	}
	w.Download = uses.Package{Module: module.address.String(), Version: module.version.String()}
	location := place.Elsewhere
	if location == "" {
		name := moduleArchiveName
		if h.moduleSource != nil {
			name = modulePageName
		}
		location = h.link(w, r, strings.Join([]string{
			"modules", module.address.Host.String(), module.address.ForRegistryProtocol(), module.version.String(), name,
		}, "/"))
		if place.Subdir != "" {
			// The sub-folder goes before any signature, and never reaches the server.
			file, signature, signed := strings.Cut(location, "?")
			location = file + "//" + place.Subdir
			if signed {
				location += "?" + signature
			}
		}
		location = keepNoRedirect(r, location)
	}
	w.Header().Set("X-Terraform-Get", location)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (h *Handlers) modulePage(w *Response, r *http.Request) error {
	module, err := h.requestedModule(r)
	if err != nil {
		return err
	}
	address, err := h.moduleSource.Address(r.Context(), module.address, module.version)
	if err != nil {
		return err
	}
	if address == "" {
		// The URI as it was sent has the server's secret path, which the router never sees.
		page, _, _ := strings.Cut(r.RequestURI, "?")
		archive := url.URL{Scheme: "http", Host: r.Host}
		if r.TLS != nil {
			archive.Scheme = "https"
		}
		address = archive.String() + strings.TrimSuffix(page, modulePageName) + moduleArchiveName
	}
	w.Header().Set("X-Terraform-Get", address)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (h *Handlers) moduleFile(w *Response, r *http.Request) error {
	module, err := h.requestedModule(r)
	if err != nil {
		return err
	}
	var archive *modules.Archive
	switch {
	case h.moduleSource != nil:
		archive, err = h.moduleSource.Archive(r.Context(), module.address, module.version)
	case startsTransfer(r):
		archive, err = module.view.Modules.Open(r.Context(), module.address, module.version, nil)
	default:
		archive, err = module.view.Modules.ForPart().Open(r.Context(), module.address, module.version, nil)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return WithStatus(http.StatusNotFound, err) // its location was never given as this URL
	} else if err != nil {
		return err
	}
	defer archive.Close()
	content := archive.Reader()
	if !r.URL.Query().Has(modulearchive.SourceQuery) {
		content, _ = modulearchive.Split(content)
	}
	// The bucket's copy has the module's source after its files. A client ignores that part,
	// but would have to download it.
	if archive.Size > 3*content.Size()+smallSource || !h.Redirected(w, r, archive.ArchiveKey()) {
		serveFile(w, r, "application/gzip", archive.Digest, content)
	}
	return nil
}
