package proof

import (
	"context"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

const localBackend = "terraform {\n  backend \"local\" {}\n}\n"

// attachProviders tries what the fast init rests on. A client that installed an
// attached provider would unpack it through a link, into the cache.
func attachProviders(ctx context.Context, t *trial) error {
	lock := t.locked("acme/locked", "~> 1.0", t.build("acme/locked", oldVersion).archiveHash())
	t.env = t.env.WithAttached([]tfaddr.Provider{t.provider("acme/locked"), t.provider("acme/new")})
	if err := t.alone(ctx, files{"main.tf": requires("acme/locked ~> 1.0", "acme/new ~> 1.0"), lockfile.Name: lock}, "init"); err != nil {
		return err
	}
	for name := range t.outcome {
		if strings.HasPrefix(name, ".terraform/providers/") {
			return misbehaved("init installs a provider that TF_REATTACH_PROVIDERS names")
		}
	}
	if !strings.HasPrefix(t.outcome[lockfile.Name], lock+"mode ") {
		return misbehaved("init changes the lock file for a provider that TF_REATTACH_PROVIDERS names")
	}
	return nil
}

// initWithNoLockFile covers the choice of versions, the hashes that a download
// adds, and the way in which constraints from several modules are written.
func initWithNoLockFile(ctx context.Context, t *trial) error {
	err := t.alone(ctx, files{
		"main.tf": localBackend + requires("acme/merged ~> 1.0, != 1.0.0", "acme/beta 1.2.0-beta1", privateHost+"/acme/private < 2") +
			"module \"child\" {\n  source = \"./child\"\n}\n" +
			"resource \"implied_thing\" \"one\" {}\n" +
			"resource \"terraform_data\" \"built_in\" {}\n",
		"child/main.tf": requires("acme/merged < 2.0.0, >= 1.0, ~> 1"),
	}, "init")
	if err != nil {
		return err
	}
	t.quirks.ReadsPackages = t.locks("acme/merged", tinyPackage{"merged", newVersion, otherPlatform}.treeHash())
	t.quirks.UsesNetrc = t.registry.sawLogin.Load()
	return nil
}

// initWithFittingLockFile covers a file that must stay as it is, with its
// comment and its stale constraints, while the providers are installed.
func initWithFittingLockFile(ctx context.Context, t *trial) error {
	unit := files{
		"main.tf":     localBackend + requires("acme/installed >= 1.0.0"),
		lockfile.Name: "# A user's comment.\n" + t.locked("acme/installed", "1.0.0", t.build("acme/installed", oldVersion).treeHash()),
	}
	t.install(unit, "acme/installed")
	return t.alone(ctx, unit, "init", "-no-color")
}

// initWithOutdatedLockFile has an entry of each kind that a rewrite treats in its own way.
func initWithOutdatedLockFile(ctx context.Context, t *trial) error {
	own := func(source string) tinyPackage { return t.build(source, oldVersion) }
	unit := files{
		"main.tf":           localBackend + requires("acme/installed >= 1.0.0", "acme/foreign >= 1.0.0", "acme/narrow >= 1.0.0", "acme/new ~> 1.0"),
		"terraform.tfstate": t.stateWith("acme/state"),
		lockfile.Name: t.locked("acme/installed", "1.0.0", own("acme/installed").treeHash()) +
			t.locked("acme/foreign", "1.0.0", tinyPackage{"foreign", oldVersion, otherPlatform}.treeHash(), own("acme/foreign").archiveHash()) +
			t.locked("acme/narrow", "1.0.0", own("acme/narrow").treeHash()) +
			t.locked("acme/state", "1.0.0", own("acme/state").archiveHash()) +
			t.locked("acme/unneeded", "", own("acme/unneeded").treeHash()),
	}
	t.install(unit, "acme/installed")
	if err := t.alone(ctx, unit, "init", "-no-color"); err != nil {
		return err
	}
	t.quirks.RefreshesConstraints = t.lock[t.provider("acme/installed")].Constraints.String() == ">= 1.0.0"
	return nil
}

func initWithUpgrade(ctx context.Context, t *trial) error {
	unit := files{
		"main.tf":           localBackend + requires("acme/moved ~> 1.0", "acme/pinned 1.0.0"),
		"terraform.tfstate": t.stateWith("acme/state"),
	}
	for _, source := range []string{"acme/moved", "acme/pinned", "acme/state"} {
		unit[lockfile.Name] += t.locked(source, "1.0.0", t.build(source, oldVersion).treeHash())
		t.install(unit, source)
	}
	if err := t.alone(ctx, unit, "init", "-upgrade"); err != nil {
		return err
	}
	t.quirks.UpgradesStateProviders = t.lock[t.provider("acme/state")].Version.String() != oldVersion
	return nil
}

// testOfModule is a test file that needs the module in the folder "setup".
const testOfModule = "run \"setup\" {\n  module {\n    source = \"./setup\"\n  }\n}\n"

func initWithEveryKindOfFile(ctx context.Context, t *trial) error {
	err := t.alone(ctx, files{
		"versions.tf":           requires("acme/overridden 2.0.0"),
		"versions_override.tf":  requires("acme/overridden 1.0.0"),
		"json.tf.json":          `{"data": {"json_thing": {"one": {}}}}`,
		"twin.tf":               `resource "tf_thing" "one" {}`,
		"twin.tofu":             `resource "tofu_thing" "one" {}`,
		".hidden.tf":            `resource "hidden_thing" "one" {}`,
		"tests/main.tftest.hcl": testOfModule + "provider \"block\" {}\n",
		"setup/main.tf":         requires("acme/tested ~> 1.0"),
		"tests/.x.tftest.hcl":   strings.ReplaceAll(testOfModule, "setup", "dotted"),
		"dotted/main.tf":        requires("acme/dotted ~> 1.0"),
	}, "init", "-backend=false")
	if err != nil {
		return err
	}
	_, t.quirks.ReadsTofuFiles = t.lock[t.provider("hashicorp/tofu")]
	_, t.quirks.ReadsTestFiles = t.lock[t.provider("acme/tested")]
	_, t.quirks.ReadsHiddenTests = t.lock[t.provider("acme/dotted")]
	_, t.quirks.ReadsTestProviders = t.lock[t.provider("hashicorp/block")]
	return nil
}

// listWithImport asks "providers", which needs no init, what an import requires.
func listWithImport(ctx context.Context, t *trial) error {
	err := t.alone(ctx, files{"main.tf": "resource \"implied_thing\" \"one\" {\n  provider = named\n}\n" +
		"import {\n  provider = named\n  to = implied_thing.one\n  id = \"1\"\n}\n"}, "providers")
	if strings.Contains(t.ran.output(), "Unsupported block type") {
		return nil // it has no import blocks, beneath tfcache either
	}
	t.quirks.ImportImpliesProvider = strings.Contains(t.ran.output(), "hashicorp/implied")
	return err
}

// initWithWeakSignatures has packages that tfcache accepts for this client, and
// that a stricter release might refuse.
func initWithWeakSignatures(ctx context.Context, t *trial) error {
	providers := []string{"acme/" + expiredType + " 1.0.0"}
	if t.client.OpenTofu {
		providers = append(providers, "acme/"+unsignedType+" 1.0.0")
	}
	return t.alone(ctx, files{"main.tf": requires(providers...)}, "init")
}

func initWithJSON(ctx context.Context, t *trial) error {
	err := t.alone(ctx, files{"main.tf": requires("acme/new ~> 1.0")}, "init", "-json")
	if t.ran.lacksFlag() {
		return nil // it refuses the flag beneath tfcache too
	}
	return err
}

func sameWithJSON(ctx context.Context, t *trial) error {
	if t.ran.lacksFlag() {
		return nil
	}
	return sameWithFastInit(ctx, t)
}
