package run

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestEachCommandGetsTheVariablesThatItTakes(t *testing.T) {
	t.Parallel()
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		bed.Shell = bed.With("TFCACHE_TF_PATH=" + client.Path)
		constant := "const = true"
		if client.OpenTofu {
			constant = ""
		}
		bed.Write("tfcache.hcl", `unit "app" { var_files = ["app.tfvars"] }`)
		bed.Write("app.tfvars", `which = "m"`)
		bed.Write("modules/m/main.tf", "")
		bed.Write("app/main.tf", thing("true", "true")+"variable \"which\" {\n  type = string\n  "+constant+"\n}\nmodule \"m\" {\n  source = \"../modules/${var.which}\"\n}\n")
		for i, line := range []string{
			"--out-dir plans -- plan", "--out-dir plans -- show", "--out-dir plans -- apply", "-- validate", "-- show", "-- graph",
			"-- providers", "-- providers lock", "-- providers schema -json", "-- state pull", "-- state list", "-- output", "-- workspace list",
			"-- taint terraform_data.it", "-- untaint terraform_data.it", "-- state rm terraform_data.it", "--no-destroy -- apply -auto-approve",
		} {
			result := bed.OK("tfcache", strings.Fields("run "+line)...)
			if i > 0 && strings.Contains(result.Stderr, "Initializing") {
				t.Errorf("the unit was initialised again: %s", result)
			}
		}
	})
}
