package hostalias

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

func TestTheAliasLeadsWhereTheClientsBackendWould(t *testing.T) {
	const savedRemote = `{"backend":{"type":"remote","config":{"hostname":"saved.test"}}}`
	for name, c := range map[string]struct {
		block, args, saved string
		openTofu           bool
		from, to           svchost.Hostname
	}{
		"another backend":          {block: `backend "s3" {}`},
		"block beats environment":  {block: `cloud { hostname = "Block.test:443" }`, from: Generic, to: "block.test"},
		"environment":              {block: `cloud {}`, from: Generic, to: "env.test"},
		"remote has no variable":   {block: `backend "remote" { organization = "acme" }`, from: Generic, to: "app.terraform.io"},
		"partial":                  {block: `backend "remote" {}`, from: Generic},
		"OpenTofu has no default":  {block: `backend "remote" { organization = "acme" }`, openTofu: true, from: "localtofu.com"},
		"computed":                 {block: `cloud { hostname = var.host }`, openTofu: true, from: Generic},
		"the last flag wins":       {block: `backend "remote" { hostname = "block.test" }`, args: "-backend-config=host.hcl -backend-config=hostname=flag.test", from: Generic, to: "flag.test"},
		"file":                     {block: `backend "remote" {}`, args: "-backend-config=host.hcl -backend-config=other.json", from: Generic, to: "file.test"},
		"missing file":             {block: `backend "remote" {}`, args: "-backend-config=absent.hcl", from: Generic},
		"pipe":                     {block: `backend "remote" {}`, args: "-backend-config=/dev/stdin", from: Generic},
		"saved":                    {block: `backend "remote" {}`, saved: savedRemote, from: Generic, to: "saved.test"},
		"saved, and reconfigured":  {block: `backend "remote" { organization = "acme" }`, saved: savedRemote, args: "-reconfigure", from: Generic, to: "app.terraform.io"},
		"saved, and block differs": {block: `backend "remote" { hostname = "block.test" }`, saved: savedRemote, from: Generic},
		"leaving":                  {block: `backend "s3" {}`, saved: savedRemote, from: Generic},
	} {
		dir := t.TempDir()
		for file, text := range map[string]string{
			"main.tf": "terraform {\n" + c.block + "\n}\n", "terraform.tfstate": c.saved, "other.json": `{"organization":"acme"}`,
			"host.hcl": "# Where\r\nhostname = \"file.test\"\r\nworkspaces { name = \"app\" }\r\n",
		} {
			if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		root, err := new(tfconfig.Memo).Load(dir, tfconfig.Dialect{OpenTofu: c.openTofu})
		if err != nil {
			t.Fatal(err)
		}
		args, _ := client.ParseArgs(strings.Fields("init "+c.args), nil)
		got := Find(Unit{OpenTofu: c.openTofu, Root: root, Args: args, Env: client.Env{"TF_CLOUD_HOSTNAME=env.test"}, Saved: datadir.Dir(dir).Backend()})
		if got.From != c.from || got.To != c.to || (got.Doubt != "") != (c.from != "" && c.to == "") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
