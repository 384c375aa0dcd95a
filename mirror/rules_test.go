package mirror

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/testbed"
)

func TestATierObeysItsUpstreamsRulesInWhatItHasCachedAndInAnOutage(t *testing.T) {
	top := prepare(t)
	top.options.Reload = func(context.Context) (Policy, error) {
		return Policy{DenyProviders: []string{"acme/gadget 1.0.0 # eats state"}, DenyModules: []string{"acme/pet/null"}}, nil
	}
	below := top.start().tier("").start()
	below.signedFiles(gadgetRegistry)
	below.petArchive().is(200)
	top.reload()
	below.reload()

	_, address, _ := strings.Cut(top.url, "://")
	check := func() {
		t.Helper()
		below.get(gadgetMirror+"1.0.0.json").is(403, address+"'s rule", "eats state")
		below.get(petRegistry+"1.0.0/download").is(403, "deny acme/pet/null")
		below.get(route.Rules).is(200, `"upstream":"`+address, "eats state")
	}
	check()
	below.tier("").start().get(route.Rules).is(200, `"upstream":"`+address, "eats state")
	testbed.Must(t, below.stop())
	below.options.Transport = failing{}
	below.start()
	check()
}

func TestPlainClientsOfATierWaitByItsUpstreamsDates(t *testing.T) {
	top := prepare(t)
	top.options.Policy.MinReleaseAge = 7 * 24 * time.Hour
	top.origin.SetDate("acme/gadget", "1.9.0", time.Now().AddDate(0, -1, 0))
	top.origin.SetDate("acme/gadget", "1.10.0", time.Now().AddDate(0, 0, -1))
	below := top.start().tier("").start()
	for _, server := range []*fixture{below, top} {
		server.get(gadgetRegistry+"versions").is(200, "1.9.0").lacks("1.10.0")
		server.get(gadgetRegistry+"versions", route.WaitingHeader, route.CallerWaits).is(200, "1.10.0")
		server.get(gadgetMirror+"index.json").is(200, "1.9.0").lacks("1.10.0")
		server.get(route.Releases+"?provider=registry.opentofu.org/acme/gadget").is(200, `"published":true,"waits_until"`)
		server.get(route.Releases + "?provider=gadget").is(400)
	}
	below.ahead.Add(int64(7 * 24 * time.Hour))
	below.get(gadgetRegistry+"versions").is(200, "1.10.0")
}
