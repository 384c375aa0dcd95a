package clients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/trees"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/registry"
)

// Program is an installed client. No prune removes it before the cache is closed.
type Program struct {
	layout.ClientArchive
	Path string
}

// Request asks for a client for this machine.
type Request struct {
	// Wants are in order of preference. The first for which there is a release counts.
	Wants []clientrelease.Want
	// Upgrade has a range look for newer releases, although it has one installed.
	Upgrade bool
}

func (r Request) String() string {
	var texts []string
	for _, want := range r.Wants {
		texts = append(texts, want.String())
	}
	return strings.Join(texts, ", or else ")
}

// exact returns the archive of a request that needs no list of releases.
func (r Request) exact() (clientrelease.Archive, bool) {
	if len(r.Wants) != 1 || r.Wants[0].Exact == nil {
		return clientrelease.Archive{}, false
	}
	return clientrelease.Release{Product: r.Wants[0].Product, Version: *r.Wants[0].Exact}.Zip(registry.ThisPlatform()), true
}

// choose returns the best archive for the first want that has any among the offered ones.
func (r Request) choose(offered func(clientrelease.Product) ([]clientrelease.Archive, error)) (clientrelease.Archive, error) {
	for _, want := range r.Wants {
		archives, err := offered(want.Product)
		if err != nil {
			return clientrelease.Archive{}, err
		}
		if archive, ok := want.Choose(archives, registry.ThisPlatform()); ok {
			return archive, nil
		}
	}
	return clientrelease.Archive{}, fmt.Errorf("%s was %w among the releases for %s", r, registry.ErrNotFound, registry.ThisPlatform())
}

// Installed returns the client that [Cache.Install] would, if that takes no request
// and no unpacking. A range goes by the maker's list as it was last fetched, however
// long ago, so its choice does not depend on what other units have installed.
func (c *Cache) Installed(ctx context.Context, request Request) (Program, bool) {
	archive, exact := request.exact()
	if !exact {
		var err error
		archive, err = request.choose(func(product clientrelease.Product) ([]clientrelease.Archive, error) {
			last := c.lists.Stored(ctx, c.store.Near, listKey(product))
			if !last.Exists() || request.Upgrade {
				return nil, source.ErrNotCached
			}
			return last.Reply, nil
		})
		if err != nil {
			return Program{}, false
		}
	}
	program, err := c.unpacked(ctx, archive)
	return program, err == nil
}

// Install returns the client that a request asks for, fetching and unpacking it if need be.
func (c *Cache) Install(ctx context.Context, from clientrelease.Source, request Request) (Program, error) {
	if program, ok := c.Installed(ctx, request); ok {
		return program, nil
	}
	if archive, exact := request.exact(); exact {
		return c.unpack(ctx, from, archive)
	}
	var failure error
	if !c.sources.Offline {
		program, err := c.installListed(ctx, from, request)
		if err == nil || errors.Is(err, clientrelease.ErrUnverified) || !source.MayStandIn(ctx, err) {
			return program, err
		}
		failure = err
	}
	archive, search := request.choose(func(product clientrelease.Product) ([]clientrelease.Archive, error) {
		archives, err := c.stored(ctx, product)
		if len(archives) > 0 {
			c.sources.WarnOfPartialList(product.Title(), err)
			return archives, nil
		}
		return nil, store.Failure(err)
	})
	switch {
	case search != nil && failure != nil:
		return Program{}, failure
	case errors.Is(search, registry.ErrNotFound):
		return Program{}, source.NotCached(request.String(), nil)
	case search != nil:
		return Program{}, search
	case failure != nil:
		c.store.Log.WarnOnce(archive.Name(), "using the cached "+archive.Release.String()+", since no other could be had", zap.Error(failure))
	}
	return c.unpack(ctx, from, archive)
}

func (c *Cache) installListed(ctx context.Context, from clientrelease.Source, request Request) (Program, error) {
	archive, err := request.choose(func(product clientrelease.Product) ([]clientrelease.Archive, error) {
		listed, err := c.freshList(ctx, from, product, false)
		return listed.Reply, err
	})
	if err != nil {
		return Program{}, err
	}
	return c.unpack(ctx, from, archive)
}

// unpacked returns an archive's client, if its tree is intact and its evidence holds.
func (c *Cache) unpacked(ctx context.Context, archive clientrelease.Archive) (Program, error) {
	evidence, err := c.StoredEvidence(ctx, c.store.Near, archive.Release)
	if err != nil {
		return Program{}, err
	}
	id, err := identify(archive, evidence)
	if err != nil {
		return Program{}, err
	}
	tree, err := c.trees.Use(ctx, id.Digest)
	if err != nil {
		return Program{}, err
	}
	c.store.RecordUse(id.Keys()...)
	return programIn(tree, archive), nil
}

func programIn(tree trees.Tree, archive clientrelease.Archive) Program {
	return Program{layout.ClientArchive{Archive: archive, Digest: tree.Digest}, filepath.Join(tree.Dir, archive.Program())}
}

func (c *Cache) unpack(ctx context.Context, from clientrelease.Source, archive clientrelease.Archive) (Program, error) {
	call, _ := source.Start(c.sources, &c.unpacking, archive.Name(), func(ctx context.Context) (Program, error) {
		if program, err := c.unpacked(ctx, archive); err == nil {
			return program, nil
		}
		tree, err := c.trees.Build(ctx, "", func() (*os.File, registry.Digest, error) {
			opened, err := c.Open(ctx, from, archive)
			if err == nil {
				c.store.Locks.HoldUntilClose(ctx, opened.Digest)
			}
			return opened.File, opened.Digest, err
		})
		return programIn(tree, archive), err
	})
	return call.Wait(ctx)
}
