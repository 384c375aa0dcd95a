package mirror

import (
	"embed"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/protocol"
)

//go:embed page
var page embed.FS

// pagePolicy lets the page make no outside request, and run no script but its own.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"

func pageRoutes(router chi.Router) {
	for name, contentType := range map[string]string{"index.html": "text/html", "status.js": "text/javascript", "status.css": "text/css"} {
		protocol.Get(router, "/"+strings.TrimSuffix(name, "index.html"), func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", contentType+"; charset=utf-8")
			w.Header().Set("Content-Security-Policy", pagePolicy)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-cache")
			http.ServeFileFS(w, r, page, "page/"+name)
		})
	}
}
