package cache

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/trees"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// Archive opens a package's verified archive, fetching it if need be. The caller
// closes the file. If ctx ends, the fetch goes on for whoever asks next.
func (v *View) Archive(ctx context.Context, evidence registry.Evidence) (*os.File, error) {
	archive, err := v.openArchive(ctx, evidence)
	if err == nil {
		v.providers.sources.CountServed(archive.downloaded, archive.size)
	}
	return archive.file, err
}

// ArchivePart is [View.Archive] for a caller that wants only its size, or a later
// part of a transfer that has been counted. It is never a hit.
func (v *View) ArchivePart(ctx context.Context, evidence registry.Evidence) (*os.File, error) {
	archive, err := v.openArchive(ctx, evidence)
	if archive.downloaded {
		v.providers.sources.CountServed(true, archive.size)
	}
	return archive.file, err
}

type openedArchive struct {
	layout.Archive
	file       *os.File
	size       int64
	downloaded bool // from the source, at this caller's request
}

func (v *View) openArchive(ctx context.Context, evidence registry.Evidence) (openedArchive, error) {
	return follow(ctx, v, evidence.Package.Provider.Hostname, func(v hostView) (openedArchive, error) {
		if archive, ok := v.openFirst(v.archivesFor(ctx, v.store.Near, evidence)...); ok {
			return archive, nil
		}
		if evidence.Digest != (registry.Digest{}) {
			defer v.store.EvictIfOver(0) // what the hold kept from eviction may go after it
			release := v.store.Locks.Hold(ctx, evidence.Digest)
			defer release()
		}
		// Only a forced prune, or one that came before the digest was known, can take
		// the archive between its fetch and its opening.
		for range 3 {
			downloaded := false
			call, _ := source.Start(v.sources, &v.fetching, v.fetchName(evidence), func(ctx context.Context) (id layout.Archive, err error) {
				id, downloaded, err = v.fetch(ctx, evidence)
				return id, err
			})
			id, err := call.Wait(ctx)
			if err != nil {
				return openedArchive{}, err
			}
			if archive, ok := v.openFirst(id); ok {
				archive.downloaded = downloaded
				return archive, nil
			}
		}
		return openedArchive{}, remedy.Add(fmt.Errorf("%s keeps being removed from the cache folder %s", evidence.Package, v.store.Disk.Path("")), "stop whatever is clearing it")
	})
}

// openFirst passes over an archive that cannot be opened, since a fetch replaces it.
func (p *Providers) openFirst(ids ...layout.Archive) (openedArchive, bool) {
	for _, id := range ids {
		file, info, err := p.store.OpenBlob(id.Key(layout.Zip))
		if err == nil {
			p.store.RecordUse(id.Keys()...)
			return openedArchive{Archive: id, file: file, size: info.Size()}, true
		}
	}
	return openedArchive{}, false
}

// archivesFor lists where the archive that evidence describes may be. An imported
// one with the right digest is as good as the source's own.
func (v hostView) archivesFor(ctx context.Context, from store.Reader, evidence registry.Evidence) (ids []layout.Archive) {
	own := archiveOf(v.Via, evidence)
	if evidence.Digest != (registry.Digest{}) {
		ids = []layout.Archive{own, archiveOf(layout.ViaImport, evidence)}
		for _, via := range v.standInVias() {
			if id := archiveOf(via, evidence); v.isLastResort(id) || v.isStandIn(ctx, from, id) {
				ids = append(ids, id)
			}
		}
		return ids
	}
	// A mirror named no digest, so only the stored evidence can tell.
	archives, _ := v.installable(ctx, from, own.Folder())
	rated, _ := v.rate(ctx, from, archives, Choice{})
	slices.SortStableFunc(rated, bestFirst)
	for _, a := range rated {
		if sameArchive(evidence, a.evidence) {
			ids = append(ids, a.Archive.Archive)
		}
	}
	return ids
}

// fetchName is the same for all who want the archive that evidence describes.
func (v hostView) fetchName(evidence registry.Evidence) string {
	id := archiveOf(v.Via, evidence)
	if id.Digest == (registry.Digest{}) {
		return id.Folder() + fmt.Sprint(evidence.MirrorHashes)
	}
	return id.Key(layout.Zip)
}

// unpacked is what unpacking an archive gave. The Tree has no Dir if only its hash was wanted.
type unpacked struct {
	Tree
	downloaded bool
}

// Tree returns a package's verified files, unpacking them while the archive
// arrives. It rebuilds a tree that was changed, and reads no file of one that was
// not. No prune removes the tree before Close.
func (v *View) Tree(ctx context.Context, evidence registry.Evidence) (Tree, error) {
	p := v.providers
	// Packages with the same bytes share a tree, but each must have been stored in its
	// own right, which its hash record shows.
	find := func(ctx context.Context, host hostView) (Tree, bool) {
		for _, id := range host.archivesFor(ctx, p.store.Near, evidence) {
			if _, err := p.store.Near.TreeHash(ctx, id); err != nil {
				continue
			}
			if tree, ok := p.trees.Use(ctx, id.Digest); ok {
				p.store.RecordUse(id.Keys()...)
				return tree, true
			}
		}
		return Tree{}, false
	}
	return v.unpackOnce(ctx, "tree", evidence, find, func(ctx context.Context, download string, open trees.OpenArchive) (Tree, error) {
		if evidence.Digest != (registry.Digest{}) {
			p.store.Locks.HoldUntilClose(ctx, evidence.Digest)
		}
		tree, err := p.trees.Build(ctx, download, open)
		return tree, namingPackage("unpacking", evidence.Package, err)
	})
}

// TreeHash returns a package's "h1:" hash, and keeps no tree for it.
func (v *View) TreeHash(ctx context.Context, evidence registry.Evidence) (registry.Hash, error) {
	find := func(ctx context.Context, host hostView) (Tree, bool) {
		for _, from := range host.store.NearestFirst() {
			for _, id := range host.archivesFor(ctx, from, evidence) {
				if record, err := from.TreeHash(ctx, id); err == nil {
					return Tree{Hash: record.Hash, Digest: id.Digest, ArchiveSize: record.ArchiveSize}, true
				}
			}
		}
		return Tree{}, false
	}
	tree, err := v.unpackOnce(ctx, "hash", evidence, find, func(ctx context.Context, download string, open trees.OpenArchive) (Tree, error) {
		hasher := v.providers.trees.StartStream(ctx, download, "")
		defer hasher.Stop()
		archive, digest, err := open()
		if err != nil {
			return Tree{}, err
		}
		defer archive.Close()
		tree, err := hasher.Hash(ctx, archive, digest)
		return tree, namingPackage("hashing", evidence.Package, err)
	})
	return tree.Hash, err
}

// unpackOnce looks, locks, looks again, unpacks, and records the hash that this gave.
func (v *View) unpackOnce(ctx context.Context, goal string, evidence registry.Evidence,
	find func(context.Context, hostView) (Tree, bool), unpack func(context.Context, string, trees.OpenArchive) (Tree, error),
) (Tree, error) {
	p, host := v.providers, v.at(ctx, evidence.Package.Provider.Hostname)
	if tree, ok := find(ctx, host); ok {
		p.sources.CountServed(false, tree.ArchiveSize)
		return tree, nil
	}
	download := host.fetchName(evidence)
	call, started := source.Start(p.sources, &p.unpacking, goal+" "+download, func(ctx context.Context) (unpacked, error) {
		unlock := p.store.Locks.Lock(ctx, goal+" "+download)
		defer unlock()
		if tree, ok := find(ctx, host); ok {
			return unpacked{Tree: tree}, nil
		}
		var archive openedArchive
		var openErr error
		tree, err := unpack(ctx, download, func() (*os.File, registry.Digest, error) {
			archive, openErr = v.openArchive(ctx, evidence)
			return archive.file, archive.Digest, openErr
		})
		if staging.DiskFull(err) {
			// A runner may get by without the tree, and then nothing else says why.
			p.store.Log.WarnOnce("disk", "a provider does not fit in the cache", zap.Error(cmp.Or(openErr, err)))
		}
		if err != nil {
			return unpacked{}, cmp.Or(openErr, err)
		}
		store.Share(ctx, p.store, archive.Key(layout.TreeHash), store.NewTreeHash(archive.Digest, tree.Hash, archive.size))
		p.Forget(archive.Package.Provider)
		return unpacked{tree, archive.downloaded}, nil
	})
	result, err := call.Wait(ctx)
	if err == nil {
		p.sources.CountServed(started && result.downloaded, result.ArchiveSize)
	}
	return result.Tree, err
}
