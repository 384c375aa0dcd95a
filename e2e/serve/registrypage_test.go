package serve

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/idp"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const networkReadme = "# Network\n\nA VPC with public and private subnets in every zone, and one NAT gateway. See [the notes](#notes).\n\n" +
	"## Subnets\n\n| Tier | Size | Route |\n|---|---|---|\n| public | `/24` | Internet gateway |\n| private | `/20` | NAT gateway |\n\n" +
	"## Notes\n\n- Flow logs are on by default.\n- Changing `cidr` replaces the VPC.\n\n```hcl\ncidr = \"10.20.0.0/16\"\n```\n"

const networkModule = `
variable "cidr" {
  type        = string
  description = "The VPC's address range."
}
variable "zones" {
  type        = list(string)
  description = "The zones that get subnets."
  default     = ["a", "b", "c"]
}
output "vpc_id" {
  description = "The id of the VPC."
  value       = var.cidr
}
`

// markup would change the page's title if a browser took it for HTML.
const markup = `<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>`

// organisation is a server with rules, and with packages that are cached, published, restricted and in use.
func organisation(t *testing.T) (*testbed.Server, testbed.Shell) {
	bed := testbed.New(t)
	server := bed.Serve("--token-file", bed.Write("tokens", "operator admin # platform\nmember # developer\n"), "--restrict", "payments",
		"--deny-provider", "hashicorp/null < 3.2.4 # no longer patched", "--deny-provider", "payments/ledger < 1", "--deny-module", "acme/legacy/aws # use corp/network/aws",
		"--min-release-age", "7d", "--min-release-age-except", "acme/*", "--min-release-age-except", "corp/db", "--min-release-age-except", "corp/network/aws")
	shell := through(bed, server.URL, "operator").With("TFCACHE_SERVER="+server.URL, "TFCACHE_TF_PATH=tofu")
	for _, version := range []string{"1.3.0", "1.4.0", "1.4.1"} {
		shell.OK("tfcache", shell.WriteDist("dist/"+version, standin.Provider{Address: "corp/db", Version: version})...)
	}
	shell.OK("tfcache", "withdraw", "provider", "corp/db", "1.4.1", "--reason", "it drops indexes")
	shell.Write("network/main.tf", networkModule)
	shell.Write("network/README.md", networkReadme)
	for _, release := range [][2]string{{"corp/network/aws", "1.0.0"}, {"corp/network/aws", "2.0.0"}, {"payments/vault/aws", "1.0.0"}} {
		shell.OK("tfcache", "publish", "module", release[0], release[1], "./network")
	}
	unit(shell, "estate/prod/app", "hashicorp/null 3.3.0", "acme/gadget")
	unit(shell, "estate/prod/db", "hashicorp/null 3.2.4")
	shell.In("estate").OK("tfcache", "run", "--", "init")
	unit(shell, "plain", "hashicorp/null 3.3.0", "acme/gadget").OK("tofu", "init")
	return server, shell
}

func TestAPersonBrowsesTheRegistryAndUsesWhatTheyCopy(t *testing.T) {
	t.Parallel()
	server, shell := organisation(t)
	page := openBrowser(t, server.URL)
	page.visit(withPassword("https://"+serverName, "operator"))
	page.shows("#packages", "hashicorp/null")
	has(t, page.text("#packages"), serverName+"/corp/db", "corp/network/aws", "payments/vault/aws", "acme/gadget")
	page.fits("browse")

	page.click("hashicorp/null")
	page.shows("#uses", "prod/app")
	page.fits("cached-provider")
	has(t, page.text("main"), standin.ThisPlatform, "2 cached versions")
	signer := page.text(".body td[data-label=Signer]")

	page.click("Browse")
	page.click("corp/db")
	page.shows("#block", `version = "1.4.0"`)
	if len(signer) != 16 {
		t.Errorf("the cached provider's signer is %q", signer)
	}
	page.shows("#signer", "Signed with the key")
	page.fits("provider")
	page.click("1.4.1")
	page.shows("main", "withdrawn: it drops indexes")

	page.click("Browse")
	page.click("corp/network/aws")
	page.shows(".readme table", "NAT gateway")
	page.fits("module")
	page.click("Inputs (2)")
	page.shows("#docs", "The VPC's address range.")
	has(t, page.text("#docs"), "required", "list(string)", `["a","b","c"]`)
	page.fits("inputs")
	page.click("Outputs (1)")
	page.shows("#docs", "The id of the VPC.")

	page.click("Rules")
	page.shows("#rules", "no longer patched")
	has(t, page.text("#rules"), "acme/legacy/aws", "7 days", "payments/ledger")
	page.fits("rules")
	page.click("Usage")
	page.shows("#uses", "prod/app")
	page.typeInto("#rule", "hashicorp/null < 3.3")
	page.click("Show")
	page.shows("#uses", "This rule would stop 1 use")
	has(t, page.text("#uses"), "prod/db", "platform", "3.2.4")
	page.fits("usage")
	page.typeInto("#rule", "hashicorp/null <<< 3")
	page.click("Show")
	page.shows("main .notice.bad", "hashicorp/null <<< 3")

	// Under the name by which clients reach the server, its blocks install as they are.
	host, blocks := strings.TrimPrefix(server.URL, "https://"), ""
	for _, subject := range [][2]string{{"provider", "/corp/db"}, {"module", "/corp/network/aws"}} {
		page.visit(withPassword(server.URL, "member") + "/?" + subject[0] + "=" + host + subject[1])
		page.shows("#block", subject[1])
		page.click("Copy")
		blocks += page.evaluate("getSelection()") + "\n"
	}
	shell.Write("copied/main.tf", strings.Replace(blocks, "# cidr =", `cidr = "10.0.0.0/16"`, 1))
	has(t, shell.In("copied").OK("tofu", "init", "-no-color").Stdout, "corp/db v1.4.0", "corp/network/aws 2.0.0")

	// That reader has no scope.
	for _, view := range [][2]string{{"Browse", "corp/db"}, {"Rules", "no longer patched"}, {"Usage", "only your token's own"}} {
		page.click(view[0])
		page.shows("main", view[1])
		page.lacks("body", "payments")
		page.lacks("body", "prod/db")
	}
	page.visit(server.URL + "/?module=" + host + "/payments/vault/aws")
	page.shows("main", "your token may not read it")

	shell.Write("odd/README.md", markup+"\n\n[link](javascript:document.title='ran') ![picture](/picture.png)\n\n# Problem\n\n"+strings.Repeat("long", 200))
	shell.Write("odd/main.tf", "variable \"a\" {\n  description = <<E\n"+markup+"\nE\n}\n")
	shell.OK("tfcache", "publish", "module", "corp/odd/aws", "1.0.0-a-rather-long.prerelease-name.20260101", "./odd")
	shell.OK("tfcache", "withdraw", "module", "corp/odd/aws", "1.0.0-a-rather-long.prerelease-name.20260101", "--reason", markup)
	for tab, selector := range map[string]string{"": ".readme", "inputs": "#docs"} {
		page.visit(server.URL + "/?module=" + host + "/corp/odd/aws&tab=" + tab)
		page.shows(selector, markup)
		has(t, page.text("main"), "withdrawn: "+markup, "too new for the server's rules")
		page.fits("odd" + tab)
		if active := page.evaluate(`document.querySelectorAll("main img, main script, main [href^=javascript], main #problem").length + " " + (document.title === "ran")`); active != "0 false" {
			t.Errorf("a publisher's text became part of the page: %s", active)
		}
	}
}

func TestAPersonSignsInToThePageAndOut(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server, _ := serveWithLogin(t, bed)
	page := openBrowser(t, server.URL)
	page.visit(server.URL + "/?view=setup")
	page.shows("main", "Sign in to tfcache")
	page.fits("sign-in")
	if styled := page.evaluate(`getComputedStyle(document.querySelector(".card")).borderRadius`); styled != "12px" {
		t.Errorf("the page's policy kept its style out: %q", styled)
	}
	page.click("Sign in")
	page.shows("button[type=submit]", "Sign-in")
	page.typeInto("[name=login]", idp.Maintainer)
	page.typeInto("[name=password]", "any")
	page.click("Sign-in")
	page.click("Continue")
	page.shows("#account", "maintainer@example.test")
	page.shows(".steps", "tofu login "+strings.TrimPrefix(server.URL, "https://"))
	page.fits("signed-in")
	page.click("Sign out")
	page.shows("main", "Sign in to tfcache")
}
