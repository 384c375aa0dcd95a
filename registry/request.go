package registry

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bgentry/go-netrc/netrc"
	svchost "github.com/hashicorp/terraform-svchost"
	"golang.org/x/net/idna"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

const maxRedirects = 10

// request is one GET, with what decides how it is sent.
type request struct {
	url    *url.URL
	header http.Header
	token  string
	// netrcFile, if it exists, may have a login for the request.
	netrcFile string
	// userSites lists the sites (see [site]) that the user named, which are not guarded.
	userSites []string
	// startTimeout is how long the reply may take to begin; 0 means the stall time-out.
	startTimeout time.Duration
}

// site is a URL's scheme, host and port.
func site(u *url.URL) string {
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + port
}

// hostOf is the name under which a URL's host has its token.
func hostOf(u *url.URL) svchost.Hostname {
	name, err := idna.Display.ToUnicode(u.Hostname())
	if err != nil {
		return ""
	}
	if u.Port() != "" {
		name += ":" + u.Port()
	}
	host, _ := hostname.Parse(name)
	return host
}

// send makes one attempt, following redirects, and returns the last reply
// whatever its status. Reading the body fails if it stalls. It follows redirects
// itself because [http.Client] puts URLs, which may be signed, in its errors and
// in Referer.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	target := r.url
	for range maxRedirects {
		reply, err := c.sendTo(ctx, r, target)
		if err != nil {
			return nil, err
		}
		location := reply.Header.Get("Location")
		if reply.StatusCode/100 != 3 || location == "" {
			return reply, nil
		}
		discard(reply)
		next, err := parseWebURL(target, location)
		if err != nil {
			return nil, &OutageError{Host: target.Host, Cause: permanent{fmt.Errorf("it redirects to a URL that %w", err)}}
		}
		if reply.Header.Get(route.BucketHeader) == "" {
			target = next
		} else if reply := c.followToBucket(ctx, r, target, next); reply != nil {
			return reply, nil
		}
	}
	return nil, &OutageError{Host: r.url.Host, Cause: permanent{fmt.Errorf("it redirects more than %d times", maxRedirects)}}
}

func (c *Client) sendTo(ctx context.Context, r request, target *url.URL) (*http.Response, error) {
	req := &http.Request{Method: http.MethodGet, URL: target, Host: target.Host, Header: http.Header{}}
	maps.Copy(req.Header, r.header)
	req.Header.Set("User-Agent", c.options.UserAgent)
	if c.wantsNoRedirect(target) {
		req.Header.Set("User-Agent", c.options.UserAgent+" "+route.NoRedirect)
	}
	r.authorize(req)
	return c.roundTrip(ctx, req, r.userSites, cmp.Or(r.startTimeout, c.options.StallTimeout), c.options.StallTimeout)
}

// roundTrip sends every request of this package, through the guard unless the user named
// the site. The reply must begin within startTimeout, then bring minProgress in each window.
func (c *Client) roundTrip(ctx context.Context, req *http.Request, userSites []string, startTimeout, window time.Duration) (*http.Response, error) {
	transport := c.guarded
	if slices.Contains(userSites, site(req.URL)) {
		transport = c.open
	}
	watched, watchdog := watch(ctx, startTimeout)
	req = req.WithContext(watched)
	reply, err := transport.RoundTrip(req)
	if err != nil {
		defer watchdog.stop()
		return nil, watchdog.explain(req.URL.Host, err)
	}
	reply.Request, reply.Body = req, watchdog.follow(reply.Body, req.URL.Host, window)
	return reply, nil
}

func (r request) authorize(req *http.Request) {
	switch {
	case r.token != "" && mayCarryLogin(r.url, req.URL):
		req.Header.Set("Authorization", "Bearer "+r.token)
	case req.URL.User != nil:
		password, _ := req.URL.User.Password()
		req.SetBasicAuth(req.URL.User.Username(), password)
	case r.netrcFile != "" && mayCarryLogin(r.url, req.URL):
		// With no readable file the request goes without, and a 401 says so.
		if logins, err := netrc.ParseFile(r.netrcFile); err == nil {
			if machine := logins.FindMachine(r.url.Host); machine != nil {
				req.SetBasicAuth(machine.Login, machine.Password)
			}
		}
	}
}

// mayCarryLogin lets credentials follow a redirect to the same host or one below
// it, as clients do, but not to another port or out of TLS.
func mayCarryLogin(from, to *url.URL) bool {
	if site(from) == site(to) {
		return true
	}
	below := strings.HasSuffix("."+strings.ToLower(to.Hostname()), "."+strings.ToLower(from.Hostname()))
	return below && to.Scheme == "https" && to.Port() == from.Port()
}

// discard reads a short body to its end, so that its connection is kept.
func discard(reply *http.Response) {
	_, _ = io.CopyN(io.Discard, reply.Body, 8<<10)
	reply.Body.Close()
}
