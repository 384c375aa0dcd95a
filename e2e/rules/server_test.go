package rules

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestAServersRulesCostARunOneRequestAndOutlastItsFailures(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	unit := newUnit(bed.Shell, "unit", testbed.Requires("acme/gadget 1.9.0"))
	unit.OK("tfcache", "run", "--", "init")

	type reply struct {
		status int
		body   string
	}
	var answer atomic.Pointer[reply]
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet { // the report of what a run uses is a POST
			requests.Add(1)
		}
		w.WriteHeader(answer.Load().status)
		_, _ = w.Write([]byte(answer.Load().body))
	}))
	defer server.Close()
	unit = unit.With("TFCACHE_SERVER=" + server.URL)
	const rule = "deny acme/gadget 1.9.0 (eats state)"

	answer.Store(&reply{http.StatusOK, `{"sets":[{"providers":{"deny":[{"rule":"acme/gadget 1.9.0","reason":"eats state"}]}}]}`})
	many := unit.Run("tfcache", "exec", "--", "sh", "-c", "for i in 1 2 3 4 5 6; do tofu plan & done; wait")
	if strings.Count(many.Stderr, rule) != 6 || requests.Swap(0) != 1 {
		t.Errorf("six commands are to stop after one request: %s", many)
	}
	wantSaid(t, unit.Run("tfcache", "run", "--offline", "--", "plan"), 1, rule)
	unit.OK("tfcache", "run", "--no-server-rules", "--", "init")
	if count := requests.Load(); count != 0 {
		t.Errorf("%d requests were made with none allowed", count)
	}

	for _, failure := range []reply{
		{http.StatusBadGateway, ""}, {http.StatusNotFound, "a proxy's page"}, {http.StatusUnauthorized, `{"errors":["no"]}`},
		{http.StatusOK, "<html>"}, {http.StatusOK, "{}"}, {http.StatusOK, `{"sets":[{"providers":{"deny":[{"rule":"?"}]}}]}`},
	} {
		answer.Store(&failure)
		wantSaid(t, unit.Run("tfcache", "run", "--", "plan"), 1, rule, "going by those that it gave last")
	}

	answer.Store(&reply{http.StatusNotFound, `{"errors":["route not found"]}`}) // as a server without the route answers
	requests.Store(0)
	if result := unit.OK("tfcache", "run", "--", "init"); strings.Contains(result.Stderr, "rules") || requests.Load() != 1 {
		t.Errorf("after %d requests: %s", requests.Load(), result)
	}
}
