package sweep

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/registry"
)

// Each piece of work returns its own failure, and fails the test if it is given something false.

// serve asks the server's handlers for a package, as a client asks a mirror.
func (w *world) serve(view *cache.View, pkg registry.Package) error {
	handlers := &protocol.Handlers{
		Provider: func(address tfaddr.Provider) (protocol.Provider, error) {
			return protocol.Provider{Address: address, View: view, Check: func(versions.Version) error { return nil }}, nil
		},
		Choose: func(registry.Package) cache.Choice { return cache.Choice{} }, Status: protocol.StatusOf,
	}
	router := protocol.NewRouter()
	router.Route(route.Mirror, handlers.MirrorRoutes)
	router.Route(route.Files, handlers.FileRoutes)
	get := func(target string) ([]byte, error) {
		recorder := httptest.NewRecorder()
		response := &protocol.Response{ResponseWriter: recorder}
		router.ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
		if response.Err != nil && response.Status != http.StatusServiceUnavailable && !errors.Is(response.Err, cache.ErrNotCached) {
			w.Errorf("%s gave %d: %v", target, response.Status, response.Err)
		}
		return recorder.Body.Bytes(), response.Err
	}

	folder := route.Mirror + "/" + pkg.Provider.String() + "/"
	var index struct{ Versions map[string]struct{} }
	var listing struct {
		Archives map[string]struct{ URL string }
	}
	raw, err := get(folder + "index.json")
	if err != nil {
		return err
	}
	testbed.Must(w, json.Unmarshal(raw, &index))
	raw, err = get(folder + pkg.Version.String() + ".json")
	if err != nil {
		return err
	}
	testbed.Must(w, json.Unmarshal(raw, &listing))
	_, listed := index.Versions[pkg.Version.String()]
	archive, offered := listing.Archives[pkg.Platform.String()]
	if !listed || !offered {
		return fmt.Errorf("%s is %w in the replies", pkg, registry.ErrNotFound)
	}
	raw, err = get(path.Join(folder, archive.URL))
	if err == nil && !bytes.Equal(raw, w.archives[pkg]) {
		w.Errorf("it served %d false bytes", len(raw))
	}
	return err
}

// install makes the calls to the cache that an init makes, and links the package into a unit.
func (w *world) install(c *cache.Cache, pkg registry.Package) error {
	ctx, view := context.Background(), w.view(c)
	list, err := view.Versions(ctx, pkg.Provider, cache.Freshness{})
	if err != nil {
		return err
	}
	if !list.Has(pkg.Version) {
		return fmt.Errorf("%s is %w in the list", pkg, registry.ErrNotFound)
	}
	evidence, err := view.Evidence(ctx, pkg, cache.Choice{})
	if err != nil {
		return err
	}
	tree, err := view.Tree(ctx, evidence)
	if err != nil {
		return err
	}
	if _, err := c.Scratch(); err != nil {
		return err
	}
	linker := link.Linker{Cache: c, Mode: link.Auto, Symlink: os.Symlink, Log: w.log}
	if err := linker.Place(w.unitFolder(pkg), tree, false); err != nil {
		return err
	}
	if string(tree.Hash) != w.hashes[pkg] {
		w.Errorf("it gave the hash %s", tree.Hash)
	}
	if wrong := w.checkInstalled(pkg); wrong != nil {
		// The cache may have been deleted after it gave the tree.
		if _, err := os.Stat(tree.Dir); err == nil || !w.trial.is(faults.Deleted) {
			w.Error(wrong)
		}
	}
	return nil
}

func (w *world) unitFolder(pkg registry.Package) datadir.ProviderDir {
	return datadir.Dir(filepath.Join(w.root, "unit", datadir.DefaultName)).ProviderDir(pkg)
}

// checkInstalled checks the unit's files as a client would.
func (w *world) checkInstalled(pkg registry.Package) error {
	dir, err := filepath.EvalSymlinks(w.unitFolder(pkg).Path)
	if err != nil {
		return err
	}
	if hash, err := dirhash.HashDir(dir, "", dirhash.Hash1); hash != w.hashes[pkg] {
		return errors.Join(fmt.Errorf("the unit's %s has the hash %q", pkg, hash), err)
	}
	program, err := os.Stat(filepath.Join(dir, cachebed.ThingProgram))
	if err == nil && runtime.GOOS != "windows" && program.Mode()&0o100 == 0 {
		return fmt.Errorf("the unit's %s cannot be run", pkg)
	}
	return err
}

// getModule lists a registry's module, and fetches it.
func (w *world) getModule(c *cache.Cache) error {
	ctx, registryModules := context.Background(), w.view(c).Modules
	address, version := tfaddr.MustParseModuleSource(petModule).Package, goversion.Must(goversion.NewVersion("1.0.0"))
	if _, err := registryModules.Versions(ctx, address, false); err != nil {
		return err
	}
	archive, err := registryModules.Open(ctx, address, version, nil)
	if err != nil {
		return err
	}
	defer archive.Close()
	dir := filepath.Join(testbed.TempDir(w), "module")
	testbed.Must(w, modulearchive.Unpack(archive.Reader(), dir))
	if text, err := os.ReadFile(filepath.Join(dir, "main.tf")); string(text) != "# pet" {
		w.Errorf("the module has %q, %v", text, err)
	}
	return nil
}
