package mirror

import (
	"net/http"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/mirror/internal/login"
)

// discoveryDocument tells clients what the server offers under its own host name. Its URLs
// are relative, so that it is the same for every name, and holds behind a path prefix.
type discoveryDocument struct {
	Providers string           `json:"providers.v1"`
	Modules   string           `json:"modules.v1"`
	Login     *login.Discovery `json:"login.v1,omitempty"`
}

// discovery needs no token, since a client reads it in order to log in.
func (p *policy) discovery(w http.ResponseWriter, _ *http.Request) {
	document := discoveryDocument{Providers: ".." + route.Published + "/providers/", Modules: ".." + route.Published + "/modules/", Login: p.login.Discovery()}
	protocol.SendJSON(w.(*protocol.Response), http.StatusOK, document)
}
