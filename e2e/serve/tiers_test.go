package serve

import (
	"fmt"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestInvisibleThroughATierTheClientChecksTheOriginsSignature(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	sidecar := bed.Serve("--no-tls", "--upstream", bed.Serve().URL)
	branch := bed.Serve("--upstream", "https://"+standin.MirrorHost)
	for _, client := range testbed.Clients(t) {
		config := bed.Write("rc", fmt.Sprintf("host %q {\n  services = { \"providers.v1\" = \"%s/v1/providers/%[1]s/\" }\n}\n", client.Host, sidecar.URL))
		served, plain := unit(bed.With("TF_CLI_CONFIG_FILE="+config), client.Name+"/served", "acme/gadget"), unit(bed.Shell, client.Name+"/plain", "acme/gadget")
		got := served.OK(client.Path, "init").Stdout + served.Read(".terraform.lock.hcl")
		if want := plain.OK(client.Path, "init").Stdout + plain.Read(".terraform.lock.hcl"); got != want {
			t.Errorf("%s gave\n%s\nnot\n%s", client.Name, got, want)
		}
		// What came from a mirror has no signature, and still meets the origin's lock file.
		mirrored := unit(through(bed, branch.URL, ""), client.Name+"/mirrored", "acme/gadget")
		mirrored.Write(".terraform.lock.hcl", plain.Read(".terraform.lock.hcl"))
		mirrored.OK(client.Path, "init", "-lockfile=readonly")
	}
}
