package rules

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestARangeWaitsAndAPinOrALockIsObeyedByBothInits(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"tofu", "terraform"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t)
			release(t, bed, standin.Provider{Address: "acme/db", Version: "1.0.0"}, 30*day)
			release(t, bed, standin.Provider{Address: "acme/db", Version: "1.1.0"}, day)
			waiting := bed.With("TFCACHE_MIN_RELEASE_AGE=7d", "TFCACHE_TF_PATH="+client)
			for i, init := range bothInits {
				unit := newUnit(waiting, fmt.Sprint(i), testbed.Requires("acme/db ~> 1.0"))
				wantSaid(t, unit.Run("tfcache", "run", init, "--", "init"), 0, "choosing db 1.0.0", "1.1.0 is too new for this machine's --min-release-age 7d")
				wantLocked(t, unit, "1.0.0")

				for _, constraint := range []string{"1.1.0", "~> 1.0"} { // once it is locked, an upgrade does not go back
					unit.Write("main.tf", testbed.LocalBackend+testbed.Requires("acme/db "+constraint))
					unit.OK("tfcache", "run", init, "--", "init", "-upgrade")
					wantLocked(t, unit, "1.1.0")
				}
			}
			unit := newUnit(waiting, "only-new", testbed.Requires("acme/db >= 1.1"))
			wantSaid(t, unit.Run("tfcache", "run", "--", "init"), 1, "1.1.0 is too new", "pin it exactly")
			unit.OK("tfcache", "lock", "--min-release-age-except=acme/*")
			wantLocked(t, unit, "1.1.0")
		})
	}
}

func TestAModuleWaitsOnAMachineAndOnAServer(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	for version, age := range map[string]time.Duration{"1.0.0": 30 * day, "1.1.0": day} {
		testbed.Must(t, bed.Registry.PublishModule("acme/net/aws", version, map[string]string{"main.tf": "# " + version}))
		bed.Registry.SetDate("acme/net/aws", version, time.Now().Add(-age))
	}
	server := bed.Serve("--min-release-age=7d")
	for _, flag := range []string{"--min-release-age=7d", "--server=" + server.URL} {
		// A constraint that mentions a prerelease leaves the choice to the client.
		for constraint, want := range map[string]string{"~> 1.0": "# 1.0.0", "1.1.0": "# 1.1.0", "< 2.0.0-rc1": "# 1.0.0", "1.1.0, < 2.0.0-rc1": "# 1.1.0"} {
			unit := newUnit(bed.Runner(), "unit", moduleCall("acme/net/aws", constraint))
			unit.OK("tfcache", "run", flag, "--", "get")
			if got := unit.Read(".terraform/modules/it/main.tf"); got != want {
				t.Errorf("%s with %s gave %q", constraint, flag, got)
			}
		}
	}
	config := fmt.Sprintf("host \"registry.opentofu.org\" {\nservices = { \"modules.v1\" = %q }\n}\n", server.URL+"/v1/modules/registry.opentofu.org/")
	plain := newUnit(bed.With("TF_CLI_CONFIG_FILE="+bed.Write("cli.tfrc", config)), "plain", moduleCall("acme/net/aws", "~> 1.0"))
	wantSaid(t, plain.Run("tofu", "get"), 0, "acme/net/aws 1.0.0")
}

func TestAPrivateProviderWaitsFromWhenItIsFirstSeenAndIsNamedToNoPublicHost(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.Host, "opentofu.org") || strings.HasSuffix(r.Host, "terraform.io") {
			t.Errorf("%s was asked for %s", r.Host, r.URL)
		}
		next.ServeHTTP(w, r)
	})
	// Each of these keeps a name from the public registry that its address may suggest.
	for i, c := range []struct{ host, config string }{
		{host: "corp.example.test/"},
		{config: "host \"registry.opentofu.org\" {\nservices = { \"providers.v1\" = \"https://corp.example.test/v1/providers/\" }\n}\n"},
		{config: "provider_installation {\nnetwork_mirror { url = \"https://" + standin.MirrorHost + "/\" }\n}\n"},
	} {
		address := fmt.Sprint("corp/secret", i)
		waiting := bed.With("TFCACHE_MIN_RELEASE_AGE=7d", "TF_CLI_CONFIG_FILE="+bed.Write("cli.tfrc", c.config))
		unit := newUnit(waiting, fmt.Sprint(i), testbed.Requires(c.host+address))
		testbed.Must(t, bed.Registry.Publish(standin.Provider{Address: address, Version: "1.0.0"}))
		wantSaid(t, unit.Run("tfcache", "lock"), 0, "the versions that it has today count as old enough")
		testbed.Must(t, bed.Registry.Publish(standin.Provider{Address: address, Version: "1.1.0"}))
		wantSaid(t, unit.Run("tfcache", "lock", "--upgrade"), 0, "1.1.0 is too new")
		wantLocked(t, unit, "1.0.0")
	}
}
