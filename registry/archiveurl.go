package registry

import (
	"context"
	"net/http"
	"net/url"
	"sync"
)

// archiveURL keeps track of where one archive can be had. The URL in a package record,
// and the one that it redirects to, may each be signed and expire during a download.
type archiveURL struct {
	client *Client
	// locate asks the source for the archive's URL as it is now.
	locate func(context.Context) (*url.URL, error)

	mu      sync.Mutex
	request request  // its url is the record's, or nil if that must be asked for
	final   *url.URL // where request.url last led, or nil
	// untried is set while a URL that was just located has not yet worked. If that
	// is refused, it has not expired, and locating again would not help.
	untried  bool
	revision string // of the last reply
}

// open returns a reply with status 200 or 206, or 416 if a range was asked for.
// If a redirect's URL is refused it tries the record's, and then a new record.
func (a *archiveURL) open(ctx context.Context, ranged string) (*http.Response, error) {
	for {
		r, skipsRedirects, err := a.current(ctx)
		if err != nil {
			return nil, err
		}
		if ranged != "" {
			r.header = http.Header{"Range": {ranged}}
		}
		reply, err := a.client.send(ctx, r)
		if err != nil {
			a.forget(r.url, skipsRedirects, false)
			return nil, err
		}
		status := reply.StatusCode
		if status == http.StatusOK || status == http.StatusPartialContent || status == http.StatusRequestedRangeNotSatisfiable {
			a.worked(reply)
			return reply, nil
		}
		err = statusError(reply, documentSpec{what: "the archive"})
		reply.Body.Close()
		expired := status/100 == 4 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout
		if !a.forget(r.url, skipsRedirects, expired) {
			return nil, err
		}
	}
}

// current returns the request to make, and whether it skips the redirects. One
// connection asks for the record while the others wait.
func (a *archiveURL) current(ctx context.Context) (r request, skipsRedirects bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.request.url == nil {
		located, err := a.locate(ctx)
		if err != nil {
			return request{}, false, err
		}
		a.request.url, a.untried = located, true
	}
	r = a.request
	if a.final == nil {
		return r, false, nil
	}
	// Credentials are for the record's URL, and follow a redirect only as send allows.
	if !mayCarryLogin(r.url, a.final) {
		r.token, r.netrcFile = "", ""
	}
	r.url = a.final
	return r, true, nil
}

func (a *archiveURL) worked(reply *http.Response) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.untried, a.revision = false, revisionOf(reply)
	if final := reply.Request.URL; a.request.url != nil && final != a.request.url {
		a.final = final
	}
}

// forget drops the URL that failed, and reports whether there is another
// to try at once.
func (a *archiveURL) forget(failed *url.URL, skipsRedirects, expired bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case skipsRedirects:
		if a.final == failed {
			a.final = nil
		}
		return expired
	case !expired || a.untried || a.locate == nil:
		return false
	case a.request.url == failed:
		a.request.url, a.final = nil, nil
	}
	return true
}
