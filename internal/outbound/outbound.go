// Package outbound holds the TLS settings of every connection that tfcache makes.
//
// Some firewalls drop a TLS hello that offers a post-quantum key exchange, because
// it no longer fits in one packet. OpenTofu and older Terraforms offer none, so
// tfcache does not either. The godebug line in go.mod does the same for libraries
// that make their own connections, but it has no effect on a program that imports tfcache.
package outbound

import (
	"crypto/tls"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
)

// TLSConfig returns a new config, which the caller may add to.
func TLSConfig() *tls.Config {
	// This is how a user turns the exchange on in the clients, too.
	if slices.Contains(strings.Split(os.Getenv("GODEBUG"), ","), "tlsmlkem=1") {
		return &tls.Config{}
	}
	return &tls.Config{CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}}
}

// Transport returns a shared copy of [http.DefaultTransport] with these settings.
var Transport = sync.OnceValue(func() http.RoundTripper {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return http.DefaultTransport // the importing program has put in its own
	}
	transport := standard.Clone()
	if transport.TLSClientConfig == nil {
		transport.TLSClientConfig = &tls.Config{}
	}
	transport.TLSClientConfig.CurvePreferences = TLSConfig().CurvePreferences
	return transport
})
