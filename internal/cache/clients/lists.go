package clients

import (
	"context"
	"slices"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/storage"
)

// list is a maker's list of archives, as it was last fetched.
type list = source.Document[[]clientrelease.Archive]

func listKey(product clientrelease.Product) string {
	return layout.VersionList(layout.ClientFolder(product))
}

// freshList asks the source, unless that was done in the last few minutes. With an
// error, it returns the stored list, if there is one.
func (c *Cache) freshList(ctx context.Context, from clientrelease.Source, product clientrelease.Product, oldWillDo bool) (list, error) {
	old := c.lists.Stored(ctx, c.store.Reader, listKey(product))
	if c.sources.Fresh(old.Fetched) {
		return old, nil
	}
	return c.lists.Renew(ctx, listKey(product), old, oldWillDo && old.Exists(), func(ctx context.Context) ([]clientrelease.Archive, error) {
		archives, err := clientrelease.FetchList(ctx, from, product)
		return archives, c.sources.CountFailure(ctx, err)
	})
}

// stored lists a product's archives in the folder and the bucket. With an error, there may be more.
func (c *Cache) stored(ctx context.Context, product clientrelease.Product) (archives []clientrelease.Archive, _ error) {
	err := c.store.List(ctx, layout.ClientFolder(product), func(info storage.Info, _ bool) {
		if id, ok := layout.ParseClientKey(info.Key); ok {
			archives = append(archives, id.Archive)
		}
	})
	return archives, err
}

// List returns the archives that can be had, in the order of [clientrelease.Compare]:
// those that are stored, and unless offline those that the source lists.
func (c *Cache) List(ctx context.Context, from clientrelease.Source, product clientrelease.Product) ([]clientrelease.Archive, error) {
	archives, search := c.stored(ctx, product)
	if c.sources.Offline && store.Failure(search) != nil {
		return nil, search
	}
	if !c.sources.Offline {
		listed, err := c.freshList(ctx, from, product, true)
		archives = append(archives, listed.Reply...)
		if err != nil && (len(archives) == 0 || !source.MayStandIn(ctx, err)) {
			return nil, err
		}
	}
	slices.SortFunc(archives, clientrelease.Compare)
	return slices.Compact(archives), nil
}
