// Package protocol answers Terraform and OpenTofu from a cache, as a network
// mirror and as a provider and module registry. "tfcache serve" mounts its
// [Handlers] behind a policy, and [Embed] serves them on loopback to one client.
package protocol

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/registry"
)

// Handlers holds all in which the long-running server and the embedded one differ.
type Handlers struct {
	// Provider and Modules say where packages come from, or why they are not offered.
	Provider func(tfaddr.Provider) (Provider, error)
	Modules  func(svchost.Hostname) (*cache.View, error)
	// ModuleRules may be nil.
	ModuleRules ModuleRules
	// Choose says how to judge a package, and which of its builds to take.
	Choose func(registry.Package) cache.Choice
	// Status gives the HTTP status of a failure. See [StatusOf].
	Status func(error) int
	// Sign returns the query that lets a caller read a file with no token. It may be nil.
	Sign func(path, caller string) string
	// Redirect may answer a request for the archive at a key of the bucket, and reports
	// whether it has. It is called after every check. It may be nil.
	Redirect func(w http.ResponseWriter, r *http.Request, key string) bool

	// Only the embedded server knows its client. See [EmbedOptions].
	platform     registry.Platform
	moduleSource ModuleSource
}

const (
	providerPattern = "/{host}/{namespace}/{type}/"
	modulePattern   = "/{host}/{namespace}/{name}/{system}/"
)

// MirrorRoutes adds the routes below [route.Mirror].
func (h *Handlers) MirrorRoutes(router chi.Router) {
	Get(router, providerPattern+"index.json", h.json(h.mirrorIndex))
	Get(router, providerPattern+"{file}", h.json(h.mirrorArchives))
}

// ProviderRoutes adds the routes below [route.Providers].
func (h *Handlers) ProviderRoutes(router chi.Router) {
	Get(router, providerPattern+"versions", h.json(h.registryVersions))
	Get(router, providerPattern+"{version}/download/{os}/{arch}", h.json(h.registryRecord))
}

// ModuleRoutes adds the routes below [route.Modules].
func (h *Handlers) ModuleRoutes(router chi.Router) {
	Get(router, modulePattern+"versions", h.json(h.moduleVersions))
	Get(router, modulePattern+"{version}/download", h.Handle(h.moduleLocation))
}

// FileRoutes adds the routes below [route.Files].
func (h *Handlers) FileRoutes(router chi.Router) {
	Get(router, "/providers"+providerPattern+"{version}/{platform}/{digest}/{name}", h.Handle(h.providerFile))
	Get(router, "/modules"+modulePattern+"{version}/"+moduleArchiveName, h.Handle(h.moduleFile))
	if h.moduleSource != nil {
		Get(router, "/modules"+modulePattern+"{version}/"+modulePageName, h.Handle(h.modulePage))
	}
}

// NewRouter returns a router whose 404 has the form of every other failure.
// Whoever serves it must give it a [*Response] to write to.
func NewRouter() chi.Router {
	router := chi.NewRouter()
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		w.(*Response).Fail(http.StatusNotFound, fmt.Errorf("route %w; a network mirror's URL ends in %s/", registry.ErrNotFound, route.Mirror))
	})
	return router
}

// Get adds a route for GET and HEAD.
func Get(router chi.Router, pattern string, handler http.HandlerFunc) {
	router.Get(pattern, handler)
	router.Head(pattern, handler)
}

// Handle adapts a handler that returns an error in place of writing one.
func (h *Handlers) Handle(handler func(*Response, *http.Request) error) http.HandlerFunc {
	return func(writer http.ResponseWriter, r *http.Request) {
		w := writer.(*Response)
		err := handler(w, r)
		if err != nil && r.Context().Err() != nil {
			w.Fail(statusCallerLeft, context.Cause(r.Context()))
		} else if err != nil {
			w.Fail(h.Status(err), err)
		}
	}
}

// json adapts a handler whose whole answer is a JSON document.
func (h *Handlers) json(build func(*Response, *http.Request) ([]byte, error)) http.HandlerFunc {
	return h.Handle(func(w *Response, r *http.Request) error {
		body, err := build(w, r)
		if err == nil {
			w.Document = &Document{body, []string{"application/json"}, []string{strconv.Itoa(len(body))}}
			w.Document.send(w)
		}
		return err
	})
}

// WantsFresh reports whether a runner asks for a new version list, which it does
// when it is upgrading or misses a locked version.
func WantsFresh(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Cache-Control"), "no-cache")
}

// link returns the URL, relative to the request's, of a path below [route.Files].
// Being relative, it holds behind any proxy and path prefix.
func (h *Handlers) link(w *Response, r *http.Request, below string) string {
	target := url.URL{Path: route.Files + "/" + below}
	if h.Sign != nil {
		target.RawQuery = h.Sign(target.Path, w.Caller)
	}
	return strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-2) + strings.TrimPrefix(target.String(), "/v1/")
}

// param returns a part of the request's path.
func param(r *http.Request, name string) string {
	text := chi.URLParam(r, name)
	// The router matches the escaped path only where that has an unusual spelling.
	if unescaped, err := url.PathUnescape(text); err == nil && r.URL.RawPath != "" {
		return unescaped
	}
	return text
}
