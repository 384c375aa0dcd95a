//go:build !windows

package console

import "io"

// takesEscapes reports whether a terminal obeys escape sequences: all do, here.
func takesEscapes(io.Writer) bool { return true }
