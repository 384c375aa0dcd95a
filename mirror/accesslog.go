package mirror

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/access"
)

// observe is the middleware that gives each request an id, and counts and logs it.
func (s *server) observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, r *http.Request) {
		began, id := time.Now(), s.requestID(r)
		w := &protocol.Response{ResponseWriter: writer, Group: pageGroup}
		w.Header()["X-Request-Id"] = []string{id}
		if s.draining.Load() {
			w.Header().Set("Connection", "close") // the next request finds another replica
		}
		unescapeQuery(r.URL)
		next.ServeHTTP(w, r)
		w.WriteHeader(http.StatusOK) // in case the handler wrote nothing
		took := time.Since(began)
		s.metrics.observe(w, took)
		s.logRequest(w, r, id, took)
	})
}

// unescapeQuery restores a query that a caller took for part of the path, as
// Terragrunt's provider cache does with a signed URL. No route has a "?" in it.
func unescapeQuery(target *url.URL) {
	if path, query, escaped := strings.Cut(target.Path, "?"); escaped {
		target.Path, target.RawPath, target.RawQuery = path, "", query
	}
}

// requestID keeps the id that a proxy gave, so that its log and this one join up.
func (s *server) requestID(r *http.Request) string {
	odd := func(c rune) bool { return c <= ' ' || c > '~' }
	if id := r.Header.Get("X-Request-Id"); id != "" && len(id) <= 128 && !strings.ContainsFunc(id, odd) {
		return id
	}
	return s.name + "-" + strconv.FormatUint(s.requests.Add(1), 10)
}

// logRequest leaves out the query, and a signature anywhere else in the request.
func (s *server) logRequest(w *protocol.Response, r *http.Request, id string, took time.Duration) {
	level := zap.InfoLevel
	switch {
	case w.Err != nil && w.Status >= http.StatusInternalServerError:
		level = zap.ErrorLevel
	case w.Status == http.StatusForbidden:
		level = zap.WarnLevel // a plain client does not show its user the rule
	case w.Err != nil:
	case s.options.NoAccessLog:
		return
	case w.Group == healthGroup, w.Group == metricsGroup, r.URL.Path == route.Status, r.URL.Path == route.Tier:
		level = zap.DebugLevel // these are polled
	}
	entry := s.log.Check(level, "request")
	if entry == nil {
		return
	}
	failure := ""
	if w.Err != nil {
		failure = w.Err.Error()
	}
	entry.Write(
		optional("id", id), optional("method", r.Method), optional("path", r.URL.Path),
		zap.Int("status", w.Status), zap.Int64("bytes", w.Sent), zap.Duration("took", took),
		optional("caller", w.Caller), zap.String("remote", r.RemoteAddr),
		optional("forwarded_for", r.Header.Get("X-Forwarded-For")), optional("agent", r.UserAgent()), optional("rules", w.Rules), optional("error", failure))
}

func optional(key, value string) zap.Field {
	if value == "" {
		return zap.Skip()
	}
	return zap.String(key, access.HideSignatures(value))
}
