package client

func (c *Client) since(minor uint64) bool {
	return c.Version.Major > 1 || c.Version.Major == 1 && c.Version.Minor >= minor
}

// Compared reports whether tfcache's own lock files have been compared with
// this release series'. Any other client writes its own.
func (c *Client) Compared() bool {
	if c.Version.Prerelease != "" {
		return false
	}
	if c.OpenTofu {
		return c.since(9) && !c.since(13)
	}
	return c.since(15) && !c.since(16)
}

// RefreshesConstraints reports whether, when it rewrites a lock file, the
// client updates the constraints of providers that were already installed.
func (c *Client) RefreshesConstraints() bool { return c.OpenTofu && c.since(10) }

// LocksMirrorArchives reports whether the client records the "zh:" hash that a
// network mirror offers, beside the "h1:".
func (c *Client) LocksMirrorArchives() bool { return c.OpenTofu && c.since(10) }

// LocksOtherPlatforms reports whether the client records the "h1:" hashes that
// its own registry lists for other platforms.
func (c *Client) LocksOtherPlatforms() bool { return c.OpenTofu && c.since(12) }

// InitTakesVariables reports whether init accepts -var and -var-file, which
// backends and module sources may then use.
func (c *Client) InitTakesVariables() bool {
	return c.OpenTofu && c.since(8) || !c.OpenTofu && c.since(15)
}
