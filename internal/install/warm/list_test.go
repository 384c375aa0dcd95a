package warm

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/registry"
)

// addresses maps arguments to what they ask for, or to "" if they are refused.
var addresses = map[string]string{
	"hashicorp/aws":                  "registry.terraform.io/hashicorp/aws ",
	"HashiCorp/AWS@6.1":              "registry.terraform.io/hashicorp/aws 6.1.0",
	"hashicorp/aws ~> 6.0":           "registry.terraform.io/hashicorp/aws ~> 6.0",
	"hashicorp/aws @ >=6, <7":        "registry.terraform.io/hashicorp/aws >= 6.0.0, < 7.0.0",
	"hashicorp/aws>=6":               "registry.terraform.io/hashicorp/aws >= 6.0.0",
	"example.test:8443/acme/k8s-x@1": "example.test:8443/acme/k8s-x 1.0.0",
	"aws":                            "",
	"./envs/prod":                    "",
	"app/lock.hcl":                   "",
	"app/.terraform.lock.hcl":        "",
	"\x80/acme/gadget":               "",
	"a/b/c/d":                        "",
	"hashicorp/aws@v6":               "",
}

func ask(arg string) string {
	if targets, err := Classify([]string{arg}); err != nil || targets.Addresses == nil {
		return ""
	}
	provider, constraints, err := parseAddress(arg, registry.TerraformHost)
	if err != nil {
		return ""
	}
	return provider.String() + " " + constraints.String()
}

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for arg, want := range addresses {
		if got := ask(arg); got != want {
			t.Errorf("%q asks for %q; want %q", arg, got, want)
		}
	}
}

func FuzzAddress(f *testing.F) {
	for arg := range addresses {
		f.Add(arg)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if got := ask(arg); got != "" && strings.Count(got, "/") != 2 {
			t.Errorf("%q asks for %q", arg, got)
		}
	})
}
