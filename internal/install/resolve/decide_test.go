package resolve

import (
	"errors"
	"strings"
	"testing"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// The comparison suite holds these rules against real clients. Here are the
// ones that no pinned client can show, and the check of a list of providers.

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
		selection := Selection{
			Requirement: Require(gadget, nil, saved, false),
			Version:     version, TreeHash: "h1:here", ArchiveHash: "zh:here", Recorded: []registry.Hash{"zh:here"},
		}
		rules := Rules{Client: client.Release(false, versions.MustParseVersion("1.5.8"))}
		_, write, err := rules.LockFile(ClientRun{Before: saved, After: saved}, map[tfaddr.Provider]Selection{gadget: selection})
		if reason, _ := errors.AsType[FallbackReason](err); write || (err == nil) != (want == "") || !strings.Contains(string(reason), want) {
			t.Errorf("%s: write %v, %v", hashes, write, err)
		}
	}
}

func TestAReadingMustExplainWhatTheClientDid(t *testing.T) {
	for _, test := range []struct {
		name                            string
		required, attached, saved, left string
		coversState, want               bool
	}{
		{name: "locked and kept", required: "a", attached: "a", saved: "a", left: "a", want: true},
		{name: "predicted", required: "a", attached: "a", want: true},
		{name: "locked and dropped", attached: "a", saved: "a", want: true},
		{name: "installed by the client", required: "a", left: "a", want: true},
		{name: "kept for no known reason", attached: "a", saved: "a", left: "a"},
		{name: "installed for no known reason", left: "a"},
		{name: "dropped though required", required: "a", attached: "a", saved: "a"},
		{name: "required, and the client did nothing", required: "a"},
		{name: "predicted wrongly, and the state may need it", attached: "a"},
		{name: "predicted wrongly, and the state does not", attached: "a", coversState: true, want: true},
	} {
		required := map[tfaddr.Provider]lockfile.Constraints{}
		for p := range locking(strings.Fields(test.required)...) {
			required[p] = nil
		}
		run := ClientRun{locking(strings.Fields(test.attached)...).Providers(), locking(strings.Fields(test.saved)...), locking(strings.Fields(test.left)...)}
		if got := run.ExplainedBy(required, test.coversState); got != test.want {
			t.Errorf("%s: got %v", test.name, got)
		}
	}
}
