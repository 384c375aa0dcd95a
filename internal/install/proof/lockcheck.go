package proof

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/install/relock"
	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// lockTwoPlatforms runs "providers lock" on a file with a stale entry, an
// unneeded one and one that Terraform wrote, and that lacks a provider.
func lockTwoPlatforms(ctx context.Context, t *trial) error {
	inherited := registry.TerraformHost.String() + "/hashicorp/inherited"
	unit := files{"main.tf": requires("acme/locked >= 1.0.0", "acme/new ~> 1.0", "hashicorp/inherited ~> 1.0")}
	// The module is recorded as installed, as "providers lock" installs none.
	unit["main.tftest.hcl"], unit["setup/main.tf"] = testOfModule, requires("acme/tested ~> 1.0")
	unit[".terraform/modules/modules.json"] = `{"Modules": [{"Key": "test.main.setup", "Source": "./setup", "Dir": "setup"}]}`
	for _, source := range []string{"acme/locked", "acme/unneeded", inherited} {
		unit[lockfile.Name] += t.locked(source, "1.0.0", t.build(source, oldVersion).archiveHash())
	}
	if err := t.alone(ctx, unit, "providers", "lock", "-platform="+t.client.Platform.String(), "-platform="+otherPlatform.String()); err != nil {
		return err
	}
	t.quirks.AdoptsTerraformLocks = t.client.OpenTofu && t.lock[t.provider("hashicorp/inherited")].Version.String() == oldVersion
	t.quirks.LockAdoptsTerraformLocks = t.quirks.AdoptsTerraformLocks
	_, t.quirks.LockReadsTestFiles = t.lock[t.provider("acme/tested")]
	return nil
}

func sameWithFastLock(ctx context.Context, t *trial) error {
	_, alone, err := lockfile.Read(t.aloneDir())
	if err != nil {
		return err
	}
	surveyor := &survey.Surveyor{Session: t.session, Scratch: t.own, ForLock: true}
	locker := &relock.Locker{Platforms: []registry.Platform{t.client.Platform, otherPlatform}, Log: zap.NewNop()}
	units := []survey.Unit{{Client: t.measured, Dir: t.tfcacheDir(), Env: t.env}}
	return surveyor.Each(ctx, units, func(_ int, unit *survey.Survey) error {
		if len(unit.Doubts) > 0 { // the client would write both files
			return fmt.Errorf("tfcache cannot read its own check: %s", unit.Doubts[0])
		}
		plan, err := locker.Plan(ctx, unit)
		if err != nil {
			return err
		}
		return compareText(lockfile.Name, string(alone), string(plan.Bytes))
	})[0]
}
