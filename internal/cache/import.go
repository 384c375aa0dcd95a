package cache

import (
	"cmp"
	"context"
	"io"

	"github.com/tfcache/tfcache/internal/cache/clients"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/registry"
)

// Import is an import under way. Everything is staged and checked first, and nothing
// enters the cache before [Import.Commit]. It is not for concurrent use.
type Import struct {
	cache    *Cache
	staged   []staging.File
	packages []checkedArchive
	modules  []stagedModule
	clients  []stagedClient
	users    map[string]int // by staged path: how many packages and modules have yet to take it
}

type stagedModule struct {
	record modules.Module
	file   staging.File
}

type stagedClient struct {
	record clients.Record
	file   staging.File
}

// StartImport begins an import. The caller must Discard it.
func (c *Cache) StartImport() *Import { return &Import{cache: c, users: map[string]int{}} }

// Stage copies a stream into the staging folder.
func (in *Import) Stage(from io.Reader) (staging.File, error) {
	file, err := in.cache.Store.Staging.Receive(layout.ViaImport, registry.Package{}, staging.Stream(from, 0))
	if err == nil {
		in.staged = append(in.staged, file)
	}
	return file, err
}

// AddPackage checks an archive against its evidence, as a download is checked.
func (in *Import) AddPackage(ctx context.Context, evidence store.Evidence, file staging.File) error {
	checked, err := in.cache.Providers.check(ctx, evidence.Evidence, file.Path, func() (staging.File, error) { return file, nil })
	if err == nil {
		checked.evidence.Via = evidence.Via
		in.packages = append(in.packages, checked)
		in.users[file.Path]++
	}
	return err
}

// AddModule checks a module's archive against its record.
func (in *Import) AddModule(record modules.Module, file staging.File) error {
	err := modules.CheckImport(record, file)
	if err == nil {
		in.modules = append(in.modules, stagedModule{record, file})
		in.users[file.Path]++
	}
	return err
}

// AddClient checks a client's archive against its maker's signature.
func (in *Import) AddClient(record clients.Record, file staging.File) error {
	err := in.cache.Clients.CheckImport(record, file)
	if err == nil {
		in.clients = append(in.clients, stagedClient{record, file})
		in.users[file.Path]++
	}
	return err
}

// Commit publishes everything in the order given, and waits until other machines
// can see it. After a failure, the same import finishes the job.
func (in *Import) Commit(ctx context.Context) error {
	for _, checked := range in.packages {
		if err := in.commitPackage(ctx, checked); err != nil {
			return err
		}
	}
	for _, client := range in.clients {
		file, err := in.take(client.file)
		if err == nil {
			err = in.cache.Clients.Import(ctx, client.record, file)
		}
		if err != nil {
			return err
		}
	}
	var records []modules.Module
	for _, module := range in.modules {
		records = append(records, module.record)
		if err := in.cache.Modules.Import(ctx, module.record, func() (staging.File, error) { return in.take(module.file) }); err != nil {
			return err
		}
	}
	return in.cache.Modules.ReplaceEarlierImports(ctx, records)
}

func (in *Import) commitPackage(ctx context.Context, checked checkedArchive) (err error) {
	checked.file, err = in.take(checked.file)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	id := archiveOf(layout.ViaImport, checked.evidence.Evidence)
	if registry.IsRedirect(checked.evidence.Via) {
		id.Via = layout.ViaRedirectedImport
	}
	// A mirror's copy of the same bytes does not replace a signature.
	if checked.evidence.Mirrored {
		known, err := in.cache.Store.Evidence(ctx, id)
		if store.Failure(err) != nil {
			return err
		}
		if err == nil && !known.Mirrored {
			checked.evidence.Evidence = known.Evidence
		}
	}
	if _, err := in.cache.Providers.publish(ctx, id.Via, checked); err != nil {
		return err
	}
	return in.cache.Store.UploadNow(ctx, id.Keys()...)
}

// take returns a file to publish, which moves it: a copy, if others have the same bytes.
func (in *Import) take(staged staging.File) (staging.File, error) {
	in.users[staged.Path]--
	if in.users[staged.Path] == 0 {
		return staged, nil
	}
	file, err := staged.Open()
	if err != nil {
		return staging.File{}, err
	}
	defer file.Close()
	return in.Stage(file)
}

// Discard removes what was staged and not published.
func (in *Import) Discard() {
	for _, file := range in.staged {
		file.Discard()
	}
}
