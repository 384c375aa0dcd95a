package mirror

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/health"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// bucketCheckEvery is how soon a replica follows a bucket that is back or was emptied.
const bucketCheckEvery = 2 * time.Second

// health looks at no origin and no bucket: a server that has lost either still
// serves what it holds, and every other replica has lost them too.
func (s *server) health(w http.ResponseWriter, r *http.Request) {
	w.(*protocol.Response).Group = healthGroup
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	text := "ok"
	if r.URL.Path == route.Ready {
		if reason := s.whyNotReady(r.Context()); reason != "" {
			w.WriteHeader(http.StatusServiceUnavailable)
			text = reason
		}
	}
	_, _ = io.WriteString(w, text+"\n")
}

// whyNotReady is empty if the server is ready. Anybody may read it, so only the log has paths.
func (s *server) whyNotReady(ctx context.Context) string {
	if s.draining.Load() {
		return "draining"
	}
	err := s.cache.Health.Check(ctx)
	if err == nil {
		return ""
	}
	reason := "the cache folder cannot be used"
	switch {
	case errors.Is(err, health.ErrHanging):
		reason = err.Error()
	case filesys.Full(err):
		reason = "the disk that holds the cache folder is full"
	case filesys.OutOfDescriptors(err):
		reason = "too many files are open"
	}
	s.cache.Store.Log.WarnOnce(reason, "the server is not ready", zap.Error(err))
	return reason
}

// keepCheckingBucket runs until ctx ends.
func (s *server) keepCheckingBucket(ctx context.Context) {
	for s.options.Storage != nil && staging.Sleep(ctx, cmp.Or(s.options.checkBucketEvery, bucketCheckEvery)) {
		s.cache.Store.CheckBucket(ctx)
		if s.keys.inUse() {
			s.keys.update(ctx)
		}
	}
}
