package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// AWSProvider is the real AWS provider, stripped as its makers publish it.
func AWSProvider(t testing.TB) *standin.Program {
	t.Helper()
	built, stripped := Tool(t, tools.AWSProvider), filepath.Join(tools.AWSProvider.Dir(Checkout(t)), "stripped")
	if _, err := os.Stat(stripped); err != nil {
		Must(t, exec.Command("strip", "-o", stripped+".part", built).Run())
		Must(t, os.Rename(stripped+".part", stripped))
	}
	program, err := LoadProgram(stripped)
	Must(t, err)
	return program
}

// AWSProviderBlock configures the AWS provider so that it calls nothing by
// itself. Its keys and AWS_ENDPOINT_URL come from the environment. The alias may be "".
func AWSProviderBlock(alias, region string) string {
	if alias != "" {
		alias = fmt.Sprintf("alias = %q", alias)
	}
	return fmt.Sprintf(`provider "aws" {
  %s
  region                      = %q
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
  s3_use_path_style           = true
  max_retries                 = 1
}
`, alias, region)
}
