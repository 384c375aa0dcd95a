// Package bundle carries packages out of one cache and into another: as a
// bundle, which is one file that keeps their evidence, or as a folder in the
// client's own mirror layout. docs/air-gap.md describes both.
package bundle

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// The folders of a bundle. An archive is named by its digest, and stored once.
const (
	providersFolder = "providers/"
	archivesFolder  = "archives/"
)

func archiveName(digest registry.Digest) string { return archivesFolder + digest.String() + ".zip" }

// evidenceName is for people who list the bundle: a reader goes by what the file says.
func evidenceName(evidence registry.Evidence) string {
	pkg := evidence.Package
	return providersFolder + path.Join(pkg.Provider.String(), pkg.Version.String(), pkg.Platform.String(), evidence.Digest.String()+".json")
}

// redirectOnly keeps a record's via only if a host block led there, so that the
// same packages give the same bundle however else they were cached.
func redirectOnly(via string) string {
	if registry.IsRedirect(via) {
		return via
	}
	return ""
}

// Build names one archive of a package.
type Build struct {
	Package registry.Package
	Digest  registry.Digest
}

// Selection is what to export.
type Selection struct {
	Packages []upkeep.Archive
	Modules  []modules.Module
	Clients  []layout.ClientArchive
	// Published are versions of which the store has the only copy.
	Published []published.Entry
	// Skipped are cached only as unpacked files, from which no archive can be made.
	Skipped []registry.Package
}

// Select finds builds in the cache. All of them must be there.
func Select(ctx context.Context, c *cache.Cache, builds []Build) (Selection, error) {
	all, err := SelectAll(ctx, c, nil)
	if err != nil {
		return Selection{}, err
	}
	wanted, found := map[Build]bool{}, map[Build]bool{}
	for _, build := range builds {
		wanted[build] = true
	}
	var chosen Selection
	for _, entry := range all.Packages {
		if build := (Build{entry.Package, entry.Digest}); wanted[build] {
			chosen.Packages, found[build] = append(chosen.Packages, entry), true
		}
	}
	if at := slices.IndexFunc(builds, func(b Build) bool { return !found[b] }); at >= 0 {
		return Selection{}, remedy.Add(fmt.Errorf("the archive of %s left the cache before it was exported", builds[at].Package), "raise --max-size, or export again")
	}
	return chosen, nil
}

// SelectAll takes all that is cached for the platforms, or for any if none is given.
func SelectAll(ctx context.Context, c *cache.Cache, platforms []registry.Platform) (chosen Selection, _ error) {
	entries, err := upkeep.Archives(ctx, c)
	if err != nil {
		return Selection{}, err
	}
	for _, entry := range upkeep.Preferred(ctx, c, entries) {
		switch {
		case len(platforms) > 0 && !slices.Contains(platforms, entry.Package.Platform):
		case entry.HasZip():
			chosen.Packages = append(chosen.Packages, entry)
		default:
			chosen.Skipped = append(chosen.Skipped, entry.Package)
		}
	}
	if chosen.Clients, err = selectClients(ctx, c, platforms); err != nil {
		return Selection{}, err
	}
	modules, err := upkeep.Modules(ctx, c)
	for _, entry := range modules {
		chosen.Modules = append(chosen.Modules, entry.Module)
	}
	return chosen, err
}

// Export writes a bundle to a file, whole or not at all, and returns its SHA-256.
func Export(ctx context.Context, c *cache.Cache, chosen Selection, file string) (registry.Digest, error) {
	if err := mayReplace(file); err != nil {
		return registry.Digest{}, err
	}
	whole := sha256.New()
	err := atomicfile.Stream(file, 0o644, func(w io.Writer) error {
		p, err := newPacker(io.MultiWriter(w, whole))
		if err != nil {
			return err
		}
		packed := map[registry.Digest]bool{}
		for _, entry := range chosen.Packages {
			if err := packPackage(ctx, c, p, entry, packed); err != nil {
				return err
			}
		}
		if err := packModules(ctx, c, p, chosen.Modules); err != nil {
			return err
		}
		if err := packPublished(ctx, c, p, chosen.Published); err != nil {
			return err
		}
		if err := packClients(ctx, c, p, chosen.Clients); err != nil {
			return err
		}
		return p.close()
	})
	return digestOf(whole), err
}

// mayReplace refuses what is there, unless that is empty or a bundle. A lock file
// that was meant as the input is easily named in the bundle's place.
func mayReplace(path string) error {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil // writing says what is wrong, if anything is
	case !info.Mode().IsRegular():
		return remedy.Add(fmt.Errorf("%s is not a file", path), "name the bundle, like bundle.tar, or write a folder with --format mirror")
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if first, err := tar.NewReader(file).Next(); err != nil || first.Name != headerName {
		return remedy.Add(fmt.Errorf("%s exists and is not a bundle", path), "name the bundle to write first, like bundle.tar, or remove the file")
	}
	return nil
}

func packPackage(ctx context.Context, c *cache.Cache, p *packer, entry upkeep.Archive, packed map[registry.Digest]bool) error {
	evidence, archive, err := upkeep.OpenArchive(ctx, c, entry)
	if err != nil {
		return err
	}
	defer archive.Close()
	evidence.Via = redirectOnly(evidence.Via)
	if err := p.addJSON(evidenceName(evidence.Evidence), evidence); err != nil || packed[entry.Digest] {
		return err
	}
	packed[entry.Digest] = true
	return p.addFile(ctx, archiveName(entry.Digest), archive)
}
