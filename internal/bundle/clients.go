package bundle

import (
	"context"
	"slices"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/clients"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/registry"
)

// clientsFolder has a record for each archive of OpenTofu or Terraform. Earlier
// releases pass over it, and import the rest.
const clientsFolder = "clients/"

// clientArchiveName is apart from the providers' and the modules' archives, so that no name can repeat.
func clientArchiveName(record clients.Record) string {
	return archivesFolder + record.Digest().String() + "-" + record.Archive.Name()
}

// selectClients takes all that are cached for the platforms, or for any if none is given.
func selectClients(ctx context.Context, c *cache.Cache, platforms []registry.Platform) (chosen []layout.ClientArchive, _ error) {
	entries, err := upkeep.Clients(ctx, c)
	for _, entry := range entries {
		if len(platforms) == 0 || slices.Contains(platforms, entry.Archive.Platform) {
			chosen = append(chosen, entry.ClientArchive)
		}
	}
	return chosen, err
}

func packClients(ctx context.Context, c *cache.Cache, p *packer, chosen []layout.ClientArchive) error {
	for _, id := range chosen {
		record, archive, err := upkeep.OpenClient(ctx, c, id)
		if err != nil {
			return err
		}
		err = p.addJSON(clientsFolder+id.Archive.Name()+".json", record)
		if err == nil {
			err = p.addFile(ctx, clientArchiveName(record), archive)
		}
		_ = archive.Close() // it was only read
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *importer) readClient(bundle *contents, e entry) error {
	var record clients.Record
	if err := e.decode(&record); err != nil {
		return err
	}
	archive, ok := bundle.byName[clientArchiveName(record)]
	if !ok {
		return damaged("it lacks the client that %q describes", e.name)
	}
	if err := in.pending.AddClient(record, archive.File); err != nil {
		return err
	}
	in.Clients = append(in.Clients, record.Archive)
	return nil
}
