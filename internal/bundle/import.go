package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// Imported says what an import added.
type Imported struct {
	Packages  []registry.Package
	Modules   []modules.Module
	Published []published.Entry
	Clients   []clientrelease.Archive
	// Unsigned counts those that came from a mirror, and so have no signature.
	Unsigned int
	// Digest is a bundle's SHA-256, and zero for a folder.
	Digest registry.Digest
	// Skipped names what is in a folder, but not in the mirror layout.
	Skipped []string
}

// importer is one import under way.
type importer struct {
	pending *cache.Import
	restore *published.Restore
	Imported
}

// Import verifies a bundle, or a folder in the client's mirror layout, and adds
// it to the cache. If any of it fails, it adds nothing. want, if not nil, is the
// SHA-256 that a bundle must have.
func Import(ctx context.Context, c *cache.Cache, path string, want *registry.Digest) (Imported, error) {
	in := &importer{pending: c.StartImport(), restore: published.New(c.Store).NewRestore()}
	defer in.pending.Discard()
	var err error
	switch {
	case !isFolder(path):
		err = in.readBundle(ctx, path, want)
	case want != nil:
		err = errors.New("it is a folder, and --sha256 checks only a bundle")
	default:
		err = in.readLayout(ctx, path)
	}
	if err != nil {
		return Imported{}, fmt.Errorf("nothing was imported from %s: %w", path, err)
	}
	if err = in.restore.Commit(ctx); err == nil {
		err = in.pending.Commit(ctx)
	}
	if err != nil {
		return Imported{}, remedy.Add(fmt.Errorf("%s is sound, but only part of it was imported: %w", path, err), "import it again")
	}
	return in.Imported, nil
}

func (in *importer) readBundle(ctx context.Context, path string, want *registry.Digest) error {
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	bundle, err := unpack(ctx, file, in.pending.Stage)
	if err != nil {
		return err
	}
	in.Digest = bundle.digest
	if want != nil && *want != in.Digest {
		return fmt.Errorf("its SHA-256 is %s, not %s; it is another bundle than the one that was exported", in.Digest, want)
	}
	// Files in other folders are a later version's, which this one can do without.
	for _, e := range bundle.entries {
		switch {
		case strings.HasPrefix(e.name, providersFolder):
			err = in.readPackage(ctx, bundle, e)
		case strings.HasPrefix(e.name, modulesFolder):
			err = in.readModule(bundle, e)
		case strings.HasPrefix(e.name, clientsFolder):
			err = in.readClient(bundle, e)
		}
		if err != nil {
			return err
		}
	}
	return in.readPublished(ctx, bundle)
}

func (in *importer) readPackage(ctx context.Context, bundle *contents, e entry) error {
	var evidence store.Evidence
	if err := e.decode(&evidence); err != nil {
		return err
	}
	archive, ok := bundle.byName[archiveName(evidence.Digest)]
	if !ok || evidence.Package.Provider.IsZero() || archive.Digest != evidence.Digest {
		return damaged("it lacks the package that %q describes", e.name)
	}
	return in.add(ctx, evidence, archive.File)
}

func (in *importer) add(ctx context.Context, evidence store.Evidence, archive staging.File) error {
	in.Packages = append(in.Packages, evidence.Package)
	if evidence.Mirrored {
		in.Unsigned++
	}
	return in.pending.AddPackage(ctx, evidence, archive)
}

func (in *importer) readLayout(ctx context.Context, root string) error {
	packages, skipped, err := searchLayout(root)
	if err != nil {
		return err
	}
	in.Skipped = skipped
	if len(packages) == 0 {
		return remedy.Add(errors.New("it holds no provider package"), "name the folder that has HOST/NAMESPACE/TYPE below it")
	}
	for _, f := range packages {
		archive, err := in.stageFound(ctx, f)
		if err == nil {
			evidence := registry.Evidence{Package: f.pkg, Filename: f.pkg.ArchiveName(), Mirrored: true, MirrorHashes: f.hashes}
			err = in.add(ctx, store.Evidence{Evidence: evidence}, archive)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.path, err)
		}
	}
	return nil
}

func (in *importer) stageFound(ctx context.Context, f found) (staging.File, error) {
	if !f.packed {
		zipped, w := io.Pipe()
		defer zipped.Close()
		go func() { w.CloseWithError(zipFolder(ctx, w, f.path)) }()
		return in.pending.Stage(zipped)
	}
	if info, err := os.Stat(f.path); err != nil || !info.Mode().IsRegular() {
		return staging.File{}, remedy.Add(errors.New("the mirror names this archive, and there is no such file"), "restore it, or take it out of the JSON file beside it")
	}
	file, err := os.Open(f.path)
	if err != nil {
		return staging.File{}, errors.Unwrap(err)
	}
	defer file.Close()
	return in.pending.Stage(cancellable{ctx, file})
}
