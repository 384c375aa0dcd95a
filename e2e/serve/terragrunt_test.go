package serve

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

func TestTerragruntsOwnCacheInstallsFromAServerThatNeedsAToken(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, tools.Terragrunt)
	bed := testbed.New(t)
	server := bed.Serve("--token-file", bed.Write("tokens", "secret # the CI/CD?\n"))
	app := unit(through(bed, server.URL, "secret"), "app", "acme/gadget 1.0.0")
	// Terragrunt looks for a token under the host's name without its port.
	app = app.With("TG_NON_INTERACTIVE=true", "TF_TOKEN_127_0_0_1=secret")
	app.Write("terragrunt.hcl", "")
	app.OK("terragrunt", "run", "--provider-cache", "--", "init")

	log := server.Stop().Stderr
	if !regexp.MustCompile(`/v1/files/.*\.zip".*\b200\b.*the CI/CD`).MatchString(log) || strings.Contains(log, "signature") {
		t.Errorf("want a download, and no signature, in:\n%s", log)
	}
}
