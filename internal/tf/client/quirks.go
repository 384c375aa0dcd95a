package client

import (
	"github.com/apparentlymart/go-versions/versions"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// Quirks are the ways in which releases of the clients differ, as far as
// tfcache has to follow them.
type Quirks struct {
	// SkipsAttached says that init neither installs nor locks a provider that is
	// named in TF_REATTACH_PROVIDERS. The fast init rests on this.
	SkipsAttached bool `json:"skips_attached"`
	// PredictableLocks says that tfcache, following the quirks below, writes the
	// same lock file as the client. Without it the client writes its own.
	PredictableLocks bool `json:"predictable_locks"`

	// RefreshesConstraints says that, when it rewrites a lock file, the client
	// updates the constraints of providers that were already installed.
	RefreshesConstraints bool `json:"refreshes_constraints"`
	// AdoptsTerraformLocks says that the client takes the versions of its own
	// hashicorp providers from entries that Terraform locked.
	AdoptsTerraformLocks bool `json:"adopts_terraform_locks"`
	// LockAdoptsTerraformLocks says that "providers lock" does so too.
	LockAdoptsTerraformLocks bool `json:"lock_adopts_terraform_locks"`
	// LocksMirrorArchives says that the client records the "zh:" hash that a
	// network mirror offers, beside the "h1:".
	LocksMirrorArchives bool `json:"locks_mirror_archives"`
	// TrustsMirrors says that the client obeys a network mirror's
	// trust_all_hashes, and then records what it lists for every platform.
	TrustsMirrors bool `json:"trusts_mirrors"`
	// ReadsPackages says that the client checks the "packages" in a registry's
	// answer, and records their hashes for every platform.
	ReadsPackages bool `json:"reads_packages"`
	// UpgradesStateProviders says that -upgrade also moves a provider that only
	// the state needs.
	UpgradesStateProviders bool `json:"upgrades_state_providers"`

	// ReadsTestFiles says that init installs what .tftest.hcl files need.
	ReadsTestFiles bool `json:"reads_test_files"`
	// LockReadsTestFiles says that "providers lock" locks that too.
	LockReadsTestFiles bool `json:"lock_reads_test_files"`
	// ReadsHiddenTests says that the client reads test files whose names start
	// with a dot, in the test folder.
	ReadsHiddenTests bool `json:"reads_hidden_tests"`
	// ReadsTestProviders says that a provider block in a test file makes that
	// provider required.
	ReadsTestProviders bool `json:"reads_test_providers"`
	// ImportImpliesProvider says that an import block requires the provider that
	// its resource type implies, even where a provider argument names another.
	ImportImpliesProvider bool `json:"import_implies_provider"`
	// ReadsTofuFiles says that the client reads x.tofu, and then ignores x.tf.
	ReadsTofuFiles bool `json:"reads_tofu_files"`
	// InitTakesVariables says that init uses -var and -var-file, for backends
	// and module sources.
	InitTakesVariables bool `json:"init_takes_variables"`
	// SavedPlanTakesVariables says that the apply of a plan file accepts -var and
	// -var-file. A value that the plan holds must then be the same.
	SavedPlanTakesVariables bool `json:"saved_plan_takes_variables"`
	// UsesNetrc says that the client logs in to an archive's host from .netrc.
	UsesNetrc bool `json:"uses_netrc"`
}

// The last patch of each 1.x series that was run or whose source was read, by
// minor version. A patch release has changed a lock rule before, so nothing is
// assumed of a later one.
var (
	lastKnownTerraform = map[uint64]uint64{5: 7, 6: 6, 7: 5, 8: 5, 9: 8, 10: 5, 11: 4, 12: 2, 13: 5, 14: 9, 15: 9}
	lastKnownOpenTofu  = map[uint64]uint64{6: 3, 7: 10, 8: 11, 9: 4, 10: 10, 11: 14, 12: 6}
)

// QuirksOf returns the quirks of a release, and whether the release is known.
// One that is not gets those of the nearest known release as a best guess, but
// without SkipsAttached and PredictableLocks.
func QuirksOf(openTofu bool, version versions.Version) (quirks Quirks, known bool) {
	since := func(minor, patch uint64) bool {
		release := versions.Version{Major: version.Major, Minor: version.Minor, Patch: version.Patch}
		return !release.LessThan(versions.Version{Major: 1, Minor: minor, Patch: patch})
	}
	between := func(minor, firstPatch, lastPatch uint64) bool {
		return since(minor, firstPatch) && !since(minor, lastPatch+1)
	}
	lastKnown := lastKnownTerraform
	quirks = Quirks{
		UpgradesStateProviders:  !between(15, 0, 7),
		ReadsTestFiles:          since(6, 0),
		ReadsHiddenTests:        since(13, 0),
		LockReadsTestFiles:      since(14, 1),
		ReadsTestProviders:      since(6, 0) && !since(9, 0),
		ImportImpliesProvider:   !since(7, 0),
		InitTakesVariables:      since(15, 0),
		SavedPlanTakesVariables: since(10, 0),
		UsesNetrc:               since(11, 0),
	}
	if openTofu {
		lastKnown = lastKnownOpenTofu
		quirks = Quirks{
			RefreshesConstraints:     since(10, 0),
			AdoptsTerraformLocks:     since(10, 0),
			LockAdoptsTerraformLocks: since(10, 2),
			LocksMirrorArchives:      since(10, 0),
			TrustsMirrors:            since(12, 0),
			ReadsPackages:            since(12, 0),
			UpgradesStateProviders:   true,
			ReadsTestFiles:           true,
			ReadsTestProviders:       true,
			ImportImpliesProvider:    !since(7, 8) || between(8, 0, 8) || between(9, 0, 0),
			ReadsTofuFiles:           since(8, 0),
			InitTakesVariables:       since(8, 0),
			SavedPlanTakesVariables:  since(11, 0),
		}
	}
	lastPatch, listed := lastKnown[version.Minor]
	known = version.Major == 1 && listed && version.Patch <= lastPatch && version.Prerelease == "" && version.Metadata == ""
	quirks.SkipsAttached, quirks.PredictableLocks = known, known
	return quirks, known
}

// Dialect is how the client reads a configuration.
func (c *Client) Dialect() tfconfig.Dialect {
	return tfconfig.Dialect{
		OpenTofu:              c.OpenTofu,
		IgnoresTofuFiles:      c.OpenTofu && !c.Quirks.ReadsTofuFiles,
		IgnoresTestFiles:      !c.Quirks.ReadsTestFiles,
		ReadsHiddenTests:      c.Quirks.ReadsHiddenTests,
		ReadsTestProviders:    c.Quirks.ReadsTestProviders,
		ImportImpliesProvider: c.Quirks.ImportImpliesProvider,
	}
}

// Policy is how the client judges a package's evidence in an environment.
func (c *Client) Policy(env []string) registry.Policy {
	on := func(name string) bool { return c.OpenTofu && Env(env).Get(name) == "true" }
	changedLibrary := versions.Version{Major: 1, Minor: 6} // Terraform took another OpenPGP library
	return registry.Policy{
		Terraform:        !c.OpenTofu,
		EnforceSignature: on("OPENTOFU_ENFORCE_GPG_VALIDATION"),
		EnforceExpiry:    on("OPENTOFU_ENFORCE_GPG_EXPIRATION"),
		Packages:         c.Quirks.ReadsPackages,
		OldOpenPGP:       !c.OpenTofu && c.Version.LessThan(changedLibrary),
		RefuseExpiredKey: !c.OpenTofu && c.Version.Same(changedLibrary),
	}
}
