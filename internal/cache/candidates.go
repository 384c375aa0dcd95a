package cache

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/registry"
)

// candidate is one of the archives that were published under a package's name.
// Nearly always there is just one.
type candidate struct {
	*holding
	evidence registry.Evidence
	held     bool // its files are at hand, not only its evidence
	pinned   bool
	fit      fit
	refusal  error // the policy's
}

// fit is how an archive stands to a lock file's hashes.
type fit int

const (
	fitNone  fit = iota // they are for other bytes
	fitOpen             // there are none, or it takes unpacking to tell
	fitNamed            // one of them is this archive's
)

func (k *candidate) suits() bool { return k != nil && k.fit != fitNone && k.refusal == nil }

// bestStored returns the stored candidate that suits a choice best, or nil. It
// asks the bucket only if the disk leaves a doubt.
func (c *Cache) bestStored(ctx context.Context, via string, pkg registry.Package, choice Choice) *candidate {
	found := c.candidates(ctx, via, pkg, choice, diskOnly)
	if c.bucket != nil && (len(found) == 0 || !found[0].suits() || !found[0].held || !found[0].pinned && found[0].fit != fitNamed) {
		found = c.candidates(ctx, via, pkg, choice, bucketAlso)
	}
	if len(found) == 0 {
		return nil
	}
	return found[0]
}

// candidates lists those with sound evidence, best first.
func (c *Cache) candidates(ctx context.Context, via string, pkg registry.Package, choice Choice, far reach) (found []*candidate) {
	for _, h := range c.survey(ctx, packageFolder(via, pkg), far) {
		evidence, ok := c.loadEvidence(ctx, h.slot, far)
		if !ok {
			continue
		}
		pin, _ := c.loadPin(ctx, h.slot, far)
		k := &candidate{holding: h, evidence: evidence.Evidence, held: c.installable(h), pinned: pin == h.digest}
		k.fit = c.fitOf(ctx, k, choice.Hashes, far)
		if choice.Policy != (registry.Policy{}) {
			_, k.refusal = evidence.Verify(choice.Policy)
		}
		found = append(found, k)
	}
	slices.SortStableFunc(found, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(b.fit, a.fit), trueFirst(a.held, b.held), trueFirst(a.held && a.pinned, b.held && b.pinned),
			a.stored.Compare(b.stored), b.described.Compare(a.described))
	})
	return found
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

func (c *Cache) fitOf(ctx context.Context, k *candidate, hashes []registry.Hash, far reach) fit {
	if len(hashes) == 0 {
		return fitOpen
	}
	if slices.Contains(hashes, k.digest.Hash()) {
		return fitNamed
	}
	if k.hashed {
		if record, ok := c.loadHash(ctx, k.slot, far); ok && slices.Contains(hashes, record.Hash) {
			return fitNamed
		} else if ok {
			return fitNone
		}
	}
	// A registry's "zh:" hashes come as a set, so this archive's would be among them.
	if !k.evidence.Mirrored && slices.ContainsFunc(hashes, func(h registry.Hash) bool { return !h.OfTree() }) {
		return fitNone
	}
	return fitOpen
}

// loadPin returns the digest that a package has by default.
func (c *Cache) loadPin(ctx context.Context, s slot, far reach) (pin registry.Digest, ok bool) {
	ok = c.load(ctx, s.pinKey(), far, func(raw []byte) (sound bool) {
		var err error
		pin, err = registry.ParseDigest(strings.TrimSpace(string(raw)))
		return err == nil
	})
	return pin, ok
}

// pin makes a slot its package's default, unless an earlier one is still stored.
func (c *Cache) pin(ctx context.Context, s slot) error {
	if pin, ok := c.loadPin(ctx, s, bucketAlso); ok {
		stands := func(h *holding) bool { return h.digest == pin && c.installable(h) }
		if pin == s.digest || slices.ContainsFunc(c.survey(ctx, packageFolder(s.via, s.pkg), bucketAlso), stands) {
			return nil
		}
	}
	return c.put(ctx, s.pinKey(), []byte(s.digest.String()+"\n"))
}
