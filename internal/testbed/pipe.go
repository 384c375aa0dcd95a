package testbed

import (
	"fmt"
	"os"
	"testing"
)

// Pipe returns a path at which this process can read a short text once, as a
// shell's <(...) gives.
func Pipe(t testing.TB, text string) string {
	t.Helper()
	out, in, err := os.Pipe()
	Must(t, err)
	t.Cleanup(func() { _ = out.Close() })
	_, err = in.WriteString(text)
	Must(t, err)
	Must(t, in.Close())
	return fmt.Sprint("/dev/fd/", out.Fd())
}
