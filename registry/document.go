package registry

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/dustin/go-humanize"
)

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
func (c *Client) fetch(ctx context.Context, r request, w want) (doc document, err error) {
	err = c.retry(ctx, metadataTries, func(func()) error {
		doc, err = c.fetchOnce(ctx, r, w)
		return err
	})
	return doc, err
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
	return &OutageError{Host: d.url.Host, Cause: permanent{err}}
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
