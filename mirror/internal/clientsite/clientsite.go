// Package clientsite serves the releases of OpenTofu and Terraform from a cache, under
// the paths that they have on their makers' sites. Those are what tenv, hc-install (and so
// Atlantis), tofudl and other tfcaches ask a mirror for.
package clientsite

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/cache/clients"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/registry"
)

// Site answers for both products.
type Site struct {
	Cache *clients.Cache
	// Source says where a product's releases come from, or why they are not offered.
	Source func(*http.Request, clientrelease.Product) (clientrelease.Source, error)
	// Handle is [protocol.Handlers.Handle].
	Handle func(func(*protocol.Response, *http.Request) error) http.HandlerFunc
	// Redirected is [protocol.Handlers.Redirected].
	Redirected func(w *protocol.Response, r *http.Request, key string) bool
}

// request is one for a product that is offered.
type request struct {
	*http.Request
	product clientrelease.Product
	from    clientrelease.Source
}

// Routes adds the routes below [route.Clients].
func (s Site) Routes(router chi.Router) {
	get := func(pattern string, product clientrelease.Product, answer func(*protocol.Response, request) error) {
		protocol.Get(router, pattern, s.Handle(func(w *protocol.Response, r *http.Request) error {
			from, err := s.Source(r, product)
			if err == nil {
				err = answer(w, request{r, product, from})
			}
			if errors.Is(err, clientrelease.ErrUnverified) {
				return protocol.WithStatus(http.StatusBadGateway, err)
			}
			return err
		}))
	}
	get(clientrelease.TerraformFolder+"/"+clientrelease.IndexName, clientrelease.Terraform, s.list)
	get(clientrelease.OpenTofuList, clientrelease.OpenTofu, s.list)
	for product, folder := range map[clientrelease.Product]string{clientrelease.Terraform: clientrelease.TerraformFolder, clientrelease.OpenTofu: clientrelease.OpenTofuFolder} {
		get(folder, product, s.links)
		get(folder+"/", product, s.links)
		get(folder+"/{release}/{name}", product, s.file)
	}
}

// list answers with the maker's JSON.
func (s Site) list(w *protocol.Response, r request) error {
	archives, err := s.Cache.List(r.Context(), r.from, r.product)
	if err != nil {
		return err
	}
	body, err := clientrelease.EncodeList(r.product, archives)
	if err == nil {
		send(w, r, "application/json", body)
	}
	return err
}

// links answers with a link for each release, newest first. tenv reads that from a
// mirror unless it is told otherwise.
func (s Site) links(w *protocol.Response, r request) error {
	archives, err := s.Cache.List(r.Context(), r.from, r.product)
	if err != nil {
		return err
	}
	page := []byte("<!DOCTYPE html>\n")
	for _, group := range slices.Backward(clientrelease.ByRelease(archives)) {
		page = fmt.Appendf(page, "<a href=\"%s/\">%[1]s</a><br>\n", html.EscapeString(group[0].Folder()))
	}
	send(w, r, "text/html; charset=utf-8", page)
	return nil
}

// file answers with an archive, a file of the evidence, or the release's index.
func (s Site) file(w *protocol.Response, r request) error {
	folder, name := chi.URLParam(r.Request, "release"), chi.URLParam(r.Request, "name")
	missing := fmt.Errorf("file %.80q %w in release %.40q of %s", name, registry.ErrNotFound, folder, r.product.Title())
	version, err := registry.ParseVersion(strings.TrimPrefix(folder, "v"))
	if err != nil {
		return missing
	}
	release := clientrelease.Release{Product: r.product, Version: version}
	if archive, ok := clientrelease.ParseArchive(name); ok && archive.Release == release {
		return s.archive(w, r, archive)
	}
	evidence, err := s.Cache.Evidence(r.Context(), r.from, release)
	if err != nil {
		return err
	}
	if name == clientrelease.IndexName && r.product == clientrelease.Terraform {
		archives := slices.SortedFunc(maps.Keys(evidence.Digests(release)), clientrelease.Compare)
		protocol.SendJSON(w, http.StatusOK, clientrelease.IndexOf(release, archives))
		return nil
	}
	content := evidence.File(release, name)
	if len(content) == 0 {
		return missing
	}
	send(w, r, "application/octet-stream", content)
	return nil
}

func (s Site) archive(w *protocol.Response, r request, archive clientrelease.Archive) error {
	opened, err := s.Cache.Open(r.Context(), r.from, archive)
	if err != nil {
		return err
	}
	defer opened.Close()
	if s.Redirected(w, r.Request, opened.Key()) {
		return nil
	}
	contentType := "application/zip" // hc-install takes no other
	if archive.Format == clientrelease.Tarball {
		contentType = "application/gzip"
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("ETag", `"`+opened.Digest.String()+`"`)
	http.ServeContent(w, r.Request, "", time.Time{}, opened.File)
	return nil
}

func send(w *protocol.Response, r request, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(w, r.Request, "", time.Time{}, bytes.NewReader(body))
}
