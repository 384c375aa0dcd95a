package serverapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

const maxReplySize = 32 << 20

var (
	// ErrNoRoute is a tfcache server's own answer that it has no such thing. A release that is
	// older than the route gives it. Any 404, a proxy's too, matches [registry.ErrNotFound].
	ErrNoRoute = fmt.Errorf("%w on the server", registry.ErrNotFound)
	// ErrUnserved is its answer for a registry outside its --allow-host.
	ErrUnserved = errors.New("the server does not answer for that registry")
)

// Read gets the JSON document at one of the paths in package route.
func Read[T any](ctx context.Context, c Client, path string) (T, error) {
	return call[T](ctx, c, http.MethodGet, c.Server.JoinPath(path), nil)
}

// call makes a request, and returns the JSON document in the reply. What answers in
// the server's place, as a proxy's page does, is a [registry.OutageError].
func call[T any](ctx context.Context, c Client, method string, address *url.URL, body []byte) (document T, _ error) {
	response, err := c.send(ctx, method, address, body)
	if err != nil {
		return document, &registry.OutageError{Host: address.Host, Cause: err}
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return document, c.failureOf(response)
	}
	if err := decode(response, &document); err != nil {
		return document, c.notTheServer(0, fmt.Errorf("the answer is not the API's JSON: %w", err))
	}
	return document, nil
}

// failureOf returns the error that a reply's status stands for.
func (c Client) failureOf(response *http.Response) error {
	host, reason := c.Server.Host, reasonIn(response)
	switch status := response.StatusCode; {
	case response.Header.Get(route.UnservedHeader) != "":
		return ErrUnserved
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return &registry.DeniedError{Host: host, Status: status, HadToken: c.Token != "", Reason: reason}
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		outage := &registry.OutageError{Host: host, Status: status}
		if reason != "" {
			outage.Cause = errors.New(reason)
		}
		return outage
	case status == http.StatusNotFound && reason != "":
		return remedy.Add(fmt.Errorf("%s: %w: %s", host, ErrNoRoute, reason), checkServer)
	case status == http.StatusNotFound:
		return c.notTheServer(status, registry.ErrNotFound)
	case reason != "":
		return fmt.Errorf("%s refused the request: %s", host, reason)
	}
	return c.notTheServer(response.StatusCode, nil)
}

const checkServer = "check that --server names a tfcache server's root"

func (c Client) notTheServer(status int, cause error) error {
	return remedy.Add(&registry.OutageError{Host: c.Server.Host, Status: status, Cause: cause}, checkServer)
}

// reasonIn returns the server's words in a reply that is a failure. A proxy's page has none.
func reasonIn(response *http.Response) string {
	var failure struct {
		Errors []string `json:"errors"`
	}
	_ = decode(response, &failure)
	return usertext.Printable(strings.Join(failure.Errors, "; "))
}

func decode[T any](response *http.Response, document *T) error {
	return json.NewDecoder(io.LimitReader(response.Body, maxReplySize)).Decode(document)
}
