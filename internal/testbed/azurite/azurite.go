// Package azurite starts Azurite, Microsoft's emulator of Azure Blob Storage, on
// loopback for a test. It keeps blobs in memory, and checks keys and signed URLs.
package azurite

import (
	"crypto/rand"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/relay"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// The emulator's one account, and its key.
const (
	Account = "tfcachetest"
	Key     = "dGZjYWNoZS10ZXN0LWtleQ=="
)

// Server is a running emulator. Starting one takes a few seconds, so let subtests
// share it, each with its own [Bucket].
type Server struct{ direct *url.URL }

// Start runs an emulator until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	node, script, dir := testbed.Tool(t, tools.Node), testbed.Tool(t, tools.Azurite), testbed.TempDir(t)
	return &Server{testbed.StartListener(t, func(at *url.URL) *exec.Cmd {
		// Node would close an idle connection just as a relay uses it again.
		command := exec.Command(node, script, "--blobHost", at.Hostname(), "--blobPort", at.Port(), "--blobKeepAliveTimeout", "3600",
			"--inMemoryPersistence", "--disableTelemetry", "--silent")
		command.Dir, command.Env = dir, []string{"HOME=" + dir, "AZURITE_ACCOUNTS=" + Account + ":" + Key}
		return command
	})}
}

// Bucket is a new, empty container, behind a relay of its own that can fail.
type Bucket struct {
	*relay.Relay
	// URL is for --storage. It has the prefix "cache".
	URL string
	// Client goes straight to the server, for a test to look or meddle.
	Client *container.Client
}

// Bucket makes a container.
func (s *Server) Bucket(t testing.TB) *Bucket {
	t.Helper()
	name := "b-" + strings.ToLower(rand.Text()[:12])
	key, err := container.NewSharedKeyCredential(Account, Key)
	testbed.Must(t, err)
	client, err := container.NewClientWithSharedKeyCredential(s.direct.JoinPath(Account, name).String(), key, nil)
	testbed.Must(t, err)
	_, err = client.Create(t.Context(), nil)
	testbed.Must(t, err)
	return &Bucket{Relay: relay.Start(t, s.direct), URL: "azblob://" + name + "/cache", Client: client}
}

// Env gives a program the account and its key, so that it looks for no other credentials.
func (b *Bucket) Env() []string {
	return []string{
		"AZURE_STORAGE_CONNECTION_STRING=", "AZURE_STORAGE_ACCOUNT=" + Account, "AZURE_STORAGE_KEY=" + Key,
		"AZURE_STORAGE_SERVICE_ENDPOINT=" + b.Endpoint + "/" + Account,
	}
}
