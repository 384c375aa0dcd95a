// Package relay stands on loopback in front of a storage server, so that a test
// can watch its requests or make them fail.
package relay

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
)

// Relay passes requests on to one server.
type Relay struct {
	// Endpoint is the relay's own URL.
	Endpoint string

	proxy      http.Handler
	middleware atomic.Pointer[Middleware]
}

// Middleware stands between a request and the server.
type Middleware func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Start runs a relay until the test ends.
func Start(t testing.TB, server *url.URL) *Relay {
	// This proxy keeps the Host header, which requests are signed with.
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	r := &Relay{proxy: proxy}
	front := httptest.NewServer(r)
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	r.Endpoint = front.URL
	return r
}

// ServeHTTP is the relay, for a test that wants it behind another listener.
func (r *Relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if middleware := r.middleware.Load(); middleware != nil && *middleware != nil {
		(*middleware)(w, request, r.proxy)
		return
	}
	r.proxy.ServeHTTP(w, request)
}

// Use puts middleware in the place of any before it. Nil is none.
func (r *Relay) Use(middleware Middleware) { r.middleware.Store(&middleware) }

// SetDown makes every request get a 503, or ends that.
func (r *Relay) SetDown(down bool) {
	if !down {
		r.Use(nil)
		return
	}
	r.Use(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
}
