package registry

import (
	"context"
	"net/http"
	"net/url"
	"sync"
)

// link is the way to one archive. The URL in a record, and the one that it
// redirects to, may each be signed and expire during a download.
type link struct {
	client *Client
	// locate asks the source for the archive's URL as it is now.
	locate func(context.Context) (*url.URL, error)

	mu      sync.Mutex
	request request  // its url is the record's, or nil if that must be asked for
	final   *url.URL // where request.url last led, or nil
	// unproven is set from locating until the new URL has worked once. A refusal
	// of it in that time is not an expiry.
	unproven bool
	revision string // of the last reply
}

// open returns a reply with status 200 or 206, or 416 if a range was asked for.
// When a URL is refused it goes back a step: to the record's, then to the record.
func (l *link) open(ctx context.Context, ranged string) (*http.Response, error) {
	for {
		r, shortcut, err := l.current(ctx)
		if err != nil {
			return nil, err
		}
		if ranged != "" {
			r.header = http.Header{"Range": {ranged}}
		}
		reply, err := l.client.send(ctx, r)
		if err != nil {
			l.stepBack(r.url, shortcut, false)
			return nil, err
		}
		status := reply.StatusCode
		if status == http.StatusOK || status == http.StatusPartialContent || status == http.StatusRequestedRangeNotSatisfiable {
			l.worked(reply)
			return reply, nil
		}
		err = refusal(reply, want{what: "the archive"})
		reply.Body.Close()
		expired := status/100 == 4 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout
		if !l.stepBack(r.url, shortcut, expired) {
			return nil, err
		}
	}
}

// current returns the request to make, and whether it skips the redirects. One
// connection asks for the record while the others wait.
func (l *link) current(ctx context.Context) (r request, shortcut bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.request.url == nil {
		located, err := l.locate(ctx)
		if err != nil {
			return request{}, false, err
		}
		l.request.url, l.unproven = located, true
	}
	if r = l.request; l.final == nil {
		return r, false, nil
	}
	// Credentials are for the record's URL, and follow a redirect only as send allows.
	if !keepsLogin(r.url, l.final) {
		r.token, r.netrcFile = "", ""
	}
	r.url = l.final
	return r, true, nil
}

func (l *link) worked(reply *http.Response) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unproven, l.revision = false, revisionOf(reply)
	if final := reply.Request.URL; l.request.url != nil && final != l.request.url {
		l.final = final
	}
}

// stepBack forgets the URL that failed, and reports whether there is another
// to try at once.
func (l *link) stepBack(failed *url.URL, shortcut, expired bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case shortcut:
		if l.final == failed {
			l.final = nil
		}
		return expired
	case !expired || l.unproven || l.locate == nil:
		return false
	case l.request.url == failed:
		l.request.url, l.final = nil, nil
	}
	return true
}
