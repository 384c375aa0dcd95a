package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/registry"
)

// Choice is what one client wants of a package.
type Choice struct {
	Policy registry.Policy
	// Hashes, from a lock file, pick among archives that were published under one
	// version. If none matches, that is for the caller to find and report.
	Hashes []registry.Hash
}

// EvidenceRecord is evidence as it is stored, and as a bundle carries it.
type EvidenceRecord struct {
	registry.Evidence
	// Via is where the package was fetched from. Releases that did not keep
	// redirected hosts apart left it empty.
	Via string `json:"via,omitempty"`
}

// chosenEvidence saves checking a signature for each request.
type chosenEvidence struct {
	evidence registry.Evidence
	at       time.Time
	path     string      // of the stored record
	file     fs.FileInfo // nil if there is none
}

// chosenLife is how soon a process sees what others have done to the bucket.
const chosenLife = time.Minute

// Evidence returns a package's evidence, which has passed choice.Policy. It makes
// no request if the package is cached, and never waits for an archive. Its Digest
// is zero only if a mirror named none and the archive has yet to be fetched.
func (v *View) Evidence(ctx context.Context, pkg registry.Package, choice Choice) (registry.Evidence, error) {
	return routed(ctx, v, pkg.Provider.Hostname, registry.ProvidersService, func(v *View) (registry.Evidence, error) {
		return v.evidence(ctx, pkg, choice)
	})
}

func (v *View) evidence(ctx context.Context, pkg registry.Package, choice Choice) (registry.Evidence, error) {
	c := v.cache
	key := v.memoKey(pkg.Provider) + fmt.Sprint(pkg.Version, pkg.Platform, choice.Policy, choice.Hashes)
	if known, ok := c.chosen.get(key); ok && c.now().Sub(known.at).Abs() < chosenLife {
		if known.file == nil {
			return known.evidence, nil
		}
		if now, err := os.Stat(known.path); err == nil && unchanged(known.file, now) {
			return known.evidence, nil
		}
	}
	f, _ := c.choosing.join(c, key, func(ctx context.Context) (registry.Evidence, error) {
		picked, err := v.choose(ctx, pkg, choice)
		if err != nil {
			return registry.Evidence{}, err
		}
		known := chosenEvidence{evidence: picked.evidence, at: c.now(), path: c.disk.Path(picked.key(evidenceSuffix))}
		known.file, _ = os.Stat(known.path)
		c.chosen.put(key, known)
		return picked.evidence, nil
	})
	return f.wait(ctx)
}

func (v *View) choose(ctx context.Context, pkg registry.Package, choice Choice) (*candidate, error) {
	c := v.cache
	own := c.bestStored(ctx, v.via, pkg, choice)
	// Evidence with no archive is a promise that the source may not keep for long.
	if own.suits() && (own.held || !c.offline && c.fresh(own.described)) {
		return own, nil
	}
	imported := c.bestStored(ctx, ViaImport, pkg, choice)
	if imported.suits() && imported.held && imported.fit == fitNamed && !imported.evidence.Mirrored {
		return imported, nil
	}
	spare := own
	if imported != nil && imported.held && (!own.suits() && imported.suits() || own == nil || !own.held) {
		spare = imported
	}
	var standIn *candidate
	if spare == nil || !spare.held {
		standIn = v.bestStandIn(ctx, pkg, choice)
	}
	if c.offline {
		spare = cmp.Or(standIn, spare)
		if spare == nil || !spare.held {
			return nil, c.absent(notCached(pkg))
		}
		return spare, spare.refusal
	}

	asked, err := v.ask(ctx, pkg, spare.suits() && spare.held || standIn.suits())
	if err == nil {
		return v.adopt(ctx, asked, choice, own)
	}
	if standIn != nil && !errors.Is(err, registry.ErrNotFound) {
		spare = standIn
	}
	if spare == nil || !excusable(ctx, err) || !spare.held && errors.Is(err, registry.ErrNotFound) {
		return nil, err
	}
	c.log.Debug("the source gave no package record; using the stored one", zap.Stringer("package", pkg), zap.Error(err))
	return spare, spare.refusal
}

// ask gets evidence from the source.
func (v *View) ask(ctx context.Context, pkg registry.Package, hurry bool) (registry.Evidence, error) {
	c := v.cache
	f, _ := c.asking.join(c, packageFolder(v.via, pkg), func(ctx context.Context) (registry.Evidence, error) {
		services, err := v.currentServices(ctx, pkg.Provider.Hostname)
		if err != nil {
			return registry.Evidence{}, err
		}
		evidence, err := v.source.Evidence(ctx, services, pkg)
		return evidence, c.tally(ctx, err)
	})
	if hurry {
		return f.waitUpTo(ctx, c.pace.patience)
	}
	return f.wait(ctx)
}

// adopt judges what the source said, and stores it. known is the best of what was
// stored before, or nil.
func (v *View) adopt(ctx context.Context, evidence registry.Evidence, choice Choice, known *candidate) (*candidate, error) {
	c := v.cache
	if _, err := evidence.Verify(choice.Policy); err != nil {
		return nil, c.tally(ctx, err)
	}
	if known != nil && known.held {
		if !sameArchive(evidence, known.evidence) {
			c.warn(evidence.Package.String(), "the source has republished a version with other bytes; both are kept, and a lock file chooses between them",
				zap.Stringer("package", evidence.Package), zap.Stringer("cached", known.digest))
		} else if known.refusal == nil {
			return known, nil
		}
	}
	adopted := &candidate{holding: &holding{slot: slot{v.via, evidence.Package, evidence.Digest}}, evidence: evidence}
	if evidence.Digest != (registry.Digest{}) {
		key := adopted.key(evidenceSuffix)
		c.unsaved(putRecord(ctx, c, key, EvidenceRecord{evidence, v.via}))
		c.markUsed(key) // its time is when the source last vouched for it
		// The bucket gets evidence with its archive, or to mend a copy beside one.
		if c.bucket != nil && c.bucket.try(ctx, hurried, c.bucket.has(adopted.key(archiveSuffix))) == nil {
			c.upload([]string{key}, nil)
		}
	}
	return adopted, nil
}

// sameArchive reports whether what a source says now describes a stored archive.
func sameArchive(said, stored registry.Evidence) bool {
	if said.Digest != (registry.Digest{}) {
		return said.Digest == stored.Digest
	}
	return len(said.MirrorHashes) == 0 || slices.Equal(said.MirrorHashes, stored.MirrorHashes) ||
		slices.Contains(said.MirrorHashes, stored.Digest.Hash())
}

// loadEvidence returns a slot's evidence, if some client would accept it.
func (c *Cache) loadEvidence(ctx context.Context, s slot, far reach) (EvidenceRecord, bool) {
	return loadRecord(ctx, c, s.key(evidenceSuffix), far, func(e EvidenceRecord) bool {
		if e.Package != s.pkg || e.Digest != s.digest {
			return false
		}
		_, err := e.Verify(registry.Policy{})
		return err == nil
	})
}
