// Package alias tests sources on localterraform.com, which the cloud and remote
// backends make an alias of their own host.
package alias

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const (
	lockFile   = ".terraform.lock.hcl"
	enterprise = standin.PrivateHost
	hostname   = `hostname = "` + enterprise + `"`
)

// newBed has a Terraform Enterprise with one empty workspace and a private registry.
// The test fails if anything asks the aliases' real hosts.
func newBed(t *testing.T, client testbed.Client) *testbed.Bed {
	bed := testbed.New(t)
	bed.Shell = bed.With("TFCACHE_TF_PATH="+client.Path, "TF_TOKEN_private_example_test="+standin.PrivateToken, "TF_TOKEN_localterraform_com=unused")
	bed.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer, ok := map[string]string{
			"/.well-known/terraform.json":                `{"tfe.v2":"/api/v2/","tfe.v2.1":"/api/v2/","providers.v1":"/v1/providers/","modules.v1":"/v1/modules/"}`,
			"/api/v2/ping":                               `{}`,
			"/api/v2/organizations/acme/entitlement-set": `{"data":{"id":"org-1","type":"entitlement-sets","attributes":{"operations":false}}}`,
			"/api/v2/organizations/acme/workspaces":      `{"data":[` + workspace + `],"meta":{"pagination":{"current-page":1,"total-pages":1}}}`,
			"/api/v2/organizations/acme/workspaces/app":  `{"data":` + workspace + `}`,
		}[r.URL.Path]
		switch {
		case strings.HasPrefix(r.Host, "localt"):
			t.Errorf("%s was asked for %s", r.Host, r.URL.Path)
			http.NotFound(w, r)
		case ok:
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("TFP-API-Version", "2.6")
			_, _ = io.WriteString(w, answer)
		default:
			next.ServeHTTP(w, r)
		}
	})
	return bed
}

const workspace = `{"id":"ws-1","type":"workspaces","attributes":{"name":"app","execution-mode":"local","terraform-version":"latest"}}`

// unit needs a provider and a module from alias. block is "cloud" or `backend "remote"`.
func unit(alias, block, settings string) string {
	return testbed.Requires(alias+"/acme/gadget") + fmt.Sprintf(`
terraform {
  %s {
    %s
    organization = "acme"
    workspaces { name = "app" }
  }
}
module "pet" { source = "%s/acme/pet/null" }
`, block, settings, alias)
}

func tofu(t *testing.T) testbed.Client { return testbed.Clients(t)[0] }

func TestInitEndsAsThePlainClientsDoes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		text           string
		env, own, init []string
		uncached       bool
	}{
		"cloud block":       {text: unit("localterraform.com", "cloud", hostname)},
		"ordinary init":     {text: unit("localterraform.com", "cloud", hostname), own: []string{"--fast-init=false"}},
		"environment":       {text: unit("localterraform.com", "cloud", ""), env: []string{"TF_CLOUD_HOSTNAME=" + enterprise}},
		"-backend-config":   {text: unit("localtofu.com", `backend "remote"`, ""), init: []string{"-backend-config=hostname=" + enterprise}},
		"computed hostname": {text: unit("localterraform.com", "cloud", "hostname = local.host") + `locals { host = "` + enterprise + `" }`, uncached: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := newBed(t, tofu(t))
			bed.Shell = bed.With(c.env...)
			for _, dir := range []string{"plain", "run", "exec"} {
				bed.Write(dir+"/main.tf", c.text)
			}
			init := append([]string{"init"}, c.init...)
			bed.In("plain").OK("tofu", init...)
			bed.In("run").OK("tfcache", slices.Concat([]string{"run"}, c.own, []string{"--"}, init)...)
			bed.Registry.Reset()
			bed.In("exec").OK("tfcache", slices.Concat([]string{"exec"}, c.own, []string{"--", "tofu"}, init)...)
			if downloads := bed.Registry.Downloads("acme/gadget", "1.10.0"); (downloads > 0) != c.uncached {
				t.Errorf("the second unit downloaded the provider %v times", downloads)
			}
			for _, dir := range []string{"run", "exec"} {
				if got, want := bed.Read(dir+"/"+lockFile), bed.Read("plain/"+lockFile); got != want {
					t.Errorf("%s locked\n%s\nand the client\n%s", dir, got, want)
				}
				if got := bed.Read(dir + "/.terraform/modules/modules.json"); !strings.Contains(got, `"Source":"localt`) {
					t.Errorf("%s recorded %s", dir, got)
				}
				bed.In(dir).OK("tofu", append(init, "-lockfile=readonly", "-plugin-dir=.terraform/providers")...)
			}
		})
	}
}

func TestLockWarmAndExportFollowTheAlias(t *testing.T) {
	t.Parallel()
	bed := newBed(t, testbed.Clients(t)[2])
	bed.Write("app/main.tf", unit("localterraform.com", `backend "remote"`, ""))
	bed.Write("app/backend.hcl", hostname+"\n")
	if got := bed.Run("tfcache", "lock"); !strings.Contains(got.Stderr, "1 lock file written") || !asked(bed, "app.terraform.io") {
		t.Errorf("Terraform's default host was not used: %s", got)
	}
	testbed.Must(t, os.Remove(bed.Path("app/"+lockFile)))

	bed.Write("tfcache.hcl", `unit "app" { backend_config = ["app/backend.hcl"] }`)
	bed.OK("tfcache", "lock")
	if got := bed.Read("app/" + lockFile); !strings.Contains(got, `provider "localterraform.com/acme/gadget"`) || !asked(bed, enterprise) {
		t.Errorf("lock wrote %s", got)
	}
	if got := bed.OK("tfcache", "warm"); strings.Contains(got.Output(), "cannot be cached") {
		t.Error(got)
	}
	if got := bed.Run("tfcache", "warm", "app/"+lockFile); !strings.Contains(got.Stderr, "name the unit's folder") {
		t.Errorf("a lock file alone names no backend: %s", got)
	}
	bed.OK("tfcache", "export", "bundle.tar")

	inside := bed.With("TFCACHE_CACHE_DIR=" + bed.Path("inside"))
	inside.OK("tfcache", "import", "bundle.tar")
	bed.Registry.Reset()
	inside.OK("tfcache", "run", "--offline", "--", "init", "-backend=false", "-backend-config=backend.hcl")
	if requests := bed.Registry.Requests(); len(requests) > 0 {
		t.Errorf("offline, it asked for %v", requests)
	}
}

func asked(bed *testbed.Bed, host string) bool {
	return slices.ContainsFunc(bed.Registry.Requests(), func(r standin.Request) bool { return r.Host == host && strings.Contains(r.Path, "/acme/gadget/") })
}

func TestUnitsOnTwoBackendsEachGetTheirOwnHostsPackages(t *testing.T) {
	t.Parallel()
	bed := newBed(t, tofu(t))
	bed.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Host == "other.example.test" && r.URL.Path == "/v1/providers/acme/gadget/versions" {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"versions":[{"version":"1.0.0"}]}`)
			return
		}
		next.ServeHTTP(w, r)
	})
	bed.Write("a/main.tf", unit("localterraform.com", "cloud", hostname))
	bed.Write("b/main.tf", unit("localterraform.com", "cloud", `hostname = "other.example.test"`))
	bed.With("TF_TOKEN_other_example_test=token").OK("tfcache", "run", "--route=mirror", "--fast-init=false", "--", "init")
	if a, b := bed.Read("a/"+lockFile), bed.Read("b/"+lockFile); !strings.Contains(a, `"1.10.0"`) || !strings.Contains(b, `"1.0.0"`) {
		t.Errorf("they locked\n%s\n%s", a, b)
	}
}

func TestAHostBlockBeatsTheAliasAndGetsTheBackendsToken(t *testing.T) {
	t.Parallel()
	bed := newBed(t, tofu(t))
	bed.Write(bed.Home+"/.tofurc", `host "localterraform.com" {
  services = { "providers.v1" = "https://own.example.test/v1/providers/", "modules.v1" = "https://own.example.test/v1/modules/" }
}`)
	for _, command := range [][]string{{"tofu", "init"}, {"tfcache", "run", "--", "init"}} {
		bed.Registry.Reset()
		bed.Write(command[0]+"/main.tf", unit("localterraform.com", "cloud", hostname))
		bed.In(command[0]).OK(command[0], command[1:]...)
		if !asked(bed, "own.example.test") || asked(bed, enterprise) {
			t.Errorf("%s asked for %v", command[0], bed.Registry.Requests())
		}
		for _, r := range bed.Registry.Requests() {
			if r.Host == "own.example.test" && r.Authorization != "Bearer "+standin.PrivateToken {
				t.Errorf("%s sent %+v", command[0], r)
			}
		}
	}
}

func TestLockSaysWhenItCannotTellTheBackendsHost(t *testing.T) {
	t.Parallel()
	bed := newBed(t, tofu(t))
	bed.Write("app/main.tf", unit("localterraform.com", "cloud", ""))
	if got := bed.Run("tfcache", "lock"); !strings.Contains(got.Stderr, "cannot tell which host localterraform.com stands for") || bed.Exists("app/"+lockFile) {
		t.Error(got)
	}
}
