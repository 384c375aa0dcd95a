// Package upkeep looks after a whole cache: it lists, prunes, verifies and repairs
// what is in the folder and in the bucket. Other processes may go on using both.
package upkeep

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Archive is a provider's archive that can be installed. Its Size is 0 if only its
// tree is left.
type Archive struct {
	store.Archive
	LastUse time.Time
	// TreeSize is the bytes of the unpacked files, or 0 if there is no tree. Archives
	// with one digest share one tree.
	TreeSize int64
}

// Archives lists what is stored of providers, in order of address, version and
// platform. If the bucket fails, it returns what the disk has along with the error.
func Archives(ctx context.Context, c *cache.Cache) (archives []Archive, err error) {
	listing := store.Listing{}
	for _, tier := range c.Store.Tiers() {
		err = cmp.Or(err, store.ListAll(ctx, tier, func(info storage.Info) { listing.Add(info, isBucket(c, tier)) }, layout.Providers))
	}
	trees, treesErr := c.Trees.List(ctx)
	for _, a := range listing.Sorted() {
		if tree := trees[a.Digest]; c.Providers.Installable(a) {
			archives = append(archives, Archive{*a, store.Later(cmp.Or(a.Used, a.Stored), tree.Used), tree.Size})
		}
	}
	return archives, cmp.Or(err, treesErr)
}

func isBucket(c *cache.Cache, tier storage.Blobs) bool { return tier != storage.Blobs(c.Store.Disk) }

// Units lists the folders of the units on this machine that link an archive's tree.
// For a unit that has its data folder elsewhere, it gives that folder.
func Units(c *cache.Cache, a Archive) (dirs []string) {
	pkg := a.Package
	// Packages with the same bytes share a tree, and so its links.
	below := string(filepath.Separator) + filepath.Join("providers", pkg.Provider.String(), pkg.Version.String(), pkg.Platform.String())
	links, _ := c.Trees.Links(a.Digest) // a listing shows those that can be seen
	for _, link := range links {
		if dir, ok := strings.CutSuffix(link, below); ok {
			dirs = append(dirs, strings.TrimSuffix(dir, string(filepath.Separator)+datadir.DefaultName))
		}
	}
	return slices.Compact(dirs)
}

// Module is a module whose archive is stored.
type Module struct {
	modules.Module
	LastUse time.Time
}

// Modules lists the stored modules, in order of address and version. If the bucket
// fails, it returns what the disk has along with the error.
func Modules(ctx context.Context, c *cache.Cache) (listed []Module, err error) {
	records, stored, used := map[string]modules.Module{}, map[registry.Digest]time.Time{}, map[registry.Digest]time.Time{}
	for _, tier := range c.Store.Tiers() {
		files, listErr := listModuleFiles(ctx, tier)
		err = cmp.Or(err, listErr)
		for _, m := range files.records {
			if known, ok := records[m.Key()]; !ok || m.Checked.After(known.Checked) {
				records[m.Key()] = m
			}
		}
		for digest, info := range files.archives {
			stored[digest], used[digest] = info.Modified, store.Later(used[digest], files.used[digest])
		}
	}
	for _, m := range slices.SortedFunc(maps.Values(records), modules.Compare) {
		if stored, ok := stored[m.Digest]; ok {
			listed = append(listed, Module{m, cmp.Or(used[m.Digest], stored)})
		}
	}
	return listed, err
}

// moduleFiles are the modules' files in one tier.
type moduleFiles struct {
	records  []modules.Module
	damaged  []string // the keys of records that cannot be used
	lists    []storage.Info
	archives map[registry.Digest]storage.Info
	used     map[registry.Digest]time.Time
}

func listModuleFiles(ctx context.Context, tier storage.Blobs) (moduleFiles, error) {
	files := moduleFiles{archives: map[registry.Digest]storage.Info{}, used: map[registry.Digest]time.Time{}}
	var keys []string
	// Records are listed first, as they are published last.
	err := store.ListAll(ctx, tier, func(info storage.Info) {
		switch digest, kind, ok := layout.ParseDigestKey(info.Key); {
		case layout.IsModuleRecord(info.Key):
			keys = append(keys, info.Key)
		case layout.IsVersionList(info.Key):
			files.lists = append(files.lists, info)
		case ok && info.Key == layout.ModuleArchive(digest):
			files.archives[digest] = info
		case ok && kind == layout.Used:
			files.used[digest] = info.Modified
		}
	}, layout.RegistryModules, layout.RedirectedModules, layout.SourceModules, layout.ModuleArchives)
	if err != nil {
		return files, err
	}
	for _, key := range keys {
		switch m, err := readModule(ctx, tier, key); {
		case err == nil:
			files.records = append(files.records, m)
		case errors.Is(err, store.ErrUnreadable):
			files.damaged = append(files.damaged, key)
		case store.Failure(err) != nil:
			return files, err
		}
	}
	return files, nil
}

func readModule(ctx context.Context, tier storage.Blobs, key string) (m modules.Module, _ error) {
	raw, err := store.ReadAll(ctx, tier, key)
	if err == nil && (json.Unmarshal(raw, &m) != nil || m.Key() != key) {
		err = store.ErrUnreadable
	}
	return m, err
}

// OpenArchive returns a listed archive's evidence and verified zip, from the disk or
// the bucket. It asks no source, and does not count as a use.
func OpenArchive(ctx context.Context, c *cache.Cache, a Archive) (store.Evidence, *os.File, error) {
	what := "the archive or evidence of " + a.Package.String()
	evidence, err := c.Store.Evidence(ctx, a.Archive.Archive)
	if err != nil {
		return evidence, nil, notStored(ctx, what, err)
	}
	file, err := openBlob(ctx, c, a.Key(layout.Zip), a.Digest, what)
	return evidence, file, err
}

// OpenModule is OpenArchive for a module.
func OpenModule(ctx context.Context, c *cache.Cache, m modules.Module) (*os.File, error) {
	return openBlob(ctx, c, m.ArchiveKey(), m.Digest, "the archive of module "+m.String())
}

func openBlob(ctx context.Context, c *cache.Cache, key string, digest registry.Digest, what string) (file *os.File, _ error) {
	release := c.Store.Locks.Hold(ctx, digest)
	defer release()
	_, err := c.Store.Find(ctx, key, key)
	if err == nil {
		file, _, err = c.Store.OpenBlob(key)
	}
	if err != nil {
		return nil, notStored(ctx, what, err)
	}
	return file, nil
}

func notStored(ctx context.Context, what string, err error) error {
	return cmp.Or(ctx.Err(), store.Failure(err), remedy.Add(fmt.Errorf("%s is damaged or %w", what, cache.ErrNotCached), `run "tfcache verify --repair", or warm it again`))
}

// Preferred keeps one archive for each package and digest: the origin's, else an
// imported one, else any. Of a package's digests, its default comes first. archives
// are in the order of [Archives].
func Preferred(ctx context.Context, c *cache.Cache, archives []Archive) (chosen []Archive) {
	pinned := func(a Archive) bool {
		pin, _ := c.Store.Pin(ctx, a.Archive.Archive)
		return pin == a.Digest
	}
	for len(archives) > 0 {
		end := 1
		for end < len(archives) && archives[end].Package == archives[0].Package {
			end++
		}
		group := slices.Clone(archives[:end])
		slices.SortStableFunc(group, func(a, b Archive) int {
			return cmp.Or(trueFirst(a.Size > 0, b.Size > 0), trueFirst(a.Via == layout.ViaOrigin, b.Via == layout.ViaOrigin),
				trueFirst(a.Via == layout.ViaImport, b.Via == layout.ViaImport), trueFirst(pinned(a), pinned(b)))
		})
		for i, a := range group {
			if !slices.ContainsFunc(group[:i], func(earlier Archive) bool { return earlier.Digest == a.Digest }) {
				chosen = append(chosen, a)
			}
		}
		archives = archives[end:]
	}
	return chosen
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
