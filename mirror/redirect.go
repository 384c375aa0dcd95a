package mirror

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/mirror/internal/redirect"
	"github.com/tfcache/tfcache/storage"
)

// startRedirects sets up Options.Redirect. It needs the cache to be open.
func (s *server) startRedirects() (stop func(), _ error) {
	if !s.options.Redirect {
		return func() {}, nil
	}
	bucket, signs := s.options.Storage.(storage.Signer)
	if !signs {
		return nil, remedy.Add(errors.New("--redirect needs a bucket to send callers to"), "give --storage, or drop --redirect")
	}
	s.redirector = redirect.New(redirect.Options{
		Bucket: bucket, Trouble: s.cache.Store.BucketTrouble, Transport: cmp.Or(s.options.Transport, outbound.Transport()), Log: s.cache.Store.Log, Now: s.now,
	})
	return s.redirector.Close, nil
}

// redirect is [protocol.Handlers.Redirect].
func (s *server) redirect(w http.ResponseWriter, r *http.Request, key string) bool {
	return s.redirector != nil && s.redirector.Redirect(w, r, key)
}

// tellRedirect lets "tfcache doctor" try the way to the bucket.
func (s *server) tellRedirect(w *protocol.Response, r *http.Request) error {
	var told serverapi.Redirect
	if s.redirector != nil {
		var err error
		if told.Bucket, err = s.redirector.Destination(r); err != nil {
			told.Error = "it cannot give this caller a signed URL"
			if rights.Of(r).Admin() {
				told.Error = redact.Text(err.Error())
			}
		}
	}
	protocol.SendJSON(w, http.StatusOK, told)
	return nil
}
