package serverapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

// Read gets the JSON document at one of the paths in package route. The error matches
// [registry.ErrNotFound] if the server has no such path, as an earlier release may not.
func Read[T any](ctx context.Context, c Client, path string) (document T, _ error) {
	address := c.Server.JoinPath(path)
	response, err := c.send(ctx, http.MethodGet, address, nil)
	if err != nil {
		return document, &registry.OutageError{Host: address.Host, Cause: err}
	}
	defer response.Body.Close()
	body := json.NewDecoder(io.LimitReader(response.Body, maxReplySize))
	notTfcache := func(cause error) error {
		return remedy.Add(fmt.Errorf("%s: %w", address, cause), "check that --server names a tfcache server's root")
	}
	status := response.StatusCode
	if status == http.StatusOK {
		if err := body.Decode(&document); err != nil {
			return document, notTfcache(fmt.Errorf("the answer is not the API's JSON: %w", err))
		}
		return document, nil
	}

	var refusal struct {
		Errors []string `json:"errors"`
	}
	_ = body.Decode(&refusal) // a proxy's error page gives no reason
	reason := usertext.Printable(strings.Join(refusal.Errors, "; "))
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return document, &registry.DeniedError{Host: address.Host, Status: status, HadToken: c.Token != "", Reason: reason}
	case http.StatusNotFound:
		return document, notTfcache(registry.ErrNotFound)
	}
	return document, &registry.OutageError{Host: address.Host, Status: status, Cause: errors.New(cmp.Or(reason, "it gave no reason"))}
}
