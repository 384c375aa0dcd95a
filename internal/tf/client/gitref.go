package client

import "github.com/tfcache/tfcache/internal/gitclone"

// GitRefRule is how the client checks out the "ref" of a git module. It follows
// from the version of go-getter in each release's go.mod.
func (c *Client) GitRefRule() gitclone.RefRule {
	before := func(minor, patch uint64) bool {
		v := c.Version
		return v.Major == 1 && (v.Minor < minor || v.Minor == minor && v.Patch < patch)
	}
	switch {
	case c.OpenTofu && before(11, 10), !c.OpenTofu && before(14, 9):
		return gitclone.CheckOutRefOrPath
	case c.OpenTofu && !before(12, 0) && before(12, 3):
		return gitclone.CheckOutRef
	}
	return gitclone.ResolveRef
}

// TakesOCIModules reports whether the client installs a module from an "oci://" source.
func (c *Client) TakesOCIModules() bool {
	return c.OpenTofu && (c.Version.Major > 1 || c.Version.Minor >= 10)
}
