package page

import (
	_ "embed" // for the template
	"html/template"
	"net/http"
	"strings"

	"github.com/tfcache/tfcache/internal/protocol"
)

//go:embed signin.html
var signInText string

var signInTemplate = template.Must(template.New("").Parse(signInText))

// keepView notes the view that a link named, to which scripts/links.js returns after the sign-in.
const keepView = `if (location.search !== "?token") sessionStorage.setItem("view", location.search)`

// Refusal says why a person cannot see the page.
type Refusal struct {
	Status int
	Cause  error
	// Login is set if people can sign in through an identity provider.
	Login bool
}

// IsVisit reports whether a request is a browser's for the page itself.
func IsVisit(r *http.Request) bool {
	return r.Method == http.MethodGet && r.URL.Path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html")
}

// Refuse answers a visit with the ways to get in. The answer needs no other file,
// since the reader could not fetch one.
func Refuse(w *protocol.Response, r *http.Request, refusal Refusal) {
	w.Err = refusal.Cause
	setHeaders(w.Header(), ".html")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(refusal.Status)
	// Someone who has tried nothing yet needs no error.
	failed := refusal.Status != http.StatusUnauthorized || r.Header.Get("Authorization") != ""
	_ = signInTemplate.Execute(w, struct { // a reader who has left needs no error either
		Refusal
		Failed           bool
		Script, KeepView template.JS
		Style            template.CSS
	}{refusal, failed, template.JS(addSlash), keepView, template.CSS(baseStyle)})
}
