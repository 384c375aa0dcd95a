//go:build !unix

package staging

import "github.com/tfcache/tfcache/registry"

// HoldUntilExit has nothing to do on Windows, which removes no program while it runs.
func (l *Locks) HoldUntilExit(registry.Digest) {}
