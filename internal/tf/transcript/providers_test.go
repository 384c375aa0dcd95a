package transcript

import (
	"fmt"
	"strings"
	"testing"

	tfaddr "github.com/hashicorp/terraform-registry-address"
)

const listing = `
Providers required by configuration:
.
├── provider[registry.opentofu.org/acme/gadget] >= 1.0.0
├── provider[terraform.io/builtin/terraform]
├── module.provider[x]
│` + "\u00a0\u00a0" + ` └── provider[registry.opentofu.org/acme/gadget] ~> 1.0, != 1.2.0` + "\r" + `
└── test.tests.a
    └── run.setup
        └── provider[registry.opentofu.org/acme/tested]

Providers required by state:

    provider[registry.opentofu.org/acme/gadget]

    provider[registry.opentofu.org/acme/old]
`

func TestReadProviders(t *testing.T) {
	required, stateOnly, err := ReadProviders(listing)
	got := ""
	for _, name := range []string{"gadget", "tested", "old"} {
		provider := tfaddr.NewProvider("registry.opentofu.org", "acme", name)
		got += fmt.Sprintf("%q %v; ", required[provider], stateOnly[provider])
	}
	if want := `">= 1.0.0, ~> 1.0, != 1.2.0" false; "" false; "" true; `; err != nil || got != want || len(required) != 3 {
		t.Errorf("got %s%d providers, %v", got, len(required), err)
	}
	for _, bad := range []string{"", strings.Replace(listing, ">=", "about", 1), strings.Replace(listing, "acme/old", "a/b/c", 1)} {
		if _, _, err := ReadProviders(bad); err == nil {
			t.Errorf("no error for %s", bad)
		}
	}
}

func FuzzReadProviders(f *testing.F) {
	f.Add(listing)
	f.Add("Providers required by configuration:\nprovider[a] 99999999999999999999999")
	f.Fuzz(func(t *testing.T, text string) {
		required, _, _ := ReadProviders(text)
		if len(required) > strings.Count(text, "provider[") {
			t.Errorf("%d providers from nowhere", len(required))
		}
	})
}
