package rules

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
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

func TestAServersRulesBindWhatAMachineHasCached(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	locked := newUnit(bed.Shell, "locked", testbed.Requires("acme/widget")+widget)
	locked.OK("tfcache", "run", "--", "apply", "-auto-approve")
	server := "TFCACHE_SERVER=" + bed.Serve("--deny-provider=acme/widget 1.3.0 # eats state", "--deny-module=git::*").URL

	unit := newUnit(bed.With(server), "new", testbed.Requires("acme/widget"))
	unit.OK("tfcache", "run", "--", "init")
	wantLocked(t, unit, "1.2.0")
	unit.Write("module.tf", moduleCall("git::https://git.example.test/infra/net.git", ""))
	wantSaid(t, unit.Run("tfcache", "run", "--", "init"), 1, "deny git::*")

	bed.OK("tfcache", "shims", "install", "shims")
	plan := `PATH="$0:$PATH" tofu plan`
	wantSaid(t, locked.With(server).Run("sh", "-c", plan, bed.Path("shims")), 1, "eats state", "tfcache lock --upgrade acme/widget")
	wantSaid(t, locked.With(server, "TF_DATA_DIR=fresh").Run("tfcache", "run", "--force-destroy", "--", "destroy", "-auto-approve"), 0, "1 destroyed")
}

func TestWarmingAServerObeysItsRulesAndTheMachines(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	for version, age := range map[string]time.Duration{"1.0.0": 30 * day, "1.1.0": 20 * day, "1.2.0": day} {
		release(t, bed, standin.Provider{Address: "acme/db", Version: version}, age)
	}
	machine := bed.Runner().With("TFCACHE_SERVER=" + bed.Serve("--min-release-age=7d").URL)
	wantSaid(t, machine.Run("tfcache", "warm", "acme/db"), 0, "1.1.0")
	wantSaid(t, machine.Run("tfcache", "warm", "acme/db@= 1.2.0"), 0, "1.2.0")
	wantSaid(t, machine.Run("tfcache", "warm", "--deny-provider=acme/db 1.1.0", "acme/db"), 0, "choosing db 1.0.0")
	wantSaid(t, machine.Run("tfcache", "warm", "--deny-provider=acme/db", "acme/db"), 1, "deny acme/db")
}
