package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
)

// chosenEvidence saves checking a signature for each request.
type chosenEvidence struct {
	evidence registry.Evidence
	at       time.Time
	path     string      // of the stored record
	file     fs.FileInfo // nil if there is none
}

// chosenLife is how soon a process sees what other machines have stored.
const chosenLife = time.Minute

func (c chosenEvidence) holds(files filesys.FS, now time.Time) bool {
	if now.Sub(c.at).Abs() >= chosenLife {
		return false
	}
	if c.file == nil {
		return true
	}
	file, err := files.Stat(c.path)
	return err == nil && store.Unchanged(c.file, file)
}

// Evidence returns a package's evidence, which has passed choice.Policy. It makes
// no request if the package is cached, and never waits for an archive. Its Digest
// is zero only if a mirror named none and the archive has yet to be fetched.
func (v *View) Evidence(ctx context.Context, pkg registry.Package, choice Choice) (registry.Evidence, error) {
	return follow(ctx, v, pkg.Provider.Hostname, func(v hostView) (registry.Evidence, error) {
		key := memoKey{v.Via, pkg.Provider, fmt.Sprint(pkg.Version, pkg.Platform, choice.Policy, choice.Hashes)}
		if known, ok := v.chosenEvidence.Get(key); ok && known.holds(v.store.Files, v.store.Now()) {
			return known.evidence, nil
		}
		call, _ := source.Start(v.sources, &v.choosing, fmt.Sprint(key.via, key.provider, key.question), func(ctx context.Context) (registry.Evidence, error) {
			chosen, err := v.choose(ctx, pkg, choice)
			if err != nil || chosen.stored() {
				v.sources.NoteOutcome(ctx, source.Download{Package: pkg}, err)
			}
			if err != nil {
				return registry.Evidence{}, err
			}
			known := chosenEvidence{evidence: chosen.evidence, at: v.store.Now(), path: v.store.Disk.Path(chosen.Key(layout.Evidence))}
			known.file, _ = v.store.Files.Stat(known.path)
			v.chosenEvidence.Add(key, known)
			return chosen.evidence, nil
		})
		return call.Wait(ctx)
	})
}

// choose finds what is stored, and carries out what [decide] makes of it.
func (v hostView) choose(ctx context.Context, pkg registry.Package, choice Choice) (*ratedArchive, error) {
	s := situation{offline: v.sources.Offline}
	var ownErr, importedErr, standInErr error
	from := v.readerFor(ctx, packageFolder(pkg))
	s.own, ownErr = v.bestStored(ctx, from, layout.Archive{Via: v.Via, Package: pkg}, choice)
	s.ownIsFresh = s.own != nil && v.sources.Fresh(s.own.Described)
	d := decide(s)
	// Looking further may take requests, so it is done only if it can matter.
	if !d.serve.suits() {
		s.imported, importedErr = v.bestStored(ctx, from, layout.Archive{Via: layout.ViaImport, Package: pkg}, choice)
		if !s.own.stored() && !s.imported.stored() {
			s.standIn, standInErr = v.bestStandIn(ctx, pkg, choice)
		}
		d = decide(s)
	}
	search := store.FirstFailure(ownErr, importedErr, standInErr)
	if d.serve != nil && (d.serve.suits() || search == nil) {
		return d.serve, d.serve.refusal
	}
	// With no descriptors, the source cannot be reached either.
	if s.offline || filesys.OutOfDescriptors(search) {
		return nil, source.NotCached(pkg.String(), search)
	}

	evidence, err := v.askForEvidence(ctx, pkg, d.ifUnreachable.suits() && d.ifUnreachable.stored())
	if err == nil {
		known := s.own
		if v.viaOf(evidence) == layout.ViaImport {
			known = s.imported
		}
		return v.acceptEvidence(ctx, evidence, choice, known)
	}
	fallback := d.ifUnreachable
	if errors.Is(err, registry.ErrNotFound) {
		fallback = d.ifNotFound
	}
	if fallback == nil || !source.MayStandIn(ctx, err) {
		return nil, source.UnlessStored(err, search)
	}
	v.store.Log.Debug("the source gave no package record; using the stored one", zap.Stringer("package", pkg), zap.Error(err))
	return fallback, fallback.refusal
}

// bestStored returns the archive beside like that suits a choice best, or nil. With
// an error, it is the best that could be seen.
func (p *Providers) bestStored(ctx context.Context, farthest store.Reader, like layout.Archive, choice Choice) (found *ratedArchive, err error) {
	for _, from := range farthest.NearestFirst() {
		archives, listErr := from.Archives(ctx, like.Folder())
		rated, readErr := p.rate(ctx, from, archives, choice)
		found, err = best(rated), store.FirstFailure(listErr, readErr)
		if found.unbeatable() {
			break
		}
	}
	return found, err
}

// rate reads the archives' records, and leaves out those with no valid evidence.
func (p *Providers) rate(ctx context.Context, from store.Reader, archives []*store.Archive, choice Choice) (rated []*ratedArchive, failure error) {
	for _, a := range archives {
		record, err := from.Evidence(ctx, a.Archive)
		if err != nil {
			failure = store.FirstFailure(failure, err)
			continue
		}
		pin, err := from.Pin(ctx, a.Archive)
		if store.DiskFailure(err) != nil && len(archives) > 1 {
			return nil, err // the wrong one might pass for the default
		}
		r := &ratedArchive{Archive: *a, evidence: record.Evidence, installable: p.Installable(a), pinned: pin == a.Digest}
		var tree store.TreeHash
		if a.HasTreeHash && len(choice.Hashes) > 0 && !slices.Contains(choice.Hashes, a.Digest.Hash()) {
			tree, _ = from.TreeHash(ctx, a.Archive)
		}
		r.lock = matchLock(choice.Hashes, r.evidence, tree.Hash)
		if choice.Policy != (registry.Policy{}) {
			_, r.refusal = record.Verify(choice.Policy)
		}
		rated = append(rated, r)
	}
	return rated, failure
}

func (v hostView) askForEvidence(ctx context.Context, pkg registry.Package, storedWillDo bool) (registry.Evidence, error) {
	call, _ := source.Start(v.sources, &v.asking, layout.Archive{Via: v.Via, Package: pkg}.Folder(), func(ctx context.Context) (registry.Evidence, error) {
		return source.Ask(ctx, v.Route, func(services registry.Services) (registry.Evidence, error) {
			return v.Source.Evidence(ctx, services, pkg)
		})
	})
	return source.Wait(ctx, v.sources, call, storedWillDo)
}

// acceptEvidence verifies what the source said, and stores it. known is the best of
// what was stored before, or nil.
func (v hostView) acceptEvidence(ctx context.Context, evidence registry.Evidence, choice Choice, known *ratedArchive) (*ratedArchive, error) {
	if _, err := evidence.Verify(choice.Policy); err != nil {
		return nil, v.sources.CountFailure(ctx, err)
	}
	if known.stored() && !sameArchive(evidence, known.evidence) {
		v.store.Log.WarnOnce(evidence.Package.String(), "the source has republished a version with other bytes; both are kept, and a lock file chooses between them",
			zap.Stringer("package", evidence.Package), zap.Stringer("cached", known.Digest))
	} else if known.stored() && known.refusal == nil {
		return known, nil
	}
	id := archiveOf(v.viaOf(evidence), evidence)
	if id.Digest != (registry.Digest{}) {
		v.store.UpdateEvidence(ctx, id, evidence)
	}
	return &ratedArchive{Archive: store.Archive{Archive: id}, evidence: evidence}, nil
}

// viaOf is where a package that the source gave is kept. No registry gives one with no
// signature, so that is a server's import, and must not pass for the origin's here either.
func (v hostView) viaOf(evidence registry.Evidence) string {
	if evidence.Mirrored && v.Via == layout.ViaOrigin {
		return layout.ViaImport
	}
	return v.Via
}

func archiveOf(via string, evidence registry.Evidence) layout.Archive {
	return layout.Archive{Via: via, Package: evidence.Package, Digest: evidence.Digest}
}
