// Package clients tests --install-client, and the server as a mirror of the clients' releases.
package clients

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

func says(t *testing.T, result testbed.Result, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(result.Output(), phrase) {
			t.Errorf("want %q in: %s", phrase, result)
		}
	}
}

func askedNothing(t *testing.T, bed *testbed.Bed) {
	t.Helper()
	if requests := bed.Registry.Requests(); len(requests) > 0 {
		t.Errorf("asked for %v", requests)
	}
}

func requiring(version string) string {
	return "terraform {\n  required_version = \"" + version + "\"\n}\n"
}

// newUser is the shell of somebody who has an empty home, and has set nothing.
func newUser(t *testing.T, bed *testbed.Bed) testbed.Shell {
	return bed.WithNoClient().With("HOME="+testbed.TempDir(t), "TFCACHE_CACHE_DIR=")
}

func TestANewUserPlansTwoTerraformVersionsAndAgainInAnAirGap(t *testing.T) {
	bed := testbed.New(t)
	bed.PublishRealClient(testbed.PinnedClient(t, tools.OldestTerraform))
	bed.PublishRealClient(testbed.PinnedClient(t, tools.OldTerraform))
	unit := testbed.LocalBackend + testbed.Requires("acme/widget ~> 1.2.0") + `resource "widget_thing" "one" { name = "one" }` + "\n"
	for _, estate := range []string{"outside", "inside"} {
		bed.Write(estate+"/old/main.tf", unit)
		bed.Write(estate+"/old/.terraform-version", "1.5.7\n")
		bed.Write(estate+"/new/main.tf", unit+requiring("1.14.9"))
	}
	plans := func(user testbed.Shell, flags ...string) {
		t.Helper()
		result := user.OK("tfcache", append(append([]string{"run", "--install-client", "--log-level", "debug"}, flags...), "--", "plan")...)
		says(t, result, "Using Terraform 1.14.9 in 1 unit, Terraform 1.5.7 in 1 unit", "1 to add")
		if strings.Count(result.Stderr, "fast init") != 2 {
			t.Errorf("both units should get the fast init: %s", result)
		}
	}

	outside := newUser(t, bed).In("outside")
	says(t, outside.Run("tfcache", "run", "--", "plan"), "--install-client")
	plans(outside)
	bundle := bed.Path("bundle.tar")
	says(t, outside.OK("tfcache", "export", bundle, "--install-client"), "Exported 1 package and 2 clients")
	for _, version := range []string{"1.5.7", "1.14.9"} {
		if times := bed.Registry.ClientDownloads("terraform", version, standin.ThisPlatform); times != 1 {
			t.Errorf("Terraform %s was downloaded %v times", version, times)
		}
	}

	bed.Registry.SetFault(standin.Down)
	bed.Registry.Reset()
	inside := newUser(t, bed).In("inside")
	inside.OK("tfcache", "import", bundle)
	plans(inside, "--offline")

	// The same machine, with the shims in place of the prefix.
	shims := filepath.Join(testbed.TempDir(t), "shims")
	inside.OK("tfcache", "shims", "install", shims)
	habit := firstOnPath(inside, shims).With("TFCACHE_INSTALL_CLIENT=true", "TFCACHE_OFFLINE=true")
	says(t, habit.In("old").OK("sh", "-c", "terraform version && terraform init && terraform plan"), "Terraform v1.5.7", "1 to add")
	askedNothing(t, bed)
	for _, lock := range []string{"old/.terraform.lock.hcl", "new/.terraform.lock.hcl"} {
		if inside.Read(lock) != outside.Read(lock) {
			t.Errorf("%s differs inside the gap:\n%s", lock, inside.Read(lock))
		}
	}
}
