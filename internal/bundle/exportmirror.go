package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/registry"
)

// ExportMirror adds the packages to a folder, as the client's "providers
// mirror" would. That layout has room for one archive of a package: the first.
func ExportMirror(ctx context.Context, c *cache.Cache, chosen Selection, root string) error {
	versions := map[string]map[string]struct{}{} // by the provider's folder
	for i, entry := range chosen.Packages {
		if i > 0 && chosen.Packages[i-1].Package == entry.Package {
			continue
		}
		dir := providerFolder(root, entry.Package.Provider)
		if err := mirrorPackage(ctx, c, entry, dir); err != nil {
			return err
		}
		if versions[dir] == nil {
			versions[dir] = map[string]struct{}{}
		}
		versions[dir][entry.Package.Version.String()] = struct{}{}
	}
	// These come last, so that a mirror that is being served never names what it lacks.
	for dir, added := range versions {
		if err := listVersions(dir, added); err != nil {
			return err
		}
	}
	return nil
}

func mirrorPackage(ctx context.Context, c *cache.Cache, entry upkeep.Archive, dir string) error {
	_, archive, err := upkeep.OpenArchive(ctx, c, entry)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("making the mirror's folder: %w", err)
	}
	file := filepath.Join(dir, entry.Package.ArchiveName())
	err = atomicfile.Stream(file, 0o644, func(w io.Writer) error {
		_, err := io.Copy(w, cancellable{ctx, archive})
		return err
	})
	if err != nil {
		return err
	}
	// Clients check a mirror's archive by this hash, which counts entries for
	// folders and so is not always the tree's.
	hash, err := dirhash.HashZip(file, dirhash.Hash1)
	if err != nil {
		return errors.Join(fmt.Errorf("hashing %s: %w", entry.Package, err), os.Remove(file))
	}
	return listArchive(dir, entry.Package, registry.Hash(hash))
}
