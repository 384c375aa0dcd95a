package mirror

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/remedy"
)

// readBody returns the body of a POST to the API, which may have at most limit bytes.
func readBody(w *protocol.Response, r *http.Request, limit int64) ([]byte, error) {
	// A browser that holds the token for the status page must not lend it to other sites.
	if err := http.NewCrossOriginProtection().Check(r); err != nil {
		return nil, protocol.WithStatus(http.StatusForbidden, err)
	}
	raw, err := io.ReadAll(http.MaxBytesReader(w.ResponseWriter, r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, protocol.WithStatus(http.StatusRequestEntityTooLarge, remedy.Add(fmt.Errorf("the request is over %d MiB", limit>>20), "split it"))
	} else if err != nil {
		return nil, protocol.Malformed(fmt.Errorf("cannot read the request: %w", err))
	}
	return raw, nil
}
