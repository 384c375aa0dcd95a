package redirect

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
)

// followers are parts of the user agents that follow a redirect unasked, and keep their
// token from another host. All are Go programs. curl does not do the one, nor wget the other.
var followers = []string{"terraform", "opentofu", "tfcache", "terragrunt", "hc-install", "go-http-client"}

// follows reports whether a request can be answered from a signed URL. That holds only for
// a GET, and a bucket would not know this server's ETags and dates.
func follows(r *http.Request) bool {
	agent := strings.ToLower(r.UserAgent())
	return r.Method == http.MethodGet && !hasAny(r, "If-Match", "If-None-Match", "If-Range", "If-Modified-Since", "If-Unmodified-Since") &&
		slices.ContainsFunc(followers, func(name string) bool { return strings.Contains(agent, name) })
}

// bringsToken reports whether a caller would take its token along. Go does that to any port
// of the same host, and to the hosts below it. A bucket refuses such a request.
func bringsToken(r *http.Request, target *url.URL) bool {
	asked := (&url.URL{Host: r.Host}).Hostname()
	return hasAny(r, "Authorization") && strings.HasSuffix(strings.ToLower("."+target.Hostname()), strings.ToLower("."+asked))
}

// checkEndpoint refuses a bucket that only this machine can reach, or reach safely. A client
// has no checksum for a module, so nothing but TLS protects one on its way.
func checkEndpoint(r *http.Request, target *url.URL) error {
	const advice = "give the bucket an https endpoint that callers can reach, or drop --redirect"
	caller, _, _ := net.SplitHostPort(r.RemoteAddr)
	switch onThisMachine := isLoopback(target.Hostname()); {
	case onThisMachine && (!isLoopback(caller) || hasAny(r, "Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip")):
		return remedy.Add(errors.New("the bucket's address leads to it only from this machine"), advice)
	case !onThisMachine && target.Scheme != "https":
		return remedy.Add(errors.New("the bucket is reached over plain HTTP"), advice)
	}
	return nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func hasAny(r *http.Request, headers ...string) bool {
	return slices.ContainsFunc(headers, func(name string) bool { return r.Header.Get(name) != "" })
}
