package protocol

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/certs"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/registry"
)

// EmbedOptions say what an embedded server offers.
type EmbedOptions struct {
	// Provider is [Handlers.Provider].
	Provider func(tfaddr.Provider) (Provider, error)
	// Choose is [Handlers.Choose].
	Choose func(registry.Package) cache.Choice
	// Modules is where registries' modules come from.
	Modules *cache.View
	// ModuleSource gets each of those modules.
	ModuleSource ModuleSource
	// ModuleRules is [Handlers.ModuleRules].
	ModuleRules ModuleRules
	// Platform is the client's, which the mirror protocol does not send. The
	// default is this program's.
	Platform registry.Platform
	// TLS serves HTTPS, as a network mirror must, with a certificate made for the occasion.
	TLS bool
	// Log is told the cause of each failure, because clients print only a status.
	Log *zap.Logger
}

// ModuleSource gets registries' modules for one unit's client.
type ModuleSource interface {
	// Address returns a source address that gives the client the module as its
	// origin would, or "" if the module's archive does.
	Address(context.Context, tfaddr.ModulePackage, *goversion.Version) (string, error)
	// Relisted lists again the withdrawn versions that the unit has locked.
	Relisted(tfaddr.ModulePackage, registry.ModuleList) registry.ModuleList
	// Archive opens the module's archive.
	Archive(context.Context, tfaddr.ModulePackage, *goversion.Version) (*modules.Archive, error)
}

// Embedded is a running server, behind a path that nobody can guess. Close stops it at once.
type Embedded struct {
	io.Closer
	// URL includes that path.
	URL *url.URL
	// CertificatePEM is what a client must trust, or nil without TLS.
	CertificatePEM []byte
}

// Embed starts a server on loopback, for a client that tfcache is about to run.
func Embed(options EmbedOptions) (Embedded, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return Embedded{}, fmt.Errorf("cannot listen on loopback for the client: %w", err)
	}
	prefix := "/" + rand.Text()
	server := Embedded{URL: &url.URL{Scheme: "http", Host: listener.Addr().String(), Path: prefix}}
	if options.TLS {
		certificate, err := certs.New(nil, time.Now())
		if err != nil {
			return Embedded{}, errors.Join(err, listener.Close())
		}
		server.URL.Scheme, server.CertificatePEM = "https", certs.PEM(certificate)
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{*certificate}})
	}
	routes := http.StripPrefix(prefix, options.routes())
	web := NewHTTPServer(options.Log, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; subtle.ConstantTimeCompare([]byte(path[:min(len(path), len(prefix))]), []byte(prefix)) != 1 {
			http.NotFound(w, r)
			return
		}
		response := &Response{ResponseWriter: w}
		routes.ServeHTTP(response, r)
		logCause(options.Log, response)
	}))
	go func() { _ = web.Serve(listener) }() // it ends only at Close
	server.Closer = web
	return server, nil
}

func (o EmbedOptions) routes() http.Handler {
	h := &Handlers{
		Provider: o.Provider, ModuleRules: o.ModuleRules,
		Modules: func(svchost.Hostname) (*cache.View, error) { return o.Modules, nil },
		Status:  embeddedStatus, Choose: o.Choose, platform: cmp.Or(o.Platform, registry.ThisPlatform()), moduleSource: o.ModuleSource,
	}
	router := NewRouter()
	router.Route(route.Mirror, h.MirrorRoutes)
	router.Route(route.Providers, h.ProviderRoutes)
	router.Route(route.Modules, h.ModuleRoutes)
	router.Route(route.Files, h.FileRoutes)
	return router
}

// embeddedStatus makes the client fail as it would have at the origin.
func embeddedStatus(err error) int {
	if denied, ok := errors.AsType[*registry.DeniedError](err); ok {
		return denied.Status
	}
	if is[*registry.VerifyError](err) {
		return http.StatusUnprocessableEntity // after a 5xx the client would download it again
	}
	return StatusOf(err)
}

// logCause runs before the reply leaves the server's buffer, so the cause is
// logged ahead of the client's own message.
func logCause(log *zap.Logger, w *Response) {
	if errors.Is(w.Err, registry.ErrNotFound) && !errors.Is(w.Err, rights.ErrHidden) { // the client says that well itself
		log.Debug(w.Err.Error())
	} else if w.Err != nil && w.Status != statusCallerLeft {
		log.Error(w.Err.Error())
	}
}
