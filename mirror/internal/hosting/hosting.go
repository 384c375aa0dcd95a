// Package hosting is the server's API for what it publishes: reading the catalog,
// uploading a version, and withdrawing one. docs/publishing.md describes the routes.
// Clients install through [protocol.Published] instead.
package hosting

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// API answers below [route.PublishedAPI].
type API struct {
	Store *published.Store
	Log   *zap.Logger
	Now   func() time.Time

	saidOnlyCopy sync.Once
}

// Routes adds the routes to the router of [route.API].
func (a *API) Routes(router chi.Router, h *protocol.Handlers) {
	top := strings.TrimPrefix(route.PublishedAPI, route.API)
	protocol.Get(router, top, h.Handle(a.catalog))
	for kind, address := range map[published.Kind]string{published.Provider: "/{namespace}/{type}", published.Module: "/{namespace}/{name}/{system}"} {
		pattern := top + "/" + kind.Plural() + address
		handle := func(handler func(*protocol.Response, *http.Request, published.Kind) error) http.HandlerFunc {
			return h.Handle(func(w *protocol.Response, r *http.Request) error { return handler(w, r, kind) })
		}
		protocol.Get(router, pattern, handle(a.versions))
		protocol.Get(router, pattern+"/{version}", handle(a.version))
		router.Put(pattern+"/{version}", handle(a.upload))
		router.Put(pattern+"/{version}/withdrawn", handle(a.withdraw))
		router.Delete(pattern+"/{version}/withdrawn", handle(a.withdraw))
	}
}

// listedPackage is one line of the catalog.
type listedPackage struct {
	Address  string            `json:"address"`
	Latest   published.Version `json:"latest,omitempty"`
	Versions int               `json:"versions"`
	// Published is when the last version was added.
	Published time.Time `json:"published"`
}

func (a *API) catalog(w *protocol.Response, r *http.Request) error {
	lists, err := a.Store.Catalog(r.Context())
	if err != nil && r.Context().Err() == nil && !rights.Of(r).MayReadAll() {
		a.Log.Error("cannot list what is published", zap.Error(err))
		return protocol.WithStatus(protocol.StatusOf(err), errors.New("what is published cannot be listed now; the server's log has the cause"))
	}
	if err != nil {
		return err
	}
	reply := map[string][]listedPackage{published.Provider.Plural(): {}, published.Module.Plural(): {}}
	for _, list := range lists {
		if !rights.Of(r).MayRead(list.Name.Namespace()) {
			continue
		}
		line := listedPackage{Address: list.Name.Address, Latest: list.Latest(), Versions: len(list.Versions)}
		for _, summary := range list.Versions {
			if summary.Published.After(line.Published) {
				line.Published = summary.Published
			}
		}
		reply[list.Name.Kind.Plural()] = append(reply[list.Name.Kind.Plural()], line)
	}
	protocol.SendJSON(w, http.StatusOK, reply)
	return nil
}

func (a *API) versions(w *protocol.Response, r *http.Request, kind published.Kind) error {
	name, err := protocol.PublishedName(r, kind)
	if err != nil {
		return err
	}
	list, err := a.Store.List(r.Context(), name, true)
	if err != nil {
		return err
	}
	protocol.SendJSON(w, http.StatusOK, struct {
		Address string `json:"address"`
		*published.List
	}{name.Address, list})
	return nil
}

// Detail is all that the API says of a version.
type Detail struct {
	Address string `json:"address"`
	published.Summary
	Archives []published.Archive `json:"archives"`
	Key      string              `json:"key,omitempty"`
	published.Docs
	// Notice is for whoever has just published to a server that has no bucket.
	Notice string `json:"notice,omitempty"`
}

func detailOf(record *published.Record, withdrawal *published.Withdrawal) Detail {
	return Detail{Address: record.Address, Summary: record.Summary(withdrawal), Archives: record.Archives, Key: record.Key, Docs: record.Docs}
}

// Describe returns the version that a request's path names, if the caller may read it.
func (a *API) Describe(r *http.Request, kind published.Kind) (Detail, error) {
	name, err := protocol.PublishedName(r, kind)
	if err != nil {
		return Detail{}, err
	}
	version, err := published.ParseVersion(chi.URLParam(r, "version"))
	if err != nil {
		return Detail{}, protocol.WithStatus(http.StatusNotFound, err)
	}
	record, err := a.Store.Get(r.Context(), name, version)
	if err != nil {
		return Detail{}, err
	}
	withdrawal, err := a.Store.Withdrawal(r.Context(), name, version)
	return detailOf(record, withdrawal), err
}

func (a *API) version(w *protocol.Response, r *http.Request, kind published.Kind) error {
	detail, err := a.Describe(r, kind)
	if err == nil {
		protocol.SendJSON(w, http.StatusOK, detail)
	}
	return err
}
