package testbed

import (
	"net/http"
	"net/url"
	"os/exec"
	"testing"
	"time"
)

// StartListener runs a server that cannot pick its own port, until the test ends.
// It returns once the server gives any answer over plain HTTP.
func StartListener(t testing.TB, command func(at *url.URL) *exec.Cmd) *url.URL {
	t.Helper()
	client := http.Client{Timeout: 5 * time.Second}
	var process *Process
	// Another test may take the port before the server does.
	for range 5 {
		at := &url.URL{Scheme: "http", Host: FreeAddress(t)}
		process = Start(t, command(at))
		var up bool
		Until(t, "a server to start", func() bool {
			select {
			case <-process.Done():
				return true
			default:
				reply, err := client.Get(at.String())
				up = err == nil && reply.Body.Close() == nil
				return up
			}
		})
		if up {
			return at
		}
	}
	t.Fatalf("the server did not start:\n%s", process.Output())
	return nil
}
