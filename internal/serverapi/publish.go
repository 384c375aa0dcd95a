package serverapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/registry"
)

// uploadPatience is how long an upload may make no progress. It is long because a server
// answers only once its bucket has every archive.
const uploadPatience = 15 * time.Minute

// Upload is the body of a request that publishes a version.
type Upload interface {
	ContentType() string
	Write(io.Writer) error
}

// PublishedVersion is what a server says of a version that it has just changed.
type PublishedVersion struct {
	Address   string              `json:"address"`
	Version   string              `json:"version"`
	Published time.Time           `json:"published"`
	Size      int64               `json:"size"`
	Platforms []registry.Platform `json:"platforms,omitempty"`
	Signer    string              `json:"signer,omitempty"`
	Withdrawn bool                `json:"withdrawn"`
	Notice    string              `json:"notice,omitempty"`
	// Created is false if the server had this version already.
	Created bool `json:"created"`
}

// Publish streams an upload to a path below [route.PublishedAPI], like "providers/corp/db/1.4.0".
func (c Client) Publish(ctx context.Context, path string, upload Upload) (PublishedVersion, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(uploadPatience, func() { cancel(errors.New("the upload has stalled")) })
	defer watchdog.Stop()
	body, into := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := upload.Write(progressWriter{into, func() { watchdog.Reset(uploadPatience) }})
		into.CloseWithError(err)
		written <- err
	}()
	// With Expect, a refusal comes before the files are sent.
	header := http.Header{"Content-Type": {upload.ContentType()}, "Expect": {"100-continue"}}
	version, err := c.change(ctx, http.MethodPut, c.Server.JoinPath(route.PublishedAPI, path), header, body)
	_ = body.Close()
	if writeErr := <-written; writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return version, writeErr
	}
	return version, err
}

type progressWriter struct {
	io.Writer
	moved func()
}

func (w progressWriter) Write(p []byte) (int, error) {
	w.moved()
	return w.Writer.Write(p)
}

// SetWithdrawn takes the version at a path off the lists, or puts it back.
func (c Client) SetWithdrawn(ctx context.Context, path string, withdrawn bool, reason string) (PublishedVersion, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout, time.Minute))
	defer cancel()
	address := c.Server.JoinPath(route.PublishedAPI, path, "withdrawn")
	if !withdrawn {
		return c.change(ctx, http.MethodDelete, address, http.Header{}, nil)
	}
	body, err := json.Marshal(map[string]string{"reason": reason})
	if err != nil {
		return PublishedVersion{}, err
	}
	return c.change(ctx, http.MethodPut, address, http.Header{"Content-Type": {"application/json"}}, bytes.NewReader(body))
}

func (c Client) change(ctx context.Context, method string, address *url.URL, header http.Header, body io.Reader) (PublishedVersion, error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), body)
	if err != nil {
		return PublishedVersion{}, err
	}
	request.Header = header
	if c.Token != "" {
		header.Set("Authorization", "Bearer "+c.Token)
	}
	// A bare transport follows no redirect, which could carry the token away.
	response, err := cmp.Or(c.Transport, outbound.Transport()).RoundTrip(request)
	if err != nil {
		advice := "running the command again is safe"
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			advice = `"tfcache doctor" with this --server says how to trust it`
		}
		return PublishedVersion{}, remedy.Add(&registry.OutageError{Host: address.Host, Cause: cmp.Or(context.Cause(ctx), err)}, advice)
	}
	defer response.Body.Close()
	var version PublishedVersion
	if response.StatusCode < http.StatusMultipleChoices && decode(response, &version) == nil && version.Version != "" {
		version.Created = response.StatusCode == http.StatusCreated
		return version, nil
	}
	switch status, reason := response.StatusCode, reasonIn(response); {
	case status == http.StatusUnauthorized:
		err = &registry.DeniedError{Host: address.Host, Status: status, HadToken: c.Token != "", Reason: reason}
	case status == http.StatusNotFound && strings.HasPrefix(reason, "route "), status == http.StatusMethodNotAllowed:
		err = remedy.Add(fmt.Errorf("%s has no route for publishing", address.Host), "check --server, and upgrade the server")
	case status >= http.StatusInternalServerError:
		err = fmt.Errorf("%s failed with status %d, and running the command again is safe: %s", address.Host, status, cmp.Or(reason, http.StatusText(status)))
	case reason != "":
		err = fmt.Errorf("%s refused: %s", address.Host, reason)
	case status == http.StatusRequestEntityTooLarge:
		err = remedy.Add(fmt.Errorf("a proxy in front of %s refused the upload as too large", address.Host), "raise its limit on a request's body")
	default:
		err = remedy.Add(fmt.Errorf("%s answered %d and no version", address.Host, status), "check that --server names a tfcache server, with the right scheme and no redirect")
	}
	return PublishedVersion{}, err
}
