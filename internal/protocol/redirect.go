package protocol

import (
	"net/http"
	"strings"

	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// Redirected reports whether [Handlers.Redirect] has answered the request.
func (h *Handlers) Redirected(w *Response, r *http.Request, key string) bool {
	return h.Redirect != nil && !wantsNoRedirect(r) && h.Redirect(w, r, key)
}

func wantsNoRedirect(r *http.Request) bool {
	return strings.Contains(r.UserAgent(), route.NoRedirect) || strings.Contains(r.URL.RawQuery, route.NoRedirect+"=")
}

// keepNoRedirect carries a caller's wish into a module's link, because most clients
// download modules under another User-Agent than their own.
func keepNoRedirect(r *http.Request, link string) string {
	switch {
	case !wantsNoRedirect(r):
		return link
	case strings.Contains(link, "?"):
		return link + "&" + route.NoRedirect + "=1"
	default:
		return link + "?" + route.NoRedirect + "=1"
	}
}
