package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"
	"golang.org/x/net/http/httpproxy"

	"github.com/tfcache/tfcache/internal/outbound"
)

// The most that is read of each kind of reply.
const (
	maxDiscovery = 1 << 20
	maxJSON      = 32 << 20
	maxSums      = 1 << 20 // and as much for their signature
	maxArchive   = 8 << 30
)

// Options configures a [Client]. The zero value works.
type Options struct {
	// Transport carries every request. If nil, the client keeps its own
	// connections alive and obeys HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
	Transport http.RoundTripper
	// WrapTransport, if set, goes around the transport of requests to the hosts that the
	// user named. A wrapped Transport would instead hide its connections from the Guard.
	WrapTransport func(http.RoundTripper) http.RoundTripper
	// Token returns the bearer token for a host, or "" if there is none.
	Token func(context.Context, svchost.Hostname) (string, error)
	// NetrcFile, if it exists, has logins for the hosts of providers' archives.
	NetrcFile string
	// Guard limits where an origin may send the client. Nil allows any address.
	Guard     *Guard
	UserAgent string
	Log       *zap.Logger

	// StallTimeout is how long a reply may take to begin, or to bring its next
	// 16 KiB. An archive gets longer to begin. The default is 15 seconds.
	StallTimeout time.Duration
	// RetryWait is the pause before a first retry; each further one doubles it.
	// The default is a quarter of a second.
	RetryWait time.Duration
}

// Client holds the connections and credentials that sources share. It is safe
// for concurrent use, as are the sources.
type Client struct {
	options Options
	// open carries requests for addresses that the user chose, and guarded
	// those for addresses that an origin supplied.
	open, guarded http.RoundTripper
	log           *zap.Logger
	// failedRedirects has, by a server's site, the time when its bucket could not be reached.
	failedRedirects sync.Map
}

// NewClient makes a client. It makes no request.
func NewClient(options Options) *Client {
	options.UserAgent = cmp.Or(options.UserAgent, "tfcache")
	options.StallTimeout = cmp.Or(options.StallTimeout, 15*time.Second)
	options.RetryWait = cmp.Or(options.RetryWait, 250*time.Millisecond)
	c := &Client{options: options, open: options.Transport, log: cmp.Or(options.Log, zap.NewNop())}
	if c.open == nil {
		c.open = newTransport()
	}
	c.guarded = c.open
	if options.Guard != nil {
		c.guarded = options.Guard.wrap(c.open)
	}
	if options.WrapTransport != nil {
		c.open = options.WrapTransport(c.open)
	}
	return c
}

func newTransport() *http.Transport {
	proxy := httpproxy.FromEnvironment().ProxyFunc()
	// HTTP/2 would put all ranges on one connection, and so under one
	// connection's window and rate limit.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	secure := outbound.TLSConfig()
	secure.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	return &http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DialContext:         (&net.Dialer{Timeout: 15 * time.Second}).DialContext,
		Protocols:           &protocols,
		TLSClientConfig:     secure,
		TLSHandshakeTimeout: 15 * time.Second,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     90 * time.Second,
	}
}

// token returns the token for a host, or "".
func (c *Client) token(ctx context.Context, host svchost.Hostname) (string, error) {
	if c.options.Token == nil || host == "" {
		return "", nil
	}
	return c.options.Token(ctx, host)
}
