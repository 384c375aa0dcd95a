package cache

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Remove takes the named providers and modules out of the folder and the bucket,
// however they came in, so that nobody is offered them any more. Of the options,
// it reads Force and DryRun.
//
// Unless forced, it leaves the unpacked files that a unit links or a run is using,
// and a later prune takes them. Bytes that another name shares stay too. A name
// that matches nothing is an error, which does not keep the others from being removed.
func (c *Cache) Remove(ctx context.Context, names []Name, options PruneOptions) (Pruned, error) {
	r := &removal{cache: c, names: names, options: options, matched: make([]bool, len(names))}
	all, err := c.lots(ctx)
	if err == nil {
		err = r.removeModuleRecords(ctx)
	}
	for _, h := range all {
		if err == nil {
			err = r.removeFiles(ctx, h)
		}
	}
	if err == nil {
		err = r.removeListsAndPins(ctx)
	}
	if err != nil {
		return r.result, err
	}
	for i, name := range names {
		if !r.matched[i] {
			err = errors.Join(err, fmt.Errorf(`%s is %w; "tfcache ls" lists what is`, name, ErrNotCached))
		}
	}
	return r.result, err
}

// removal is one call of [Cache.Remove].
type removal struct {
	cache   *Cache
	names   []Name
	options PruneOptions
	matched []bool // for each name
	result  Pruned

	// These have the modules that go and that stay, by their archive.
	going, staying map[registry.Digest][]Module
}

// named reports whether any name passes the test, and notes which do.
func (r *removal) named(test func(Name) bool) (found bool) {
	for i, name := range r.names {
		if test(name) {
			r.matched[i], found = true, true
		}
	}
	return found
}

func (r *removal) delete(ctx context.Context, from shelf, key string) error {
	if r.options.DryRun {
		return nil
	}
	return from.Delete(ctx, key)
}

func (r *removal) removeModuleRecords(ctx context.Context) error {
	r.going, r.staying = map[registry.Digest][]Module{}, map[registry.Digest][]Module{}
	for _, from := range r.cache.shelves() {
		stock, err := surveyModules(ctx, from)
		if err != nil {
			return err
		}
		for _, m := range stock.records {
			if !r.named(func(n Name) bool { return n.matchesModule(m) }) {
				r.staying[m.Digest] = append(r.staying[m.Digest], m)
				continue
			}
			if !slices.ContainsFunc(r.going[m.Digest], func(seen Module) bool { return seen.key() == m.key() }) {
				r.going[m.Digest] = append(r.going[m.Digest], m)
			}
			if err := r.delete(ctx, from, m.key()); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeFiles removes those of one digest's files that belong to the names.
func (r *removal) removeFiles(ctx context.Context, all *lot) error {
	c, modules := r.cache, r.going[all.digest]
	stays := func(file storage.Info) bool {
		if s, _, isSlot := parseSlotKey(file.Key); isSlot {
			return !r.named(func(n Name) bool { return n.matchesPackage(s.pkg) })
		}
		return len(modules) == 0 || len(r.staying[all.digest]) > 0
	}
	onDisk := *all.tenant
	onDisk.files = slices.DeleteFunc(slices.Clone(all.files), stays)
	part := &lot{&onDisk, slices.DeleteFunc(slices.Clone(all.remote), stays)}
	r.result.Left += all.stock(c.bucket != nil).Size
	if len(part.files)+len(part.remote)+len(modules) == 0 {
		return nil
	}

	release, unused := c.claimUnused(all.digest)
	defer release()
	stock, keepTree := part.stock(c.bucket != nil), true
	switch {
	case !all.hasTree || len(part.files) < len(all.files): // another package has the same bytes
	case !r.options.Force && len(c.links(all.digest)) > 0:
		r.result.Linked = append(r.result.Linked, Stock{Digest: all.digest, Packages: stock.Packages, Size: all.tree})
	case !r.options.Force && !unused:
		r.result.InUse = append(r.result.InUse, Stock{Digest: all.digest, Packages: stock.Packages, Size: all.tree})
	default:
		keepTree = false
	}
	if keepTree && c.bucket == nil {
		stock.Size -= all.tree
	}
	stock.Modules, stock.Module = modules, len(modules) > 0
	if !r.options.DryRun {
		if !keepTree {
			if err := c.removeTree(ctx, all.digest); err != nil {
				return c.diskError(err)
			}
		}
		if err := c.removeLot(ctx, part); err != nil {
			return err
		}
	}
	if len(stock.Packages) > 0 || stock.Module {
		r.result.Removed, r.result.Left = append(r.result.Removed, stock), r.result.Left-stock.Size
	}
	return nil
}

// removeListsAndPins removes a version list even if one version was named, since
// the list may be where that version came from.
func (r *removal) removeListsAndPins(ctx context.Context) error {
	goes := func(key string) bool {
		if path.Base(key) == pinName {
			// A pin lies beside its package's archives.
			s, _, ok := parseSlotKey(path.Dir(key) + "/" + registry.Digest{}.String() + archiveSuffix)
			return ok && r.named(func(n Name) bool { return n.matchesPackage(s.pkg) })
		}
		r.named(func(n Name) bool { return n.version == "" && n.ownsList(key) })
		return slices.ContainsFunc(r.names, func(n Name) bool { return n.ownsList(key) })
	}
	for _, from := range r.cache.shelves() {
		var keys []string
		for _, folder := range []string{providersFolder, modulesFolder} {
			if err := listAll(ctx, from, folder, func(info storage.Info) { keys = append(keys, info.Key) }); err != nil {
				return err
			}
		}
		for _, key := range keys {
			if !goes(key) {
				continue
			}
			if err := r.delete(ctx, from, key); err != nil {
				return err
			}
		}
	}
	return nil
}
