package mirror

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-chi/chi/v5"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/embedded"
	"github.com/tfcache/tfcache/mirror/internal/access"
	"github.com/tfcache/tfcache/mirror/internal/rules"
	"github.com/tfcache/tfcache/registry"
)

// filesPath is the one part of the tree for which clients send no token.
const filesPath = "/v1/files/"

// protocols answers the clients' protocols from a cache. The long-running server
// and the embedded one differ only in these fields.
type protocols struct {
	views  func(tfaddr.Provider) (*cache.View, error)
	choose func(registry.Package) cache.Choice
	status func(error) int // the answer to a failure
	rules  rules.Set

	moduleViews func(svchost.Hostname) (*cache.View, error)
	// moduleSource is set if the clients are on this machine, with a git of their own.
	moduleSource embedded.ModuleSource

	// platform, if set, is the only one that a mirror's reply needs to name.
	platform registry.Platform
	// sign, if set, returns the query that lets a caller read a file.
	sign func(path string, caller access.Caller) string

	// replies may be nil, to remember nothing.
	replies *recentReplies
}

func (p *protocols) route(router chi.Router) {
	const provider = "/{host}/{namespace}/{type}/"
	get(router, "/v1/mirror"+provider+"index.json", p.json(p.mirrorIndex))
	get(router, "/v1/mirror"+provider+"{file}", p.json(p.mirrorArchives))
	get(router, "/v1/providers"+provider+"versions", p.json(p.registryVersions))
	get(router, "/v1/providers"+provider+"{version}/download/{os}/{arch}", p.json(p.registryRecord))
	get(router, filesPath+"providers"+provider+"{version}/{platform}/{digest}/{name}", p.handle(p.providerFile))
	p.routeModules(router)
}

// newRouter returns a router whose own refusals have the form of all others.
func newRouter() chi.Router {
	router := chi.NewRouter()
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		w.(*exchange).fail(http.StatusNotFound, fmt.Errorf("route %w; a network mirror's URL ends in /v1/mirror/", registry.ErrNotFound))
	})
	return router
}

func get(router chi.Router, pattern string, handler http.HandlerFunc) {
	router.Get(pattern, handler)
	router.Head(pattern, handler)
}

// handle adapts a handler that returns an error in place of writing one.
func (p *protocols) handle(handler func(*exchange, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := w.(*exchange)
		switch err := handler(x, r); {
		case err == nil:
		case r.Context().Err() != nil:
			x.fail(statusCallerLeft, context.Cause(r.Context()))
		default:
			x.fail(p.status(err), err)
		}
	}
}

// json adapts a handler whose whole answer is a JSON document.
func (p *protocols) json(build func(*exchange, *http.Request) ([]byte, error)) http.HandlerFunc {
	return p.handle(func(x *exchange, r *http.Request) error {
		body, err := build(x, r)
		if err != nil {
			return err
		}
		built := newJSONReply(body)
		p.replies.put(replyKey{r.URL.Path, x.caller}, built)
		built.send(x)
		return nil
	})
}

// answerAgain repeats a recent JSON reply, if there is one, sparing even the router.
func (p *protocols) answerAgain(x *exchange, r *http.Request) bool {
	recent, known := p.replies.get(replyKey{r.URL.Path, x.caller})
	if !known || r.Method != http.MethodGet || wantsFresh(r) {
		return false
	}
	x.prompt = true
	recent.send(x)
	return true
}

// wantsFresh is how a runner says that it is upgrading, or misses a locked version.
func wantsFresh(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Cache-Control"), "no-cache")
}

// link returns the URL, relative to the request's, of a path below filesPath.
// Being relative, it holds behind any proxy and path prefix.
func (p *protocols) link(x *exchange, r *http.Request, below string) string {
	target := url.URL{Path: filesPath + below}
	if p.sign != nil {
		target.RawQuery = p.sign(target.Path, x.caller)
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
