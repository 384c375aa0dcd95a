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

	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/certs"
	"github.com/tfcache/tfcache/internal/embedded"
	"github.com/tfcache/tfcache/registry"
)

// Embed starts a server for the runner's own clients. Its argument cannot be
// made outside tfcache: other programs use [Serve].
func Embed(options embedded.Options) (embedded.Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return embedded.Server{}, fmt.Errorf("cannot listen on loopback for the client: %w", err)
	}
	var server embedded.Server
	scheme, prefix := "http", "/"+rand.Text()
	if options.TLS {
		certificate, err := certs.New(nil, time.Now())
		if err != nil {
			return embedded.Server{}, errors.Join(err, listener.Close())
		}
		scheme, server.CertificatePEM = "https", certs.PEM(certificate)
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{*certificate}})
	}
	router := newRouter()
	embeddedProtocols(options).route(router)
	routes, causes := http.StripPrefix(prefix, router), &causeLog{log: cmp.Or(options.Log, zap.NewNop())}
	web := newHTTPServer(causes.log, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; subtle.ConstantTimeCompare([]byte(path[:min(len(path), len(prefix))]), []byte(prefix)) != 1 {
			http.NotFound(w, r)
			return
		}
		x := &exchange{ResponseWriter: w}
		routes.ServeHTTP(x, r)
		causes.report(x)
	}))
	go func() { _ = web.Serve(listener) }() // it ends only at Close
	server.Closer, server.Base = web, scheme+"://"+listener.Addr().String()+prefix
	return server, nil
}

func embeddedProtocols(options embedded.Options) *protocols {
	p := &protocols{
		views: options.Views, choose: options.Choose, status: embeddedStatus,
		platform: cmp.Or(options.Platform, registry.ThisPlatform()), moduleSource: options.ModuleSource,
		moduleViews: func(host svchost.Hostname) (*cache.View, error) {
			if options.Modules == nil {
				return nil, unserved(host)
			}
			return options.Modules, nil
		},
	}
	if p.choose == nil {
		p.choose = defaultChoice
	}
	return p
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

// causeLog logs the cause of each failure once: clients print only a status.
type causeLog struct {
	log      *zap.Logger
	reported sync.Map // of error texts
}

// report runs before the reply leaves the server's buffer, so the cause is
// logged ahead of the client's own message.
func (c *causeLog) report(x *exchange) {
	if x.err == nil || x.status == statusCallerLeft {
		return
	}
	if errors.Is(x.err, registry.ErrNotFound) { // the client says that well itself
		c.log.Debug(x.err.Error())
	} else if _, said := c.reported.LoadOrStore(x.err.Error(), nil); !said {
		c.log.Error(x.err.Error())
	}
}
