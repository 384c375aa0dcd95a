package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Damage is one stored thing that is not as it was published.
type Damage struct {
	// Package is zero for what belongs to none.
	Package registry.Package
	// Modules are those whose archive it is.
	Modules []Module
	// Place is a path, or a bucket's URL for it.
	Place   string
	Problem string

	key   string
	shelf shelf
	slot  slot // for a tree, only its digest
	tree  bool
}

// Audit is the result of [Cache.Verify].
type Audit struct {
	Packages, Modules, Trees int
	// Bytes were read and hashed.
	Bytes  int64
	Damage []Damage
}

// auditor gathers an audit from checks that run side by side.
type auditor struct {
	cache *Cache
	mu    sync.Mutex
	audit Audit
}

// Verify hashes every archive and tree again, and judges all evidence again, on
// the disk and in the bucket. It changes nothing, and trusts no size or time.
// What cannot be read, as in an outage, is an error and not damage.
func (c *Cache) Verify(ctx context.Context) (Audit, error) {
	a := &auditor{cache: c}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(max(4, runtime.GOMAXPROCS(0)))
	owners := map[registry.Digest]registry.Package{}
	stored := map[slot]bool{}
	for _, from := range c.shelves() {
		group.Go(func() error { return a.checkModules(groupCtx, from) })
		inv := inventory{}
		add := inv.addFrom(false)
		for _, folder := range []string{providersFolder, hostsFolder} {
			err := listAll(groupCtx, from, folder, func(info storage.Info) {
				if _, _, isSlot := parseSlotKey(info.Key); isSlot {
					add(info)
				} else {
					group.Go(func() error { return a.checkDocument(groupCtx, from, info.Key) })
				}
			})
			if err != nil {
				return Audit{}, cmp.Or(group.Wait(), err)
			}
		}
		for _, h := range inv.sorted() {
			needed := h.onDisk || from == shelf(c.disk) && c.installable(h)
			if needed {
				stored[h.slot], owners[h.digest] = true, h.pkg
			}
			group.Go(func() error { return a.checkSlot(groupCtx, from, h, needed) })
		}
	}
	trees := c.trees(ctx)
	for digest := range trees {
		group.Go(func() error { return a.checkTree(groupCtx, digest, owners[digest]) })
	}
	modules, err := c.Modules(ctx)
	err = cmp.Or(group.Wait(), ctx.Err(), err)
	a.audit.Packages, a.audit.Modules, a.audit.Trees = len(stored), len(modules), len(trees)
	slices.SortFunc(a.audit.Damage, func(x, y Damage) int { return cmp.Or(trueFirst(!x.tree, !y.tree), cmp.Compare(x.Place, y.Place)) })
	return a.audit, err
}

func (a *auditor) found(damage Damage, problem string) {
	damage.Problem, damage.Place = problem, a.cache.disk.Path(damage.key)
	if bucket, remote := damage.shelf.(*storage.S3); remote {
		damage.Place = bucket.String() + "/" + damage.key
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.audit.Damage = append(a.audit.Damage, damage)
}

func (a *auditor) hashed(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.audit.Bytes += bytes
}

// checkDocument checks a pin, a version list or a discovery document.
func (a *auditor) checkDocument(ctx context.Context, from shelf, key string) error {
	var judge func(raw []byte) error
	switch name := path.Base(key); {
	case name == pinName:
		judge = func(raw []byte) error {
			_, err := registry.ParseDigest(strings.TrimSpace(string(raw)))
			return err
		}
	case name == listName:
		judge = func(raw []byte) error { return json.Unmarshal(raw, new(dated[registry.VersionList])) }
	case strings.HasPrefix(key, hostsFolder) && strings.HasSuffix(name, ".json"):
		judge = func(raw []byte) error { return json.Unmarshal(raw, new(dated[registry.Services])) }
	default:
		return nil // a later version's, or a file manager's
	}
	raw, err := readAll(ctx, from, key)
	if err == nil && judge(raw) != nil {
		a.found(Damage{key: key, shelf: from}, "the record cannot be read")
	}
	return unlessGone(err)
}

// unlessGone lets a prune take something between the listing and the check.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// checkSlot checks one copy of a slot. needed says that its evidence has files to vouch for.
func (a *auditor) checkSlot(ctx context.Context, from shelf, h *holding, needed bool) error {
	c := a.cache
	defer c.hold(ctx, h.digest)()
	damage := func(suffix, problem string) {
		a.found(Damage{Package: h.pkg, key: h.key(suffix), shelf: from, slot: h.slot}, problem)
	}

	// The evidence is read first, as a prune removes it last.
	evidence, err := readAll(ctx, from, h.key(evidenceSuffix))
	lacksEvidence := errors.Is(err, fs.ErrNotExist)
	if err == nil {
		if err := h.judgeEvidence(evidence); err != nil {
			damage(evidenceSuffix, "its evidence does not hold: "+err.Error())
		}
	} else if !lacksEvidence {
		return err
	}

	if raw, err := readAll(ctx, from, h.key(hashSuffix)); err == nil {
		var record hashRecord
		contents, unpacked := c.loadManifest(ctx, h.digest)
		if json.Unmarshal(raw, &record) != nil || record.Check != record.check(h.digest) || unpacked && contents.Hash != record.Hash {
			damage(hashSuffix, `its "h1:" hash is wrong`)
		}
	} else if unlessGone(err) != nil {
		return err
	}

	digest, size, err := hashStored(ctx, from, h.key(archiveSuffix))
	if a.hashed(size); err == nil && digest != h.digest {
		damage(archiveSuffix, "its archive has checksum "+digest.String())
	}
	if lacksEvidence && needed && (err == nil || from == shelf(c.disk) && exists(c.treeDir(h.digest))) {
		damage(evidenceSuffix, "its evidence is missing")
	}
	return unlessGone(err)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (s slot) judgeEvidence(raw []byte) error {
	var evidence registry.Evidence
	if json.Unmarshal(raw, &evidence) != nil {
		return errors.New("the record cannot be read")
	}
	if evidence.Package != s.pkg || evidence.Digest != s.digest {
		return errors.New("it is for another package")
	}
	_, err := evidence.Verify(registry.Policy{})
	if refusal, ok := errors.AsType[*registry.VerifyError](err); ok {
		return errors.New(refusal.Reason)
	}
	return err
}

func hashStored(ctx context.Context, from getter, key string) (registry.Digest, int64, error) {
	if err := ctx.Err(); err != nil {
		return registry.Digest{}, 0, err
	}
	blob, info, err := from.Get(ctx, key)
	if err != nil {
		return registry.Digest{}, 0, err
	}
	defer blob.Close()
	digest, err := digestOf(blob)
	if err != nil {
		err = fmt.Errorf("reading %s: %w", key, err)
	}
	return digest, info.Size, err
}

func (a *auditor) checkTree(ctx context.Context, digest registry.Digest, owner registry.Package) error {
	c := a.cache
	defer c.hold(ctx, digest)()
	dir := c.treeDir(digest)
	contents, listed := c.loadManifest(ctx, digest)
	err := errors.New("the list of them is missing or damaged")
	if listed {
		err = contents.compare(dir, func(path string, _ fs.FileInfo, want treeFile) bool {
			file, err := os.Open(path)
			if err != nil {
				return false
			}
			defer file.Close()
			got, err := digestOf(file)
			a.hashed(want.Size)
			return err == nil && got == want.Digest && ctx.Err() == nil
		})
	}
	if err != nil && exists(dir) {
		a.found(Damage{Package: owner, key: treesFolder + "/" + digest.String(), shelf: c.disk, slot: slot{digest: digest}, tree: true},
			"of its unpacked files, "+err.Error())
	}
	return ctx.Err()
}
