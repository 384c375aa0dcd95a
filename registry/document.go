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

// documentSpec describes the document that a request is for.
type documentSpec struct {
	what  string // for errors: "the version list"
	limit int64
	// notFound is the error for a 404. If nil, a 404 is an outage: something
	// else has said that the document exists.
	notFound error
	// needsJSON refuses a reply of any other content type.
	needsJSON bool
}

// fetch gets a document, with retries.
func (c *Client) fetch(ctx context.Context, r request, spec documentSpec) (doc document, err error) {
	err = c.retry(ctx, metadataTries, func(func()) error {
		doc, err = c.fetchOnce(ctx, r, spec)
		return err
	})
	return doc, err
}

func (c *Client) fetchOnce(ctx context.Context, r request, spec documentSpec) (document, error) {
	reply, err := c.send(ctx, r)
	if err != nil {
		return document{}, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusNoContent {
		return document{}, statusError(reply, spec)
	}
	doc := document{url: reply.Request.URL, header: reply.Header}
	if kind, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type")); spec.needsJSON && kind != "application/json" {
		return document{}, doc.malformed(fmt.Errorf("%s has content type %q, not application/json", spec.what, kind))
	}
	if reply.ContentLength > spec.limit {
		return document{}, tooLarge(spec.what, doc.url.Host, spec.limit)
	}
	body, err := decoded(reply)
	if err == nil {
		doc.body, err = io.ReadAll(io.LimitReader(body, spec.limit+1))
	}
	if err != nil {
		return document{}, asOutage(ctx, doc.url.Host, err)
	}
	if int64(len(doc.body)) > spec.limit {
		return document{}, tooLarge(spec.what, doc.url.Host, spec.limit)
	}
	return doc, nil
}

// malformed reports a document that does not parse as its host's outage, so that
// a captive portal's page never replaces a good cached copy. It passes nil through.
func (d document) malformed(err error) error {
	if err == nil {
		return nil
	}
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
