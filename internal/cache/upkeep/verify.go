package upkeep

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Damage is one stored thing that is not as it was published.
type Damage struct {
	// Package is zero for what belongs to none.
	Package registry.Package
	// Modules are those whose archive it is.
	Modules []modules.Module
	// Client is zero unless it is a client's.
	Client layout.ClientArchive
	// Place is a path, or a bucket's URL for it.
	Place   string
	Problem string

	key     string
	tier    storage.Blobs
	archive layout.Archive // for a tree, only its digest
	tree    bool
}

// Audit is the result of [Verify].
type Audit struct {
	Packages, Modules, Clients, Trees int
	// Bytes were read and hashed.
	Bytes  int64
	Damage []Damage
}

// auditor gathers an audit from checks that run side by side. A check passes what
// is missing, since a prune may have taken it after the listing.
type auditor struct {
	*cache.Cache
	bytes atomic.Int64

	mu     sync.Mutex
	damage []Damage
}

// Verify hashes every archive and tree again, and checks all evidence again, on the
// disk and in the bucket. It changes nothing, and trusts no size or time. What
// cannot be read, as in an outage, is an error and not damage.
func Verify(ctx context.Context, c *cache.Cache) (Audit, error) {
	a := &auditor{Cache: c}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(max(4, runtime.GOMAXPROCS(0)))
	owners, stored := map[registry.Digest]registry.Package{}, map[layout.Archive]bool{}
	for _, tier := range c.Store.Tiers() {
		group.Go(func() error { return a.checkModules(groupCtx, tier) })
		group.Go(func() error { return a.checkClients(groupCtx, tier) })
		listing := store.Listing{}
		err := store.ListAll(groupCtx, tier, func(info storage.Info) {
			if ofArchive := listing.Add(info, false); !ofArchive {
				group.Go(func() error { return a.checkDocument(groupCtx, tier, info.Key) })
			}
		}, layout.Providers, layout.Hosts)
		if err != nil {
			return Audit{}, cmp.Or(group.Wait(), err)
		}
		for _, archive := range listing.Sorted() {
			hasFiles := archive.HasZip() || !isBucket(c, tier) && c.Providers.Installable(archive)
			if hasFiles {
				stored[archive.Archive], owners[archive.Digest] = true, archive.Package
			}
			group.Go(func() error { return a.checkArchive(groupCtx, tier, archive.Archive, hasFiles) })
		}
	}
	trees, treesErr := c.Trees.List(ctx)
	for digest := range trees {
		group.Go(func() error { return a.checkTree(groupCtx, digest, owners[digest]) })
	}
	listed, err := Modules(ctx, c)
	err = cmp.Or(group.Wait(), ctx.Err(), treesErr, err)
	clients, clientsErr := a.countClients(ctx)
	slices.SortFunc(a.damage, func(x, y Damage) int { return cmp.Or(trueFirst(!x.tree, !y.tree), cmp.Compare(x.Place, y.Place)) })
	return Audit{len(stored), len(listed), clients, len(trees), a.bytes.Load(), a.damage}, cmp.Or(err, clientsErr)
}

func (a *auditor) report(damage Damage, problem string) {
	damage.Problem, damage.Place = problem, a.Store.Disk.Path(damage.key)
	if isBucket(a.Cache, damage.tier) {
		damage.Place = a.Store.Bucket.String() + "/" + damage.key
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.damage = append(a.damage, damage)
}

// checkDocument checks a pin, a version list or a discovery document.
func (a *auditor) checkDocument(ctx context.Context, tier storage.Blobs, key string) error {
	var parse func(raw []byte) error
	switch {
	case layout.IsPin(key):
		parse = func(raw []byte) error {
			_, err := store.ParsePin(raw)
			return err
		}
	case layout.IsVersionList(key) && strings.HasPrefix(key, layout.Modules):
		parse = parseDocument[registry.ModuleList]
	case layout.IsVersionList(key) && strings.HasPrefix(key, layout.Clients):
		parse = parseDocument[[]clientrelease.Archive]
	case layout.IsVersionList(key):
		parse = parseDocument[registry.VersionList]
	case strings.HasPrefix(key, layout.Hosts) && path.Ext(key) == ".json":
		parse = parseDocument[registry.Services]
	default:
		return nil // a later version's, or a file manager's
	}
	raw, err := store.ReadAll(ctx, tier, key)
	if err == nil && parse(raw) != nil {
		a.report(Damage{key: key, tier: tier}, store.ErrUnreadable.Error())
	}
	return store.Failure(err)
}

func parseDocument[T any](raw []byte) error { return json.Unmarshal(raw, new(source.Document[T])) }

// checkArchive checks one tier's copy. hasFiles says that its evidence has files to vouch for.
func (a *auditor) checkArchive(ctx context.Context, tier storage.Blobs, id layout.Archive, hasFiles bool) error {
	release := a.Store.Locks.Hold(ctx, id.Digest)
	defer release()
	report := func(kind layout.Kind, problem string) {
		a.report(Damage{Package: id.Package, key: id.Key(kind), tier: tier, archive: id}, problem)
	}

	// The evidence is read first, as a prune removes it last.
	raw, evidenceErr := store.ReadAll(ctx, tier, id.Key(layout.Evidence))
	if store.Failure(evidenceErr) != nil {
		return evidenceErr
	}
	if _, err := store.ParseEvidence(raw, id); evidenceErr == nil && err != nil {
		report(layout.Evidence, "its evidence does not hold: "+err.Error())
	}

	raw, err := store.ReadAll(ctx, tier, id.Key(layout.TreeHash))
	if store.Failure(err) != nil {
		return err
	}
	var record store.TreeHash
	tree, unpacked := a.Trees.Describe(ctx, id.Digest)
	if err == nil && (json.Unmarshal(raw, &record) != nil || !record.ValidFor(id.Digest) || unpacked && tree.Hash != record.Hash) {
		report(layout.TreeHash, `its "h1:" hash is wrong`)
	}

	err = a.checkBlob(ctx, Damage{Package: id.Package, key: id.Key(layout.Zip), tier: tier, archive: id}, id.Digest)
	if evidenceErr != nil && hasFiles && (err == nil || !isBucket(a.Cache, tier) && a.Trees.Exists(id.Digest)) {
		report(layout.Evidence, "its evidence is missing")
	}
	return store.Failure(err)
}

// checkBlob reports the damage if the archive at its key has another digest.
func (a *auditor) checkBlob(ctx context.Context, damage Damage, want registry.Digest) error {
	got, size, err := hashBlob(ctx, damage.tier, damage.key)
	a.bytes.Add(size)
	if err == nil && got != want {
		a.report(damage, "its archive has checksum "+got.String())
	}
	return err
}

func hashBlob(ctx context.Context, tier storage.Blobs, key string) (registry.Digest, int64, error) {
	if err := ctx.Err(); err != nil {
		return registry.Digest{}, 0, err
	}
	blob, info, err := tier.Get(ctx, key)
	if err != nil {
		return registry.Digest{}, 0, err
	}
	defer blob.Close()
	digest, err := staging.DigestOf(blob)
	if err != nil {
		err = fmt.Errorf("reading %s: %w", key, err)
	}
	return digest, info.Size, err
}

// checkModules checks one tier's modules. A record whose archive is gone is no
// damage: eviction leaves those.
func (a *auditor) checkModules(ctx context.Context, tier storage.Blobs) error {
	files, err := listModuleFiles(ctx, tier)
	if err != nil {
		return err
	}
	for _, key := range files.damaged {
		a.report(Damage{key: key, tier: tier}, store.ErrUnreadable.Error())
	}
	for _, list := range files.lists {
		if err := a.checkDocument(ctx, tier, list.Key); err != nil {
			return err
		}
	}
	named := map[registry.Digest][]modules.Module{}
	for _, m := range files.records {
		named[m.Digest] = append(named[m.Digest], m)
	}
	for digest, info := range files.archives {
		if err := a.checkBlob(ctx, Damage{Modules: named[digest], key: info.Key, tier: tier}, digest); store.Failure(err) != nil {
			return err
		}
	}
	return nil
}

func (a *auditor) checkTree(ctx context.Context, digest registry.Digest, owner registry.Package) error {
	release := a.Store.Locks.Hold(ctx, digest)
	defer release()
	bytes, err := a.Trees.Verify(ctx, digest)
	a.bytes.Add(bytes)
	if filesys.OutOfDescriptors(err) {
		return err
	}
	if err != nil && a.Trees.Exists(digest) {
		a.report(Damage{Package: owner, key: layout.Tree(digest), tier: a.Store.Disk, archive: layout.Archive{Digest: digest}, tree: true},
			"of its unpacked files, "+err.Error())
	}
	return ctx.Err()
}
