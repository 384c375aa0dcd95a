package run

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/httpstate"
	"github.com/tfcache/tfcache/internal/testbed/postgres"
)

func TestReadsOfPostgresAndHTTPStatesGiveTheOrder(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	connection, states := postgres.Start(t).Database(t), httpstate.Start(t)
	const inPostgres = "terraform {\n  backend \"pg\" {}\n}\n"
	reads := func(backend, setting string) string {
		return fmt.Sprintf(`variable "from" {}
data "terraform_remote_state" "before" {
  backend = %q
  config  = { %s = var.from }
}
output "chain" { value = "${data.terraform_remote_state.before.outputs.chain}+" }
`, backend, setting)
	}
	// By name, they would run in the reverse order.
	bed.Write("c-net/main.tf", inPostgres+`output "chain" { value = "net" }`)
	bed.Write("b-db/main.tf", states.Backend("db")+"\n"+reads("pg", "schema_name"))
	bed.Write("b-db/terraform.tfvars", `from = "net"`)
	bed.Write("a-app/main.tf", testbed.LocalBackend+reads("http", "address"))
	bed.Write("a-app/a.auto.tfvars", fmt.Sprintf("from = %q", states.Address("db")))
	bed.Write("tfcache.hcl", `unit "c-net" { backend_config = ["schema_name=net"] }`)
	shell := bed.With("PG_CONN_STR="+connection, "TFCACHE_PARALLELISM=1")
	shell.OK("tfcache", "run", "--", "apply", "-auto-approve")
	if state := bed.Read("a-app/terraform.tfstate"); !strings.Contains(state, `"net++"`) {
		t.Errorf("the last unit's state is %s", state)
	}

	// Only its data folder knows that this one was given the first one's schema.
	bed.Write("twin/main.tf", inPostgres)
	shell.OK("tfcache", "run", "--filter", "twin", "--", "init", "-backend-config=schema_name=net")
	got := shell.Run("tfcache", "run", "--", "apply", "-auto-approve")
	if !strings.Contains(got.Stderr, "nothing was applied: the backends of c-net and twin name the same state") || strings.Contains(got.Stderr, postgres.Password) {
		t.Errorf("got %s", got.Stderr)
	}
}
