package bundle

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/registry"
)

// What a server has published travels apart from cached packages, since it has no
// host. A release that knows nothing of it passes over these folders.
const (
	publishedVersions = "published/versions/"
	publishedArchives = "published/archives/"
)

func packPublished(ctx context.Context, c *cache.Cache, p *packer, entries []published.Entry) error {
	store, packed := published.New(c.Store), map[registry.Digest]bool{}
	for _, entry := range entries {
		backup, record, err := store.Backup(ctx, entry)
		if err == nil {
			err = p.addJSON(publishedVersions+entry.Name.Path()+"/"+string(entry.Version)+".json", backup)
		}
		if err != nil {
			return err
		}
		for _, archive := range record.Archives {
			if packed[archive.Digest] {
				continue
			}
			packed[archive.Digest] = true
			err := store.ReadArchive(ctx, record, archive, func(content io.Reader) error {
				return p.add(publishedArchives+archive.Digest.String(), cancellable{ctx, content}, archive.Size)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// readPublished checks the published versions of a bundle, and readies them for the store.
func (in *importer) readPublished(ctx context.Context, bundle *contents) error {
	archives := map[registry.Digest]staging.File{}
	for _, e := range bundle.entries {
		if strings.HasPrefix(e.name, publishedArchives) {
			archives[e.Digest] = e.File
		}
	}
	for _, e := range bundle.entries {
		if !strings.HasPrefix(e.name, publishedVersions) {
			continue
		}
		var backup published.Backup
		if err := e.decode(&backup); err != nil {
			return err
		}
		record, err := in.restore.Add(ctx, backup, archives)
		if err != nil {
			return fmt.Errorf("%q: %w", e.name, err)
		}
		in.Published = append(in.Published, published.Entry{Name: record.Name, Version: record.Version})
	}
	return nil
}
