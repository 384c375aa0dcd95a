package registry

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfcache/tfcache/internal/gitclone"
)

// gitProxy brings git's requests under the [Guard]. Git resolves names, follows
// redirects and fetches submodules by itself, so it is told to speak plain HTTP
// to this proxy on loopback and nothing else. The proxy makes each request over
// HTTPS, with the client's own transport.
type gitProxy struct {
	client    *Client
	userSites []string
	server    *http.Server
	address   string
	login     string // keeps the machine's other users out
	bytes     atomic.Int64

	mu     sync.Mutex
	failed error
}

func (c *Client) startGitProxy(userSites []string) (*gitProxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &gitProxy{client: c, userSites: userSites, address: listener.Addr().String(), login: "git:" + rand.Text()}
	forward := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme = "https" },
		Transport: p,
		ErrorLog:  log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			p.fail(err)
			w.WriteHeader(http.StatusBadGateway)
		},
	}
	proof := []byte("Basic " + base64.StdEncoding.EncodeToString([]byte(p.login)))
	p.server = &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect || subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), proof) != 1 {
			w.Header().Set("Proxy-Authenticate", `Basic realm="tfcache"`)
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		// Otherwise the request's body is closed when the reply begins, perhaps
		// before the transport has seen its end.
		_ = http.NewResponseController(w).EnableFullDuplex()
		forward.ServeHTTP(w, r)
	})}
	go func() { _ = p.server.Serve(listener) }()
	return p, nil
}

func (p *gitProxy) close() { _ = p.server.Close() }

// confine leaves a git with no other way out than the proxy.
func (p *gitProxy) confine(git gitclone.Git) gitclone.Git {
	return git.WithSetting("url.http://.insteadOf=https://").
		WithEnv("GIT_ALLOW_PROTOCOL=http", "http_proxy=http://"+p.login+"@"+p.address, "GIT_HTTP_PROXY_AUTHMETHOD=basic")
}

// RoundTrip sends one of git's requests on.
func (p *gitProxy) RoundTrip(req *http.Request) (*http.Response, error) {
	// A git host sends little while it builds a pack, so the window is wide.
	reply, err := p.client.roundTrip(req.Context(), req, p.userSites, p.client.startTimeout(false), p.client.startTimeout(true))
	if err != nil {
		return nil, err
	}
	if rest, ok := strings.CutPrefix(reply.Header.Get("Location"), "https://"); ok {
		reply.Header.Set("Location", "http://"+rest)
	}
	reply.Body = &countedBody{reply.Body, p, req.URL.Host}
	return reply, nil
}

// countedBody fails once one clone's replies together pass the size limit of an archive.
type countedBody struct {
	io.ReadCloser
	proxy *gitProxy
	host  string
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.proxy.bytes.Add(int64(n)) > maxArchive {
		err = tooLarge("the repository", b.host, maxArchive)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		b.proxy.fail(err)
	}
	return n, err
}

func (p *gitProxy) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !errors.Is(err, context.Canceled) { // git hung up, and will say why
		p.failed = err
	}
}

// failure is the proxy's last error, of which git has seen only a status.
func (p *gitProxy) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failed
}
