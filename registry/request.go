package registry

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bgentry/go-netrc/netrc"
	"github.com/dustin/go-humanize"
	svchost "github.com/hashicorp/terraform-svchost"
	"golang.org/x/net/idna"
)

const maxRedirects = 10

// request is one GET, with what decides how it is sent.
type request struct {
	url    *url.URL
	header http.Header
	token  string
	// netrcFile, if it exists, may have a login for the request.
	netrcFile string
	// chosen lists the sites (see [site]) that the user named, which are not guarded.
	chosen []string
	// patience is how long the reply may take to begin; 0 means the stall time-out.
	patience time.Duration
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
	host, _ := svchost.ForComparison(name)
	return host
}

// send makes one attempt, following redirects, and returns the last reply
// whatever its status. Reading the body fails if it stalls. It follows redirects
// itself because [http.Client] puts URLs, which may be signed, in its errors and
// in Referer.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	target := r.url
	for range maxRedirects {
		reply, err := c.hop(ctx, r, target)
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
			return nil, &OutageError{Host: target.Host, Cause: lasting{fmt.Errorf("it redirects to a URL that %w", err)}}
		}
		target = next
	}
	return nil, &OutageError{Host: r.url.Host, Cause: lasting{fmt.Errorf("it redirects more than %d times", maxRedirects)}}
}

func (c *Client) hop(ctx context.Context, r request, target *url.URL) (*http.Response, error) {
	watched, dog := watch(ctx, cmp.Or(r.patience, c.options.StallTimeout))
	req := (&http.Request{Method: http.MethodGet, URL: target, Host: target.Host, Header: http.Header{}}).WithContext(watched)
	maps.Copy(req.Header, r.header)
	req.Header.Set("User-Agent", c.options.UserAgent)
	r.authorize(req)
	reply, err := c.transport(target, r.chosen).RoundTrip(req)
	if err != nil {
		defer dog.stop()
		return nil, dog.explain(target.Host, err)
	}
	reply.Request, reply.Body = req, dog.follow(reply.Body, target.Host, c.options.StallTimeout)
	return reply, nil
}

func (c *Client) transport(target *url.URL, chosen []string) http.RoundTripper {
	if slices.Contains(chosen, site(target)) {
		return c.open
	}
	return c.guarded
}

func (r request) authorize(req *http.Request) {
	switch {
	case r.token != "" && keepsLogin(r.url, req.URL):
		req.Header.Set("Authorization", "Bearer "+r.token)
	case req.URL.User != nil:
		password, _ := req.URL.User.Password()
		req.SetBasicAuth(req.URL.User.Username(), password)
	case r.netrcFile != "" && keepsLogin(r.url, req.URL):
		// With no readable file the request goes without, and a 401 says so.
		if logins, err := netrc.ParseFile(r.netrcFile); err == nil {
			if machine := logins.FindMachine(r.url.Host); machine != nil {
				req.SetBasicAuth(machine.Login, machine.Password)
			}
		}
	}
}

// keepsLogin lets credentials follow a redirect to the same host or one below
// it, as clients do, but not to another port or out of TLS.
func keepsLogin(from, to *url.URL) bool {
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

// document is a whole small reply.
type document struct {
	url    *url.URL // after redirects
	header http.Header
	body   []byte
}

// want describes the document that a request is for.
type want struct {
	what  string // for errors: "the version list"
	limit int64
	// missing is the error for a 404. If nil, a 404 is an outage: something
	// else has said that the document exists.
	missing error
	// typed demands the JSON content type.
	typed bool
}

// fetch gets a document, with retries.
func (c *Client) fetch(ctx context.Context, r request, w want) (document, error) {
	for retry := c.retrying(metadataTries); ; {
		doc, err := c.fetchOnce(ctx, r, w)
		if err == nil {
			return doc, nil
		}
		if err = retry.after(ctx, err); err != nil {
			return document{}, err
		}
	}
}

func (c *Client) fetchOnce(ctx context.Context, r request, w want) (document, error) {
	reply, err := c.send(ctx, r)
	if err != nil {
		return document{}, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusNoContent {
		return document{}, refusal(reply, w)
	}
	doc := document{url: reply.Request.URL, header: reply.Header}
	if kind, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type")); w.typed && kind != "application/json" {
		return document{}, doc.malformed(fmt.Errorf("%s has content type %q, not application/json", w.what, kind))
	}
	if reply.ContentLength > w.limit {
		return document{}, tooLarge(w.what, doc.url.Host, w.limit)
	}
	body, err := decoded(reply)
	if err == nil {
		doc.body, err = io.ReadAll(io.LimitReader(body, w.limit+1))
	}
	if err != nil {
		return document{}, asOutage(ctx, doc.url.Host, err)
	}
	if int64(len(doc.body)) > w.limit {
		return document{}, tooLarge(w.what, doc.url.Host, w.limit)
	}
	return doc, nil
}

// malformed blames the host that sent the document. It counts as an outage, so
// that a captive portal's page displaces no good copy.
func (d document) malformed(err error) error {
	return &OutageError{Host: d.url.Host, Cause: lasting{err}}
}

func tooLarge(what, host string, limit int64) error {
	return fmt.Errorf("%s from %s is %w: the limit is %s", what, host, ErrTooLarge, humanize.IBytes(uint64(limit)))
}

// encoded reports a gzip encoding that the transport has not undone, because
// the server applied it unasked.
func encoded(reply *http.Response) bool {
	return strings.EqualFold(reply.Header.Get("Content-Encoding"), "gzip")
}

func decoded(reply *http.Response) (io.Reader, error) {
	if encoded(reply) {
		return gzip.NewReader(reply.Body)
	}
	return reply.Body, nil
}

// refusal turns a reply with an unwanted status into an error.
func refusal(reply *http.Response, w want) error {
	host, status := reply.Request.URL.Host, reply.StatusCode
	reason := explanation(reply)
	blocked := reply.Header.Get("X-Amzn-Waf-Reason")
	switch {
	case reply.Header.Get("Tfcache-Host") == "unserved":
		return &unservedError{server: host}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return &DeniedError{Host: host, Status: status, Reason: reason, HadToken: reply.Request.Header.Get("Authorization") != ""}
	case blocked != "":
		// registry.terraform.io answers 404 on every path to the regions that it blocks.
		return &OutageError{Host: host, Status: status, Cause: lasting{fmt.Errorf("its firewall blocks this network (reason %q)", blocked)}}
	case status == http.StatusNotFound && w.missing != nil:
		return w.missing
	}
	cause := "asked for " + w.what
	if reason != "" {
		cause += ", it said: " + reason
	}
	return &OutageError{Host: host, Status: status, RetryAfter: retryAfter(reply.Header.Get("Retry-After")), Cause: errors.New(cause)}
}

// explanation reads the registry protocol's {"errors": […]}, made fit for a
// terminal and cleared of any credential that it echoes.
func explanation(reply *http.Response) string {
	var body struct {
		Errors []string `json:"errors"`
	}
	raw, _ := io.ReadAll(io.LimitReader(reply.Body, 8<<10))
	if json.Unmarshal(raw, &body) != nil {
		return ""
	}
	_, credential, _ := strings.Cut(reply.Request.Header.Get("Authorization"), " ")
	return printable(strings.Join(body.Errors, "; "), credential, reply.Request.URL.RawQuery)
}

// printable makes another program's text one short line without the secrets.
func printable(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "…")
		}
	}
	runes := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	if len(runes) > 500 {
		return string(runes[:500]) + "…"
	}
	return string(runes)
}

// retryAfter reads either form of the header.
func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if when, err := http.ParseTime(text); err == nil {
		return max(time.Until(when), 0)
	}
	return 0
}
