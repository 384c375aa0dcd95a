package mirror

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/mirror/internal/certs"
	"github.com/tfcache/tfcache/registry"
)

// Embedding is what the runner's server offers. Its types are internal: other
// programs use [Serve].
type Embedding struct {
	// Views says where a provider comes from.
	Views func(tfaddr.Provider) (*cache.View, error)
	// Choose says how to judge a package, and which of its builds to take. It may be nil.
	Choose func(registry.Package) cache.Choice
	// Modules is where registries' modules come from. If nil, none is offered.
	Modules *cache.View
	// Env is git's environment, for the modules that are in git.
	Env []string
	// Platform is the client's, which the mirror protocol does not send. The
	// default is this program's.
	Platform registry.Platform
	// TLS serves HTTPS, as a network mirror must, with a certificate made for the occasion.
	TLS bool
	// Log is told, once, the cause of each failure: clients print only a status.
	Log *zap.Logger
}

// Embedded is a server on loopback, behind a path that nobody can guess.
type Embedded struct {
	base        string
	certificate []byte
	server      *http.Server
	log         *zap.Logger
	reported    sync.Map // of error texts
}

// Embed starts a server for the runner's own clients.
func Embed(embedding Embedding) (*Embedded, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("cannot listen on loopback for the client: %w", err)
	}
	scheme, prefix := "http", "/"+rand.Text()
	e := &Embedded{log: cmp.Or(embedding.Log, zap.NewNop())}
	if embedding.TLS {
		certificate, err := certs.New(nil, time.Now())
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		scheme, e.certificate = "https", certs.PEM(certificate)
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{*certificate}})
	}
	e.base = scheme + "://" + listener.Addr().String() + prefix

	p := &protocols{
		views: embedding.Views, choose: embedding.Choose, status: embeddedStatus,
		platform:    cmp.Or(embedding.Platform, registry.ThisPlatform()),
		moduleViews: embedding.moduleViews, gitEnv: embedding.Env,
	}
	if p.choose == nil {
		p.choose = defaultChoice
	}
	router := newRouter()
	p.route(router)
	routes := http.StripPrefix(prefix, router)
	e.server = newHTTPServer(e.log, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; subtle.ConstantTimeCompare([]byte(path[:min(len(path), len(prefix))]), []byte(prefix)) != 1 {
			http.NotFound(w, r)
			return
		}
		x := &exchange{ResponseWriter: w}
		routes.ServeHTTP(x, r)
		e.report(x)
	}))
	go func() { _ = e.server.Serve(listener) }() // it ends only at Close
	return e, nil
}

func (e Embedding) moduleViews(host svchost.Hostname) (*cache.View, error) {
	if e.Modules == nil {
		return nil, unserved(host)
	}
	return e.Modules, nil
}

func defaultChoice(registry.Package) cache.Choice { return cache.Choice{} }

// embeddedStatus makes the client fail as it would have at the origin.
func embeddedStatus(err error) int {
	if denied, ok := errors.AsType[*registry.DeniedError](err); ok {
		return denied.Status
	}
	if is[*registry.VerifyError](err) {
		return http.StatusUnprocessableEntity // after a 5xx the client would download it again
	}
	return statusOf(err)
}

// report runs before the reply leaves the server's buffer, so the cause is
// logged ahead of the client's own message.
func (e *Embedded) report(x *exchange) {
	if x.err == nil || x.status == statusCallerLeft {
		return
	}
	if errors.Is(x.err, registry.ErrNotFound) { // the client says that well itself
		e.log.Debug(x.err.Error())
	} else if _, said := e.reported.LoadOrStore(x.err.Error(), nil); !said {
		e.log.Error(x.err.Error())
	}
}

// ProvidersURL is a host block's "providers.v1" for host.
func (e *Embedded) ProvidersURL(host svchost.Hostname) string {
	return e.base + "/v1/providers/" + host.String() + "/"
}

// ModulesURL is a host block's "modules.v1" for host.
func (e *Embedded) ModulesURL(host svchost.Hostname) string {
	return e.base + "/v1/modules/" + host.String() + "/"
}

// MirrorURL is a network_mirror block's "url".
func (e *Embedded) MirrorURL() string { return e.base + "/v1/mirror/" }

// CertificatePEM is what a client must trust, or nil without TLS.
func (e *Embedded) CertificatePEM() []byte { return e.certificate }

// Close stops the server at once.
func (e *Embedded) Close() error { return e.server.Close() }
