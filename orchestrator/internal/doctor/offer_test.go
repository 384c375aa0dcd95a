package doctor

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/testbed"
)

func TestFindingsOnWhatAServerOffers(t *testing.T) {
	t.Parallel()
	walledOff := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer walledOff.Close()
	for words, c := range map[string]struct {
		level        Level
		path, answer string
	}{
		"neither publish nor see": {OK, route.Caller, `{"caller":"ci"}`},
		"tofu login":              {Warning, route.Caller, `{"caller":"login:me","expires":"2030-01-01T00:10:00Z"}`},
		"cannot fetch from":       {Problem, route.Caller, `{"upstream":{"url":"https://top.example.test","error":"refused"}}`},
		"bucket is down":          {Warning, route.Status, `{"problems":["The bucket is down."]}`},
		"serves archives itself":  {Warning, route.Redirect, `{"error":"no key"}`},
		"TF_APPEND_USER_AGENT":    {Warning, route.Redirect, fmt.Sprintf(`{"bucket":%q}`, walledOff.URL)},
		"have the proxy pass":     {Warning, route.PublishedAPI, `{"modules":[{}]}`},
		"rules cannot be read":    {Problem, route.Rules, `{"sets":[{"providers":{"deny":[{"rule":"a/b <<< 1"}]}}]}`},
		"is not the API's JSON":   {Problem, route.Caller, "<html>"},
	} {
		// Every other route is missing, as on a server of an earlier release.
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := c.answer
			if r.URL.Path != c.path {
				w.WriteHeader(http.StatusNotFound)
				answer = `{"errors":["route not found"]}`
			}
			_, _ = io.WriteString(w, answer)
		}))
		address, err := url.Parse(server.URL + "/")
		testbed.Must(t, err)
		e := &examination{Options: Options{Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}}
		e.checkOffer(t.Context(), serverapi.Client{Server: address})
		concludes(t, e, c.level, words)
		server.Close()
	}
}
