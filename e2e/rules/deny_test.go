package rules

import (
	"fmt"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestADeniedVersionIsNotChosenThoughItIsCached(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.OK("tfcache", "warm", "acme/gadget@1.10.0")
	ruled := bed.With("TFCACHE_DENY_PROVIDER=acme/gadget@1.10.0 # eats state")
	for i, command := range [][]string{
		{"run", "--", "init"}, {"run", "--fast-init=false", "--", "init"}, {"run", "--fast-init=false", "--route=mirror", "--", "init"},
		{"exec", "--", "tofu", "init"}, {"lock"},
	} {
		unit := newUnit(ruled, fmt.Sprint(i), testbed.Requires("acme/gadget ~> 1.0"))
		wantSaid(t, unit.Run("tfcache", command...), 0, "choosing gadget 1.9.0", "deny acme/gadget 1.10.0 (eats state)")
		wantLocked(t, unit, "1.9.0")
	}
	wantSaid(t, ruled.Run("tfcache", "warm", "acme/gadget@1.10.0"), 1, "eats state")
	wantSaid(t, newUnit(ruled, "pinned", testbed.Requires("acme/gadget 1.10.0")).Run("tfcache", "run", "--", "init"), 1, "eats state")
	wantSaid(t, bed.Run("tfcache", "warm", "--allow-provider=hashicorp/*", "acme/gadget"), 1, "matches none of this machine's rules: allow hashicorp/*")
	wantSaid(t, bed.Run("tfcache", "exec", "--deny-module=acme", "--", "true"), 1, `--deny-module "acme"`)
	wantSaid(t, bed.Run("tfcache", "exec", "--config", bed.Write("bad.hcl", "\ndeny_module = [\"acme\"]\n"), "--", "true"), 1, `bad.hcl:2: deny_module "acme"`)
	wantSaid(t, bed.Run("tfcache", "exec", "--deny-provider=acme/pet/null", "--", "true"), 0, "for a module, use --deny-module")
}

func TestAProviderFromALocalMirrorIsJudgedToo(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("mirror/registry.opentofu.org/acme/gadget/terraform-provider-gadget_1.9.0_"+standin.ThisPlatform+".zip", string(bed.Registry.Archive("acme/gadget", "1.9.0", standin.ThisPlatform)))
	config := bed.Write("cli.tfrc", fmt.Sprintf("provider_installation {\nfilesystem_mirror { path = %q }\n}\n", bed.Path("mirror")))
	unit := newUnit(bed.With("TF_CLI_CONFIG_FILE="+config), "unit", testbed.Requires("acme/gadget"))
	wantSaid(t, unit.Run("tfcache", "run", "--deny-provider=acme/gadget 1.9.0", "--", "init"), 1, "deny acme/gadget 1.9.0")
	if unit.Exists(lockFile) {
		t.Error("the denied version was locked")
	}
}

func TestALockedUnitStopsAndCanStillBeDestroyed(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	unit := newUnit(bed.Shell, "unit", testbed.Requires("acme/widget")+widget)
	unit.OK("tofu", "init") // so that it holds no link
	unit.OK("tofu", "apply", "-auto-approve")
	unit.OK("tofu", "plan", "-out=keep")
	unit = unit.With("TFCACHE_DENY_PROVIDER=acme/widget 1.3.0 # eats state")
	for _, command := range [][]string{
		{"run", "--", "plan"}, {"run", "--", "init"}, {"run", "--", "destroy", "-auto-approve"}, {"lock"},
		{"exec", "--", "tofu", "providers", "lock"}, {"exec", "--", "tofu", "plan"}, {"exec", "--fast-plan=false", "--", "tofu", "apply", "keep"},
		{"run", "--force-destroy", "--", "apply", "-auto-approve"}, {"exec", "--force-destroy", "--", "tofu", "apply", "keep"},
	} {
		wantSaid(t, unit.Run("tfcache", command...), 1, "deny acme/widget 1.3.0 (eats state)", "tfcache lock --upgrade acme/widget", "--force-destroy")
	}
	wantSaid(t, unit.Run("tfcache", "run", "--", "state", "list"), 0, "widget_thing.it")

	forced := unit.With("TFCACHE_FORCE_DESTROY=true", "TF_DATA_DIR=fresh")
	forced.OK("tfcache", "run", "--out-dir", bed.Path("plans"), "--", "plan", "-destroy")
	wantSaid(t, forced.Run("tfcache", "run", "--out-dir", bed.Path("plans"), "--", "apply"), 0, "1 destroyed")

	unit.OK("tfcache", "lock", "--upgrade", "acme/widget")
	wantLocked(t, unit, "1.2.0")
}

func TestModuleRules(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	for _, version := range []string{"1.0.0", "1.1.0"} {
		testbed.Must(t, bed.Registry.PublishModule("acme/net/aws", version, map[string]string{"main.tf": "# " + version}))
	}
	unit := newUnit(bed.Shell, "registry", moduleCall("acme/net/aws", "~> 1.0"))
	unit.OK("tfcache", "run", "--", "init")
	unit = unit.With("TFCACHE_DENY_MODULE=acme/net/aws 1.1.0 # opens port 22")
	for _, command := range [][]string{{"run", "--", "plan"}, {"exec", "--", "tofu", "plan"}} {
		wantSaid(t, unit.Run("tfcache", command...), 1, "main.tf:", "deny acme/net/aws 1.1.0 (opens port 22)", "init -upgrade")
	}
	wantSaid(t, unit.Run("tfcache", "run", "--", "init", "-upgrade"), 0, "choosing net 1.0.0")
	if got := unit.Read(".terraform/modules/it/main.tf"); got != "# 1.0.0" {
		t.Errorf("the unit has %q", got)
	}

	// A forced destroy takes a denied version only where no other fits.
	for constraint, want := range map[string]string{"~> 1.0": "1.0.0", "1.1.0": "1.1.0"} {
		forced := newUnit(unit, "forced"+want, moduleCall("acme/net/aws", constraint))
		forced.OK("tfcache", "run", "--force-destroy", "--", "init")
		if got := forced.Read(".terraform/modules/it/main.tf"); got != "# "+want {
			t.Errorf("%s gave %q", constraint, got)
		}
	}

	testbed.NewGit(t, bed.Registry).Commit("infra/net", map[string]string{"main.tf": ""}, "v1.0.0")
	unit = newUnit(bed.Shell, "git", moduleCall("git::https://git.example.test/infra/net.git?ref=v1.0.0", ""))
	wantSaid(t, unit.Run("tfcache", "run", "--allow-module=git.example.test/platform", "--", "init"), 1, "module git.example.test/infra/net matches none")
	if unit.Exists(".terraform/modules/it") {
		t.Error("the refused module was installed")
	}
	unit.OK("tfcache", "run", "--allow-module=git.example.test/infra >= 1.0", "--", "init")
}
