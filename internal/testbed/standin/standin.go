// Package standin plays every registry, on loopback, for the tests, the demo
// and the benchmarks.
//
// It is an HTTPS proxy that never dials out. It answers each tunnel itself with
// a certificate from its own authority, so a real client that is given
// [Registry.Env] reaches it under any hostname. It shares no code with tfcache,
// so that a mistake in one cannot hide the same mistake in the other.
package standin

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"sync"
)

// Hostnames with a part to play. Every other one is a public registry, and all
// of them serve the same packages.
const (
	PrivateHost  = "private.example.test"  // a registry that wants PrivateToken
	MirrorHost   = "mirror.example.test"   // a network mirror, at its root
	ReleasesHost = "releases.example.test" // named in records; redirects to CDNHost
	CDNHost      = "cdn.example.test"      // holds the files

	PrivateToken = "stand-in-token"
)

// Middleware stands between a request and the stand-in's answer.
type Middleware func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Registry is a running stand-in. Its methods are safe for concurrent use.
type Registry struct {
	dir          string
	authority    *authority
	signer       *Signer
	proxy, sites *http.Server
	proxyURL     *url.URL
	routes       http.Handler

	mu           sync.Mutex
	providers    []*release
	modules      []module
	dates        []releaseDate
	files        map[string][]byte // by path on CDNHost
	handlers     map[string]http.Handler
	middleware   []Middleware
	sendPackages bool
	wire         wire
}

// Start runs an empty stand-in. It writes its certificates into dir.
func Start(dir string) (*Registry, error) {
	authority, err := newAuthority(dir)
	if err != nil {
		return nil, err
	}
	signer, err := NewSigner()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	g := &Registry{
		dir: dir, authority: authority, signer: signer,
		proxyURL: &url.URL{Scheme: "http", Host: listener.Addr().String()},
		files:    map[string][]byte{}, handlers: map[string]http.Handler{},
	}
	g.Reset()
	g.routes = g.withDates(g.newRoutes())
	tunnels := &tunnels{address: listener.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	quiet := log.New(io.Discard, "", 0)
	g.sites = &http.Server{Handler: http.HandlerFunc(g.serve), ErrorLog: quiet}
	g.proxy = &http.Server{Handler: g.connect(tunnels), ErrorLog: quiet}
	go func() { _ = g.sites.Serve(tls.NewListener(tunnels, &tls.Config{GetCertificate: authority.forHello})) }()
	go func() { _ = g.proxy.Serve(listener) }()
	return g, nil
}

// Close stops the stand-in and breaks its connections.
func (g *Registry) Close() {
	_ = g.proxy.Close()
	_ = g.sites.Close()
}

// Env is the environment that leads a program here, and nowhere else.
func (g *Registry) Env() []string {
	return []string{
		"HTTPS_PROXY=" + g.proxyURL.String(), "HTTP_PROXY=" + g.proxyURL.String(),
		"SSL_CERT_FILE=" + g.CAFile(), "GIT_SSL_CAINFO=" + g.CAFile(),
	}
}

// Transport leads requests made in this process here. Those for loopback go
// direct, trusting the stand-in's authority.
func (g *Registry) Transport() *http.Transport {
	return &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: g.authority.pool},
		Proxy: func(r *http.Request) (*url.URL, error) {
			if host := r.URL.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
				return nil, nil
			}
			return g.proxyURL, nil
		},
	}
}

// CAFile is the authority's certificate, as PEM.
func (g *Registry) CAFile() string { return filepath.Join(g.dir, caFile) }

// KeyPair is a certificate for localhost and 127.0.0.1 from the same authority,
// for a server under test.
func (g *Registry) KeyPair() (certFile, keyFile string) {
	return filepath.Join(g.dir, localhostCert), filepath.Join(g.dir, localhostKey)
}

// Handle gives every request for a hostname to handler.
func (g *Registry) Handle(host string, handler http.Handler) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.handlers[host] = handler
}

// Use adds middleware, outside any that was added before.
func (g *Registry) Use(middleware Middleware) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.middleware = append(g.middleware, middleware)
}

func (g *Registry) serve(w http.ResponseWriter, r *http.Request) {
	g.delay(1)
	if !g.admit(w, r) {
		return
	}
	g.mu.Lock()
	handler, own := g.handlers[r.Host]
	if !own {
		handler = g.routes
	}
	for _, middleware := range g.middleware {
		next := handler
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { middleware(w, r, next) })
	}
	g.mu.Unlock()
	handler.ServeHTTP(w, r)
}

// connect hands each tunnel to the sites. A plain HTTP request is answered as it is.
func (g *Registry) connect(tunnels *tunnels) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			g.serve(w, r)
			return
		}
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		g.delay(2) // the TCP and TLS handshakes
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		select {
		case tunnels.conns <- conn:
		case <-tunnels.closed:
			_ = conn.Close()
		}
	}
}

// tunnels is a listener of the connections that the proxy took over.
type tunnels struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func (t *tunnels) Addr() net.Addr { return t.address }

func (t *tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-t.conns:
		return conn, nil
	case <-t.closed:
		return nil, net.ErrClosed
	}
}

func (t *tunnels) Close() error {
	t.once.Do(func() { close(t.closed) })
	return nil
}
