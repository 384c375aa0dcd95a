package run

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/httpstate"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/postgres"
)

func TestDetectWritesTheExamplesOwnKeys(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	testbed.Must(t, os.CopyFS(bed.Dir, os.DirFS(filepath.Join(testbed.Checkout(t), "examples", "environments"))))
	_, written, _ := strings.Cut(bed.Read("tfcache.hcl"), "\n") // the comment is its author's
	expect(t, bed.Run("tfcache", "detect"), 0, written)
	expect(t, bed.Run("tfcache", "graph", "--env", "prod"), 0, "after stacks/network@prod (remote state at")
}

// One unit keeps its environments in workspaces of a bucket, which nobody has
// created; one in schemas that a variable names; and one at addresses of their own.
func TestEnvironmentsKeepApartOnRemoteBackends(t *testing.T) {
	t.Parallel()
	bed, bucket, states := testbed.New(t), minio.Start(t).Bucket(t), httpstate.Start(t)
	bed.Write("tfcache.hcl", fmt.Sprintf(`
unit "*" {
  environments = ["dev", "prod"]
  vars         = { name = "${unit.name}-${unit.environment}" }
}
unit "s3" { workspaces = [unit.environment] }
unit "pg" { env = { PG_SCHEMA_NAME = unit.environment, PG_CONN_STR = get_env("DATABASE") } }
unit "http" { backend_config = ["address=%s${unit.environment}"] }
`, states.Address("")))
	for backend, settings := range map[string]string{"pg": "", "http": "", "s3": fmt.Sprintf(`
    bucket                      = %q
    key                         = "state"
    region                      = "us-east-1"
    endpoints                   = { s3 = %q }
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
    skip_s3_checksum            = true
`, bucket.Name, bucket.Options().Endpoint)} {
		bed.Write(backend+"/main.tf", fmt.Sprintf("terraform {\n  backend %q {%s}\n}\nvariable \"name\" {}\noutput \"name\" { value = var.name }\n", backend, settings))
	}
	shell := bed.With(bucket.Env()...).With("DATABASE=" + postgres.Start(t).Database(t))
	shell.OK("tfcache", "run", "--", "apply", "-auto-approve")
	outputs := shell.Run("tfcache", "run", "--", "output")
	for _, unit := range []string{"http", "pg", "s3"} {
		for _, environment := range []string{"dev", "prod"} {
			expect(t, outputs, 0, fmt.Sprintf("==> %[1]s@%[2]s <==\nname = \"%[1]s-%[2]s\"", unit, environment))
		}
	}
}
