package bundle

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/registry"
)

// The fixtures are a cache folder and a bundle of format v1, with the same
// contents. Users have such files, so every later version must open them:
// never make them anew.
const (
	fixtureCache  = "testdata/v1/cache"
	fixtureBundle = "testdata/v1/bundle.tar"
)

var fixturePackages = []string{
	"example.test/acme/inhouse 1.0.0 (linux_amd64)",
	"registry.opentofu.org/acme/gadget 1.9.0 (darwin_arm64)",
	"registry.opentofu.org/acme/gadget 1.9.0 (linux_amd64)",
	"registry.opentofu.org/hashicorp/time 0.14.0 (linux_amd64)",
}

// installs checks that an offline cache gives every package and the module of the fixtures.
func installs(t *testing.T, c *cache.Cache) {
	t.Helper()
	audit, err := upkeep.Verify(t.Context(), c)
	if got := stored(t, c); err != nil || len(audit.Damage) > 0 || !slices.Equal(got, fixturePackages) {
		t.Fatalf("it holds %q, with damage %+v, %v", got, audit.Damage, err)
	}
	entries, err := upkeep.Archives(t.Context(), c)
	testbed.Must(t, err)
	view := c.From(registry.NewClient(registry.Options{}).Origin(registry.OriginOptions{}))
	for _, entry := range entries {
		list, err := view.Versions(t.Context(), entry.Package.Provider, cache.Freshness{})
		testbed.Must(t, err)
		evidence, err := view.Evidence(t.Context(), entry.Package, cache.Choice{Policy: registry.Policy{Terraform: true}})
		testbed.Must(t, err)
		tree, err := view.Tree(t.Context(), evidence)
		testbed.Must(t, err)
		hash, err := dirhash.HashDir(tree.Dir, "", dirhash.Hash1)
		if err != nil || hash != string(tree.Hash) || !list.Has(entry.Package.Version) || evidence.Mirrored != (entry.Package.Provider.Type == "inhouse") {
			t.Errorf("%s: tree %+v, mirrored %v, %v", entry.Package, tree, evidence.Mirrored, err)
		}
	}
	address := tfaddr.MustParseModuleSource("registry.opentofu.org/acme/empty/null")
	module, err := view.Modules.Open(t.Context(), address.Package, version.Must(version.NewVersion("1.0.0")), nil)
	testbed.Must(t, err)
	testbed.Must(t, module.Close())
}

func copyOfFixture(t *testing.T) string {
	dir := testbed.TempDir(t)
	testbed.Must(t, os.CopyFS(dir, os.DirFS(fixtureCache)))
	return dir
}

func TestWorksOfflineFromAFormatV1Cache(t *testing.T) {
	t.Parallel()
	installs(t, open(t, cache.Options{Dir: copyOfFixture(t)}))
}

func TestWorksOfflineFromAFormatV1Bundle(t *testing.T) {
	t.Parallel()
	c := open(t, cache.Options{})
	_, err := Import(t.Context(), c, fixtureBundle, nil)
	testbed.Must(t, err)
	installs(t, c)
}

func TestANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	p := &packer{tar: tar.NewWriter(&out)}
	testbed.Must(t, errors.Join(p.addJSON(headerName, header{format + 1}), p.close()))
	refuses(t, write(t, filepath.Join(t.TempDir(), "bundle.tar"), out.Bytes()), "upgrade tfcache")

	dir := copyOfFixture(t)
	write(t, filepath.Join(dir, "format"), []byte("2\n"))
	if _, err := cache.Open(t.Context(), cache.Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "upgrade tfcache") {
		t.Errorf("got %v", err)
	}
}
