package install

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// The comparison suite holds these rules against real clients. Here are the
// ones that no pinned client can show, and the arithmetic of agreement.

func provider(name string) tfaddr.Provider {
	return tfaddr.NewProvider(registry.OpenTofuHost, "acme", name)
}

func locking(names ...string) lockfile.File {
	file := lockfile.File{}
	for _, name := range names {
		file[provider(name)] = lockfile.Entry{}
	}
	return file
}

func TestAnUnknownClientWritesItsOwnLockFile(t *testing.T) {
	version, gadget := versions.MustParseVersion("1.0.0"), provider("gadget")
	for hashes, want := range map[string]string{"h1:here zh:here": "", "h1:mac zh:here": "writes its own"} {
		entry := lockfile.Entry{Version: version}
		for hash := range strings.FieldsSeq(hashes) {
			entry.Hashes = append(entry.Hashes, registry.Hash(hash))
		}
		saved := lockfile.File{gadget: entry}
		_, write, err := decide(situation{
			rules: rules{client: client.Release(false, versions.MustParseVersion("1.5.8"))}, saved: saved, left: saved,
			wishes: map[tfaddr.Provider]wish{gadget: {entry: entry, locked: true}},
			offers: map[tfaddr.Provider]offer{gadget: {version: version, treeHash: "h1:here", archiveHash: "zh:here", recorded: []registry.Hash{"zh:here"}}},
		})
		if reason, _ := errors.AsType[doubt](err); write || (err == nil) != (want == "") || !strings.Contains(string(reason), want) {
			t.Errorf("%s: write %v, %v", hashes, write, err)
		}
	}
}

func TestAReadingMustExplainWhatTheClientDid(t *testing.T) {
	for _, test := range []struct {
		name                              string
		required, passedOver, saved, left string
		coversState, want                 bool
	}{
		{name: "locked and kept", required: "a", passedOver: "a", saved: "a", left: "a", want: true},
		{name: "foreseen", required: "a", passedOver: "a", want: true},
		{name: "locked and dropped", passedOver: "a", saved: "a", want: true},
		{name: "installed by the client", required: "a", left: "a", want: true},
		{name: "kept for no known reason", passedOver: "a", saved: "a", left: "a"},
		{name: "installed for no known reason", left: "a"},
		{name: "dropped though required", required: "a", passedOver: "a", saved: "a"},
		{name: "required, and the client did nothing", required: "a"},
		{name: "foreseen wrongly, and the state may need it", passedOver: "a"},
		{name: "foreseen wrongly, and the state does not", passedOver: "a", coversState: true, want: true},
	} {
		required := map[tfaddr.Provider]requirement{}
		for p := range locking(strings.Fields(test.required)...) {
			required[p] = requirement{}
		}
		if got := agrees(required, test.coversState, locking(strings.Fields(test.passedOver)...).Providers(),
			locking(strings.Fields(test.saved)...), locking(strings.Fields(test.left)...)); got != test.want {
			t.Errorf("%s: got %v", test.name, got)
		}
	}
}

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

func TestParseListing(t *testing.T) {
	required, err := parseListing(listing)
	got := ""
	for _, name := range []string{"gadget", "tested", "old"} {
		got += fmt.Sprintf("%q %v; ", required[provider(name)].constraints, required[provider(name)].stateOnly)
	}
	if want := `">= 1.0.0, ~> 1.0, != 1.2.0" false; "" false; "" true; `; err != nil || got != want || len(required) != 3 {
		t.Errorf("got %s%d providers, %v", got, len(required), err)
	}
	for _, bad := range []string{"", strings.Replace(listing, ">=", "about", 1), strings.Replace(listing, "acme/old", "a/b/c", 1)} {
		if _, err := parseListing(bad); err == nil {
			t.Errorf("no error for %s", bad)
		}
	}
}

func FuzzParseListing(f *testing.F) {
	f.Add(listing)
	f.Add("Providers required by configuration:\nprovider[a] 99999999999999999999999")
	f.Fuzz(func(t *testing.T, text string) {
		required, _ := parseListing(text)
		if len(required) > strings.Count(text, "provider[") {
			t.Errorf("%d providers from nowhere", len(required))
		}
	})
}
