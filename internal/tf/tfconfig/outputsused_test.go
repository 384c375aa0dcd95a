package tfconfig

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestOutputsUsed(t *testing.T) {
	const reads = `data "terraform_remote_state" "one" {}
data "terraform_remote_state" "several" { count = 2 }
data "tfe_outputs" "tfe" {}
`
	for _, c := range []struct{ read, text, want string }{
		{"one", `output "o" { value = "${STATE.one.outputs.b.deep}/${STATE.one.outputs["a"]}/${STATE.several[0].outputs.c}" }`, "a b"},
		{"one", `output "o" { value = lookup(STATE.one.outputs, "a", null) }`, "a"},
		{"one", "locals {\n read = STATE.one\n net = (local.read.outputs)\n id = local.net.a\n}", "a"},
		{"one", `resource "a_b" "c" { depends_on = [STATE.one] }`, ""},
		{"one", "-- b.tf.json --\n" + `{"output": {"o": {"value": ["${STATE.one.outputs.a}"]}}}`, "a"},
		{"several", `output "o" { value = STATE.several[var.i].outputs.a }`, "a"},
		{"tfe", `output "o" { value = [data.tfe_outputs.tfe.values.a, data.tfe_outputs.tfe.nonsensitive_values.b] }`, "a b"},

		{"one", `output "o" { value = STATE.one.outputs[var.name] }`, "all"},
		{"one", `module "m" { net = STATE.one.outputs }`, "all"},
		{"one", "locals { net = STATE.one.outputs }\noutput \"o\" { value = [local.net.a, keys(local.net)] }", "all"},
		{"one", `output "o" { value = { a = 1 }[STATE.one.outputs] }`, "all"},
		{"one", `output "o" { value = STATE.one.outputs.a`, "all"},
		{"several", `output "o" { value = [for read in STATE.several : read.outputs.a] }`, "all"},
	} {
		module, err := new(Memo).Load(folder(t, reads+strings.ReplaceAll(c.text, "STATE", "data.terraform_remote_state")+"\n"), Dialect{})
		testbed.Must(t, err)
		got := "no such read"
		for _, read := range module.Declarations().Reads {
			if names, all := module.OutputsUsed(read); read.Name == c.read && all {
				got = "all"
			} else if read.Name == c.read {
				got = strings.Join(names, " ")
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.text, got, c.want)
		}
	}
}
