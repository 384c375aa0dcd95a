// Package page is the server's web page: its files, what a browser gets in place of it
// until it has a token, and the rendering of publishers' READMEs. The page's scripts
// read the server's API with the reader's own rights, so nothing here knows any.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io/fs"
	"net/http"
	"path"
	"regexp"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/tfcache/tfcache/internal/protocol"
)

//go:embed files
var files embed.FS

// A system's own table of types may be wrong, and a browser runs no module that has another type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

var (
	//go:embed files/index.html
	index string
	//go:embed files/styles/base.css
	baseStyle string

	// addSlash is the script that is written into the page, since no link works before it has run.
	addSlash = regexp.MustCompile(`<script>(.*)</script>`).FindStringSubmatch(index)[1]

	// policy lets the page make no outside request, and run no script but its own.
	policy = "default-src 'none'; script-src 'self' " + hashSource(addSlash) + " " + hashSource(keepView) + "; style-src 'self' " + hashSource(baseStyle) +
		"; connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Routes adds one for each of the page's files.
func Routes(router chi.Router) {
	// Embedded files cannot fail to be listed.
	_ = fs.WalkDir(files, "files", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			protocol.Get(router, strings.TrimSuffix(strings.TrimPrefix(name, "files"), "index.html"), func(w http.ResponseWriter, r *http.Request) {
				setHeaders(w.Header(), path.Ext(name))
				http.ServeFileFS(w, r, files, name)
			})
		}
		return nil
	})
}

func setHeaders(header http.Header, extension string) {
	header.Set("Content-Type", contentTypes[extension])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
}
