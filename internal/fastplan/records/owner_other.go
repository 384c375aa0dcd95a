//go:build !unix

package records

import "io/fs"

// isOwn cannot tell on this system, so no record is believed.
func isOwn(fs.FileInfo) bool { return false }
