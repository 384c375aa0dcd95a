package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// Client is a real tofu or terraform.
type Client struct {
	Name     string // for a subtest: "tofu-1.11.5"
	Path     string
	Host     string // the registry of an address with no host
	OpenTofu bool
}

func newClient(path, version string, openTofu bool) Client {
	if openTofu {
		return Client{"tofu-" + version, path, "registry.opentofu.org", true}
	}
	return Client{"terraform-" + version, path, "registry.terraform.io", false}
}

// Since reports whether the client is at least OpenTofu 1.openTofu, or
// Terraform 1.terraform.
func (c Client) Since(openTofu, terraform int) bool {
	minor, _ := strconv.Atoi(strings.Split(c.Name, ".")[1])
	return c.OpenTofu && minor >= openTofu || !c.OpenTofu && minor >= terraform
}

// PinnedClient returns one of the pinned clients.
func PinnedClient(t testing.TB, tool tools.Tool) Client {
	t.Helper()
	return newClient(Tool(t, tool), tool.Version, tool.Conda == tools.OpenTofu.Conda)
}

// Clients returns the newer OpenTofu, the older OpenTofu and Terraform.
func Clients(t testing.TB) []Client {
	t.Helper()
	return []Client{PinnedClient(t, tools.OpenTofu), PinnedClient(t, tools.OldOpenTofu), PinnedClient(t, tools.Terraform)}
}

// ComparedClients returns the clients that tfcache is compared with: the
// [Clients] and two older releases of Terraform. COMPARE_CLIENT, the path of
// any tofu or terraform, replaces them all.
func ComparedClients(t testing.TB) []Client {
	t.Helper()
	path := os.Getenv("COMPARE_CLIENT")
	if path == "" {
		return append(Clients(t), PinnedClient(t, tools.OldTerraform), PinnedClient(t, tools.OldestTerraform))
	}
	command := exec.Command(path, "version")
	command.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1")
	banner, err := command.Output()
	Must(t, err)
	words := regexp.MustCompile(`(OpenTofu|Terraform) v(\S+)`).FindStringSubmatch(string(banner))
	if words == nil || !filepath.IsAbs(path) {
		t.Fatalf("COMPARE_CLIENT must be the absolute path of a client; %s printed %q", path, banner)
	}
	return []Client{newClient(path, words[2], words[1] == "OpenTofu")}
}

// EachClient runs test as a parallel subtest for each of the [Clients].
func EachClient(t *testing.T, test func(*testing.T, Client)) {
	t.Helper()
	runEach(t, Clients(t), test)
}

// EachComparedClient runs test as a parallel subtest for each of the [ComparedClients].
func EachComparedClient(t *testing.T, test func(*testing.T, Client)) {
	t.Helper()
	runEach(t, ComparedClients(t), test)
}

func runEach(t *testing.T, clients []Client, test func(*testing.T, Client)) {
	for _, client := range clients {
		t.Run(client.Name, func(t *testing.T) {
			t.Parallel()
			test(t, client)
		})
	}
}
