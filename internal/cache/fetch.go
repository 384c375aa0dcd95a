package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/trees"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
)

// This file is a package's way into the cache, in order: fetch, download, check, publish.

// fetch gets an archive onto the disk, from the nearest place that has it.
func (v hostView) fetch(ctx context.Context, evidence registry.Evidence) (id layout.Archive, downloaded bool, err error) {
	if _, err := evidence.Verify(registry.Policy{}); err != nil {
		return id, false, err
	}
	name := v.fetchName(evidence)
	var search error
	err = v.store.FetchOnce(ctx, store.FetchJob{
		Name: name, Offline: v.sources.Offline,
		Find: func(ctx context.Context) error {
			ids, listErr := v.archivesFor(ctx, v.store.Reader, evidence)
			var keys []string
			for _, id := range ids {
				keys = append(keys, id.Key(layout.Zip))
			}
			found, err := v.store.Find(ctx, name, keys...)
			if err != nil {
				search = store.FirstFailure(listErr, err)
				what := evidence.Package.String()
				if evidence.Digest != (registry.Digest{}) && v.trees.Exists(evidence.Digest) {
					what = "the archive of " + what + ", of which only the unpacked files are left,"
				}
				return source.NotCached(what, search)
			}
			id = ids[found]
			v.Forget(id.Package.Provider)
			return nil
		},
		Fetch: func(ctx context.Context) (keys []string, err error) {
			id, err = v.download(ctx, evidence)
			downloaded = true
			return id.Keys(), err
		},
	})
	v.sources.NoteOutcome(ctx, source.Download{Package: evidence.Package}, err)
	return id, downloaded, source.UnlessStored(err, search)
}

// download stages an archive from the source, checks it and publishes it.
func (v hostView) download(ctx context.Context, evidence registry.Evidence) (layout.Archive, error) {
	services, err := v.Services(ctx)
	if err != nil {
		return layout.Archive{}, err
	}
	v.store.Log.Debug("downloading", zap.Stringer("package", evidence.Package), zap.String("via", v.Via))
	var file staging.File
	defer func() { file.Discard() }()
	name, received := v.fetchName(evidence), false
	checked, err := v.check(ctx, evidence, name, func() (_ staging.File, err error) {
		file, err = v.store.Staging.Receive(name, evidence.Package, func(sink registry.Sink) error {
			return v.sources.CountFailure(ctx, v.Source.Download(ctx, services, evidence, v.sources.CountBytes(sink)))
		})
		received = err == nil
		return file, err
	})
	if received {
		err = v.sources.CountFailure(ctx, err)
	}
	if _, refused := errors.AsType[*registry.VerifyError](err); refused || errors.Is(err, registry.ErrNotFound) {
		v.dropEvidence(ctx, archiveOf(v.viaOf(evidence), evidence))
	}
	if err != nil {
		return layout.Archive{}, namingPackage("fetching", evidence.Package, err)
	}
	v.sources.CountDownload()
	checked.evidence.Via = v.viaOf(evidence)
	id, err := v.publish(ctx, checked.evidence.Via, checked)
	return id, namingPackage("fetching", evidence.Package, err)
}

// checkedArchive is a staged archive that has passed check.
type checkedArchive struct {
	file     staging.File
	evidence store.Evidence // with its Digest set
	treeHash registry.Hash  // empty unless the check needed it
}

// check verifies evidence, and then the archive that stage gives. If stage is a
// download of this name and the check must unpack it, the two run side by side.
func (p *Providers) check(ctx context.Context, evidence registry.Evidence, name string, stage func() (staging.File, error)) (checkedArchive, error) {
	if _, err := evidence.Verify(registry.Policy{}); err != nil {
		return checkedArchive{}, err
	}
	var hasher *trees.Stream
	if evidence.Digest == (registry.Digest{}) { // a mirror named none
		hasher = p.trees.StartStream(ctx, name, "")
		defer hasher.Stop()
	}
	file, err := stage()
	if err != nil {
		return checkedArchive{}, err
	}
	refuse := func(format string, args ...any) error {
		return &registry.VerifyError{Package: evidence.Package, Reason: fmt.Sprintf(format, args...) +
			"; it was damaged on the way or changed at its source, and was not kept. Try again, and if it persists tell whoever publishes it"}
	}
	checked := checkedArchive{file: file, evidence: store.Evidence{Evidence: evidence}}
	checked.evidence.Digest = file.Digest
	if hasher == nil && file.Digest != evidence.Digest {
		return checkedArchive{}, refuse("the archive has checksum %s, not %s", file.Digest, evidence.Digest)
	}
	if hasher == nil || slices.Contains(evidence.MirrorHashes, file.Digest.Hash()) {
		return checked, nil
	}
	// Unpacking also keeps out what is no zip at all, where a mirror gave no hash.
	archive, err := file.Open()
	if err != nil {
		return checkedArchive{}, err
	}
	defer archive.Close()
	tree, err := hasher.Hash(ctx, archive.OS, file.Digest)
	switch {
	case ctx.Err() != nil, errors.Is(err, registry.ErrTooLarge), filesys.Failed(err):
		return checkedArchive{}, packageError{"checking", evidence.Package, errors.Join(err, ctx.Err())}
	case err != nil:
		return checkedArchive{}, refuse("%s", err)
	case len(evidence.MirrorHashes) > 0 && !slices.Contains(evidence.MirrorHashes, tree.Hash) && !zipHashIn(evidence.MirrorHashes, file.Path):
		return checkedArchive{}, refuse("the archive has checksum %s, which is none of those that the mirror gave", tree.Hash)
	}
	checked.treeHash = tree.Hash
	return checked, nil
}

// zipHashIn tries the "h1:" that clients compute for a mirror's zip. It counts
// entries for folders, so it is not always the tree's.
func zipHashIn(hashes []registry.Hash, path string) bool {
	hash, err := dirhash.HashZip(path, dirhash.Hash1)
	return err == nil && slices.Contains(hashes, registry.Hash(hash))
}

// publish is the one way that a package enters the cache. The zip goes last, so a
// kill leaves at most records that describe nothing. The caller uploads its keys.
func (p *Providers) publish(ctx context.Context, via string, checked checkedArchive) (layout.Archive, error) {
	id := archiveOf(via, checked.evidence.Evidence)
	release := p.store.Locks.Hold(ctx, id.Digest)
	defer release()
	defer p.Forget(id.Package.Provider)
	if err := store.Save(ctx, p.store, id.Key(layout.Evidence), checked.evidence); err != nil {
		return id, err
	}
	if checked.treeHash != "" {
		if err := p.store.SaveTreeHash(ctx, id, checked.treeHash, checked.file.Size); err != nil {
			return id, err
		}
	}
	// The first archive of a package is its default for as long as it is stored.
	pin, err := p.store.Pin(ctx, id)
	pinned := err == nil
	if pinned && pin != id.Digest {
		pinned, err = p.Holds(ctx, p.store.Reader, layout.Archive{Via: via, Package: id.Package, Digest: pin})
	}
	if !pinned {
		if store.DiskFailure(err) != nil && !errors.Is(err, fs.ErrPermission) {
			return id, err
		}
		if err := p.store.SetPin(ctx, id); err != nil {
			return id, err
		}
	}
	return id, p.store.Publish(id.Key(layout.Zip), checked.file)
}

// dropEvidence removes evidence that its source did not live up to, so that the next
// try asks again: the version may have been republished. It stays if a tree needs it.
func (p *Providers) dropEvidence(ctx context.Context, id layout.Archive) {
	if held, err := p.Holds(ctx, p.store.Near, id); !held && err == nil {
		p.store.Optional(p.store.Disk.Delete(ctx, id.Key(layout.Evidence)))
	}
	p.Forget(id.Package.Provider)
}

// packageError is a failure of one step of getting a package.
type packageError struct {
	doing string
	pkg   registry.Package
	cause error
}

func (e packageError) Error() string { return fmt.Sprintf("%s %s: %v", e.doing, e.pkg, e.cause) }

func (e packageError) Unwrap() error { return e.cause }

// namingPackage adds the package to an error, unless that is of a kind that names it.
func namingPackage(doing string, pkg registry.Package, err error) error {
	_, named := errors.AsType[packageError](err)
	_, refused := errors.AsType[*registry.VerifyError](err)
	if err == nil || named || refused || errors.Is(err, registry.ErrNotFound) || errors.Is(err, source.ErrNotCached) {
		return err
	}
	return packageError{doing, pkg, err}
}

// ErrRepublished is the error of [Providers.FetchAgain] for a source that has changed.
var ErrRepublished = errors.New("its source now has other bytes")

// FetchAgain replaces an archive's evidence, or its zip, with the source's. It is for repairs.
func (p *Providers) FetchAgain(ctx context.Context, from source.Route, id layout.Archive, kind layout.Kind) error {
	v := hostView{p, from}
	evidence, err := v.askForEvidence(ctx, id.Package, false)
	if err == nil {
		_, err = evidence.Verify(registry.Policy{})
	}
	switch {
	case err != nil:
		return err
	case evidence.Digest == id.Digest && kind == layout.Evidence:
		return store.Save(ctx, p.store, id.Key(layout.Evidence), store.Evidence{Evidence: evidence, Via: id.Via})
	case evidence.Digest != id.Digest && evidence.Digest != (registry.Digest{}):
		return ErrRepublished
	}
	// Where a mirror names no digest, only the archive can tell what it means.
	got, err := v.download(ctx, evidence)
	if err == nil && got != id {
		return ErrRepublished
	}
	return err
}
