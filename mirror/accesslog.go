package mirror

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
)

// requestID keeps the id that a proxy gave, so that its log and this one join up.
func (s *server) requestID(r *http.Request) string {
	odd := func(c rune) bool { return c <= ' ' || c > '~' }
	if id := r.Header.Get("X-Request-Id"); id != "" && len(id) <= 128 && !strings.ContainsFunc(id, odd) {
		return id
	}
	return s.name + "-" + strconv.FormatUint(s.requests.Add(1), 10)
}

// logRequest leaves out the query, which may hold a signature.
func (s *server) logRequest(x *exchange, r *http.Request, kind routeKind, id string, took time.Duration) {
	level := zap.InfoLevel
	switch {
	case x.err != nil && x.status >= http.StatusInternalServerError:
		level = zap.ErrorLevel
	case x.status == http.StatusForbidden:
		level = zap.WarnLevel // a plain client does not show its user the rule
	case x.err != nil:
	case s.options.NoAccessLog:
		return
	case kind == healthRoute, kind == metricsRoute, r.URL.Path == "/api/v1/status":
		level = zap.DebugLevel // these are polled
	}
	entry := s.log.Check(level, "request")
	if entry == nil {
		return
	}
	entry.Write(
		zap.String("id", id), zap.String("method", r.Method), zap.String("path", r.URL.Path),
		zap.Int("status", x.status), zap.Int64("bytes", x.sent), zap.Duration("took", took),
		optional("caller", string(x.caller)), zap.String("remote", r.RemoteAddr),
		optional("forwarded_for", r.Header.Get("X-Forwarded-For")), optional("agent", r.UserAgent()), optional("rules", x.rules), zap.Error(x.err))
}

func optional(key, value string) zap.Field {
	if value == "" {
		return zap.Skip()
	}
	return zap.String(key, value)
}
