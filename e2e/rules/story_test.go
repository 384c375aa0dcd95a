package rules

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// A bad release appears, ranges wait, one team pins it, the operator finds that
// team and denies the version, and the team's warm runner stops.
func TestTheStoryOfABadRelease(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"tofu", "terraform"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			playBadRelease(t, client)
		})
	}
}

func playBadRelease(t *testing.T, client string) {
	bed := testbed.New(t)
	bed.Registry.SetDate("acme/widget", "1.3.0", time.Now().Add(-30*day))
	const waiting = `min_release_age = "7d"` + "\n"
	tokens := "token-of-the-operator admin # operator\ntoken-of-the-careful-team # careful\ntoken-of-the-eager-team # eager\n"
	server := bed.Serve("--config", bed.Write("server.hcl", waiting), "--token-file", bed.Write("tokens", tokens))
	credentials := func(token string) string {
		return fmt.Sprintf("credentials %q { token = %q }\n", strings.TrimPrefix(server.URL, "https://"), token)
	}
	machine := func(config string) testbed.Shell {
		runner := bed.Runner()
		return runner.With("TFCACHE_SERVER="+server.URL, "TFCACHE_TF_PATH="+client, "TF_CLI_CONFIG_FILE="+runner.Write("cli.tfrc", config))
	}
	ranged := testbed.Requires("acme/widget ~> 1.0") + widget

	release(t, bed, standin.Provider{Address: "acme/widget", Version: "1.4.0", Program: testbed.Widget(t)}, day)

	careful := newUnit(machine(credentials("token-of-the-careful-team")), "network", ranged)
	wantSaid(t, careful.Run("tfcache", "run", "--", "plan"), 0, "choosing widget 1.3.0", "1.4.0 is too new")
	wantLocked(t, careful, "1.3.0")
	mirror := fmt.Sprintf("provider_installation {\nnetwork_mirror { url = %q }\n}\n", server.URL+"/v1/mirror/")
	plain := newUnit(machine(credentials("token-of-the-careful-team")+mirror), "plain", ranged)
	plain.OK(client, "init")
	wantLocked(t, plain, "1.3.0")

	eager := newUnit(machine(credentials("token-of-the-eager-team")), "payments", testbed.Requires("acme/widget 1.4.0")+widget)
	eager.OK("tfcache", "run", "--", "apply", "-auto-approve")
	wantLocked(t, eager, "1.4.0")

	operator := machine(credentials("token-of-the-operator"))
	var found string
	server.Until("the operator finds the team", func() bool {
		found = operator.OK("tfcache", "uses", "acme/widget@1.4.0").Stdout
		return strings.Contains(found, "eager")
	})
	if strings.Contains(found, "careful") {
		t.Errorf("the operator finds too many:\n%s", found)
	}

	bed.Write("server.hcl", waiting+`deny_provider = ["acme/widget 1.4.0 # sends credentials abroad"]`)
	testbed.Must(t, server.Signal(syscall.SIGHUP))
	server.Until("the rule is in force", func() bool { return strings.Contains(server.Output(), "reloaded the settings") })

	const stop = "deny acme/widget 1.4.0 (sends credentials abroad)"
	wantSaid(t, eager.Run("tfcache", "run", "--", "plan"), 1, stop, "tfcache lock --upgrade acme/widget")
	careful.OK("tfcache", "run", "--", "plan")
	server.Stop()
	wantSaid(t, eager.Run("tfcache", "exec", "--", client, "apply", "-auto-approve"), 1, stop)

	eager.Write("main.tf", testbed.LocalBackend+ranged)
	eager.OK("tfcache", "lock", "--upgrade", "acme/widget")
	wantLocked(t, eager, "1.3.0")
	wantSaid(t, eager.Run("tfcache", "run", "--", "plan"), 0, "No changes")
}
