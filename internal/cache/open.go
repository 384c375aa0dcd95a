package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/trees"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// Archive opens a package's verified archive, fetching it if need be. The caller
// closes the file. If ctx ends, the fetch goes on for whoever asks next.
func (v *View) Archive(ctx context.Context, evidence registry.Evidence) (*os.File, error) {
	file, _, err := v.ArchiveWithKey(ctx, evidence, false)
	return file, err
}

// ArchivePart is [View.Archive] for a caller that wants only its size, or a later
// part of a transfer that has been counted. It is never a hit.
func (v *View) ArchivePart(ctx context.Context, evidence registry.Evidence) (*os.File, error) {
	file, _, err := v.ArchiveWithKey(ctx, evidence, true)
	return file, err
}

// ArchiveWithKey is [View.Archive], or with part set [View.ArchivePart]. It also says where the archive is stored.
func (v *View) ArchiveWithKey(ctx context.Context, evidence registry.Evidence, part bool) (_ *os.File, key string, _ error) {
	archive, err := v.openArchive(ctx, evidence)
	if err != nil {
		return nil, "", err
	}
	v.providers.sources.CountOpening(source.Opening{Digest: archive.Digest, Size: archive.size, Downloaded: archive.downloaded, Part: part})
	return archive.file, archive.Key(layout.Zip), nil
}

type openedArchive struct {
	layout.Archive
	file       *os.File
	size       int64
	downloaded bool // from the source, at this caller's request
}

func (v *View) openArchive(ctx context.Context, evidence registry.Evidence) (openedArchive, error) {
	return follow(ctx, v, evidence.Package.Provider.Hostname, func(v hostView) (openedArchive, error) {
		ids, _ := v.archivesFor(ctx, v.store.Near, evidence) // a fetch looks again
		archive, err := v.openFirst(ids...)
		if err == nil || filesys.OutOfDescriptors(err) {
			return archive, err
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
			if archive, err := v.openFirst(id); err == nil || store.Failure(err) != nil {
				archive.downloaded = downloaded
				return archive, err
			}
		}
		return openedArchive{}, remedy.Add(fmt.Errorf("%s keeps being removed from the cache folder %s", evidence.Package, v.store.Disk.Path("")), "stop whatever is clearing it")
	})
}

// openFirst passes over an archive that cannot be opened, since a fetch replaces it.
func (p *Providers) openFirst(ids ...layout.Archive) (_ openedArchive, failure error) {
	for _, id := range ids {
		file, info, err := p.store.OpenBlob(id.Key(layout.Zip))
		if err == nil {
			p.store.RecordUse(id.Keys()...)
			return openedArchive{Archive: id, file: file, size: info.Size()}, nil
		}
		failure = store.FirstFailure(failure, err)
	}
	return openedArchive{}, cmp.Or(failure, fs.ErrNotExist)
}

// archivesFor lists where the archive that evidence describes may be. An imported
// one with the right digest is as good as the source's own. With an error, there
// may be more.
func (v hostView) archivesFor(ctx context.Context, from store.Reader, evidence registry.Evidence) (ids []layout.Archive, failure error) {
	own := archiveOf(v.Via, evidence)
	if evidence.Digest != (registry.Digest{}) {
		ids = []layout.Archive{own, archiveOf(layout.ViaImport, evidence)}
		for _, via := range v.standInVias() {
			id := archiveOf(via, evidence)
			standsIn := v.isLastResort(id)
			if !standsIn {
				var err error
				standsIn, err = v.isStandIn(ctx, from, id)
				failure = store.FirstFailure(failure, err)
			}
			if standsIn {
				ids = append(ids, id)
			}
		}
		return ids, failure
	}
	// A mirror named no digest, so only the stored evidence can tell.
	archives, listErr := v.installable(ctx, from, own.Folder())
	rated, readErr := v.rate(ctx, from, archives, Choice{})
	slices.SortStableFunc(rated, bestFirst)
	for _, a := range rated {
		if sameArchive(evidence, a.evidence) {
			ids = append(ids, a.Archive.Archive)
		}
	}
	return ids, store.FirstFailure(listErr, readErr)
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
	find := func(ctx context.Context, host hostView) (tree Tree, _ error) {
		ids, failure := host.archivesFor(ctx, p.store.Near, evidence)
		for _, id := range ids {
			_, err := p.store.Near.TreeHash(ctx, id)
			if err == nil {
				tree, err = p.trees.Use(ctx, id.Digest)
			}
			if err == nil {
				p.store.RecordUse(id.Keys()...)
				return tree, nil
			}
			failure = store.FirstFailure(failure, err)
		}
		return Tree{}, cmp.Or(failure, fs.ErrNotExist)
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
	find := func(ctx context.Context, host hostView) (Tree, error) {
		// After any failure, the archive is hashed again.
		for _, from := range host.readerFor(ctx, packageFolder(evidence.Package)).NearestFirst() {
			ids, _ := host.archivesFor(ctx, from, evidence)
			for _, id := range ids {
				if record, err := from.TreeHash(ctx, id); err == nil {
					return Tree{Hash: record.Hash, Digest: id.Digest, ArchiveSize: record.ArchiveSize}, nil
				}
			}
		}
		return Tree{}, fs.ErrNotExist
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
	find func(context.Context, hostView) (Tree, error), unpack func(context.Context, string, trees.OpenArchive) (Tree, error),
) (Tree, error) {
	p, host := v.providers, v.at(ctx, evidence.Package.Provider.Hostname)
	if tree, err := find(ctx, host); err == nil {
		p.sources.CountServed(false, tree.ArchiveSize)
		return tree, nil
	}
	download := host.fetchName(evidence)
	call, started := source.Start(p.sources, &p.unpacking, goal+" "+download, func(ctx context.Context) (unpacked, error) {
		unlock := p.store.Locks.Lock(ctx, goal+" "+download)
		defer unlock()
		tree, search := find(ctx, host)
		if search == nil {
			return unpacked{Tree: tree}, nil
		}
		var archive openedArchive
		var openErr error
		tree, err := unpack(ctx, download, func() (*os.File, registry.Digest, error) {
			archive, openErr = v.openArchive(ctx, evidence)
			return archive.file, archive.Digest, openErr
		})
		if filesys.Full(err) {
			// A runner may get by without the tree, and then nothing else says why.
			p.store.Log.WarnOnce("disk", "a provider does not fit in the cache", zap.Error(cmp.Or(openErr, err)))
		}
		if errors.Is(openErr, ErrNotCached) && store.Failure(search) != nil {
			return unpacked{}, search // the tree may have outlived its archive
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
