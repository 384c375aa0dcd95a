// Package fakegcs starts fake-gcs-server, an emulator of Google Cloud Storage, on
// loopback for a test. It keeps objects in memory, and checks no credentials.
package fakegcs

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/relay"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// Server is a running emulator. Let subtests share it, each with its own [Bucket].
type Server struct{ direct *url.URL }

// Start runs an emulator until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	program := testbed.Tool(t, tools.FakeGCS)
	return &Server{testbed.StartListener(t, func(at *url.URL) *exec.Cmd {
		// A public host with no port matches the relays too.
		command := exec.Command(program, "-backend", "memory", "-scheme", "http", "-log-level", "error",
			"-host", at.Hostname(), "-port", at.Port(), "-public-host", at.Hostname())
		command.Env = []string{}
		return command
	})}
}

// Bucket is a new, empty bucket, behind a relay of its own that can fail.
type Bucket struct {
	*relay.Relay
	Name string
	// URL is for --storage. It has the prefix "cache".
	URL string

	server *Server
}

// Bucket makes a bucket.
func (s *Server) Bucket(t testing.TB) *Bucket {
	t.Helper()
	name := "b-" + strings.ToLower(rand.Text()[:12])
	s.post(t, "/storage/v1/b", "application/json", fmt.Appendf(nil, `{"name": %q}`, name))
	return &Bucket{Relay: relay.Start(t, s.direct), Name: name, URL: "gs://" + name + "/cache", server: s}
}

// Put stores an object, whose name is counted from the top of the bucket.
func (b *Bucket) Put(t testing.TB, name string, content []byte) {
	t.Helper()
	b.server.post(t, "/upload/storage/v1/b/"+b.Name+"/o?uploadType=media&name="+url.QueryEscape(name), "application/octet-stream", content)
}

// Env sends Google's libraries to the relay, and keeps them from looking for credentials.
func (b *Bucket) Env() []string { return []string{"STORAGE_EMULATOR_HOST=" + b.Endpoint} }

// Flags are tfcache's for this bucket.
func (b *Bucket) Flags() []string { return []string{"--storage", b.URL} }

func (s *Server) post(t testing.TB, path, kind string, body []byte) {
	t.Helper()
	reply, err := http.Post(s.direct.String()+path, kind, bytes.NewReader(body))
	testbed.Must(t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		t.Fatalf("fake-gcs-server answers %s with %s", path, reply.Status)
	}
}
