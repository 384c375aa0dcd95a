package storage

import (
	"context"
	"io"
	"net/http"
)

// wholeUploads sends nothing more of a request once its context has ended. Google's library
// ends an abandoned upload with the closing boundary of a finished one. If that got out
// before the connection was closed, a server could store half an object.
type wholeUploads struct{ next http.RoundTripper }

func (t wholeUploads) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil && r.Body != http.NoBody {
		r = r.Clone(r.Context())
		r.Body = bodyUntilDone{r.Body, r.Context()}
	}
	return t.next.RoundTrip(r)
}

type bodyUntilDone struct {
	io.ReadCloser
	ctx context.Context
}

func (b bodyUntilDone) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if ended := b.ctx.Err(); ended != nil {
		return 0, ended
	}
	return n, err
}
