package client

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/registry"
)

// since reports whether the client is 1.minor or later.
func (c *Client) since(minor uint64) bool {
	return c.Version.Major > 1 || c.Version.Major == 1 && c.Version.Minor >= minor
}

// SkipsAttached reports whether the client's init is known to pass over the
// providers in TF_REATTACH_PROVIDERS in silence. Terraform 1.16 warns of them.
func (c *Client) SkipsAttached() bool {
	if c.OpenTofu {
		return c.since(6) && !c.since(13)
	}
	return c.since(5) && !c.since(16)
}

// Compared reports whether tfcache's own lock files have been compared with
// this release series'. Any other client writes its own.
func (c *Client) Compared() bool {
	series := []uint64{15}
	if c.OpenTofu {
		series = []uint64{9, 11, 12}
	}
	return c.Version.Major == 1 && slices.Contains(series, c.Version.Minor) && c.Version.Prerelease == ""
}

// RefreshesConstraints reports whether, when it rewrites a lock file, the
// client updates the constraints of providers that were already installed.
func (c *Client) RefreshesConstraints() bool { return c.OpenTofu && c.since(10) }

// AdoptsTerraformLocks reports whether the client takes the versions of its own
// hashicorp providers from entries that Terraform locked.
func (c *Client) AdoptsTerraformLocks() bool { return c.OpenTofu && c.since(10) }

// LocksMirrorArchives reports whether the client records the "zh:" hash that a
// network mirror offers, beside the "h1:".
func (c *Client) LocksMirrorArchives() bool { return c.OpenTofu && c.since(10) }

// TrustsMirrors reports whether the client obeys a network mirror's
// trust_all_hashes, and then records what it lists for every platform.
func (c *Client) TrustsMirrors() bool { return c.OpenTofu && c.since(12) }

// UpgradesStateProviders reports whether -upgrade also moves a provider that
// only the state needs.
func (c *Client) UpgradesStateProviders() bool { return c.OpenTofu || !c.since(15) }

// InitTakesVariables reports whether init uses -var and -var-file, for
// backends and module sources.
func (c *Client) InitTakesVariables() bool {
	return c.OpenTofu && c.since(8) || !c.OpenTofu && c.since(15)
}

// SavedPlanTakesVariables reports whether the apply of a plan file accepts -var
// and -var-file. A value that the plan holds must then be the same.
func (c *Client) SavedPlanTakesVariables() bool {
	return c.OpenTofu && c.since(11) || !c.OpenTofu && c.since(10)
}

// UsesNetrc reports whether the client logs in to an archive's host from .netrc.
func (c *Client) UsesNetrc() bool { return !c.OpenTofu && c.since(11) }

// Policy is how the client judges a package's evidence in an environment.
func (c *Client) Policy(env []string) registry.Policy {
	on := func(name string) bool { return c.OpenTofu && Env(env).Get(name) == "true" }
	return registry.Policy{
		Terraform:        !c.OpenTofu,
		EnforceSignature: on("OPENTOFU_ENFORCE_GPG_VALIDATION"),
		EnforceExpiry:    on("OPENTOFU_ENFORCE_GPG_EXPIRATION"),
		Packages:         c.OpenTofu && c.since(12),
	}
}

// MayDifferIn reports whether a version manager behind the client could start
// another version in dir than the one that answered [Find].
func (c *Client) MayDifferIn(dir string) bool {
	if !c.Wrapper {
		return false
	}
	asked, err := os.Getwd()
	return err != nil || versionFile(asked) != versionFile(dir)
}

// versionFile returns the nearest file in or above dir that picks a version.
func versionFile(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		for _, name := range []string{".terraform-version", ".opentofu-version", ".tool-versions", "mise.toml", ".mise.toml"} {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				return filepath.Join(dir, name)
			}
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}
