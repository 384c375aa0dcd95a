package standin

import (
	"net/http"
	"net/http/httptest"
)

// Direct answers each request on the caller's goroutine, with no connection. That
// suits [testing/synctest], whose clock stands still while a socket is read.
func (g *Registry) Direct() http.RoundTripper { return direct{g} }

type direct struct{ registry *Registry }

func (d direct) RoundTrip(request *http.Request) (*http.Response, error) {
	received, recorder := request.Clone(request.Context()), httptest.NewRecorder()
	received.Host = request.URL.Host
	d.registry.serve(recorder, received)
	response := recorder.Result()
	response.Request = request
	return response, nil
}
