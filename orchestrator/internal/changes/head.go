package changes

import (
	"context"

	"github.com/tfcache/tfcache/internal/tf/client"
)

// Head returns the commit that is checked out at dir, or "" if git knows of none.
func Head(ctx context.Context, dir string, env client.Env) string {
	c, err := openCheckout(ctx, dir, env)
	if err != nil {
		return ""
	}
	commit, _ := c.output(ctx, "rev-parse", "--verify", "--quiet", "HEAD")
	return commit
}
