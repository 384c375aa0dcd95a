package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/registry"
)

// checkModules audits one copy of the modules. A record whose archive is gone
// is no damage: eviction leaves those.
func (a *auditor) checkModules(ctx context.Context, from shelf) error {
	stock, err := surveyModules(ctx, from)
	if err != nil {
		return err
	}
	for _, list := range stock.lists {
		raw, err := readAll(ctx, from, list.Key)
		if unlessGone(err) != nil {
			return err
		} else if err == nil && json.Unmarshal(raw, new(dated[registry.ModuleList])) != nil {
			stock.unsound = append(stock.unsound, list.Key)
		}
	}
	for _, key := range stock.unsound {
		a.found(Damage{key: key, shelf: from}, "the record cannot be read")
	}
	named := map[registry.Digest][]Module{}
	for _, m := range stock.records {
		named[m.Digest] = append(named[m.Digest], m)
	}
	for want, info := range stock.archives {
		got, size, err := hashStored(ctx, from, info.Key)
		if a.hashed(size); unlessGone(err) != nil {
			return err
		} else if err == nil && got != want {
			a.found(Damage{Modules: named[want], key: info.Key, shelf: from}, "its archive has checksum "+got.String())
		}
	}
	return nil
}

// module mends a damaged archive. A branch that has moved since gives other
// bytes, which take its place.
func (r repair) module(ctx context.Context, d Damage) error {
	c, want := r.cache, d.Modules[0].Digest
	defer c.hold(ctx, want)()
	if got, _, err := hashStored(ctx, c.disk, d.key); err == nil && got == want || c.pullModule(ctx, d.Modules[0]) {
		return c.share(ctx, d.key)
	}
	if err := c.absent(nil); err != nil {
		return err // the bucket may have a sound copy
	}
	if c.offline {
		return errors.New("it must be fetched again; repair it without --offline, or import it again")
	}
	var lost error
	for _, old := range d.Modules {
		m, err := r.refetch(ctx, old)
		if errors.Is(err, registry.ErrNotFound) || errors.Is(err, errors.ErrUnsupported) {
			lost = fmt.Errorf("%w, and is fetched again when needed: %w", ErrBeyondRepair, err)
			continue
		}
		if err == nil {
			err = c.share(ctx, m.archiveKey(), m.key())
		}
		if err != nil || m.Digest == want {
			return err
		}
	}
	return errors.Join(lost, d.shelf.Delete(ctx, d.key))
}

func (r repair) refetch(ctx context.Context, old Module) (Module, error) {
	e := moduleErrand{key: old.key(), name: Module{Address: old.Address, Version: old.Version, Via: old.Via}}
	e.locate = func(ctx context.Context) (registry.Location, error) {
		if old.Version == "" {
			location, err := registry.NewClient(registry.Options{Log: r.cache.log}).Location(old.Address)
			if err != nil || location.ID() != old.ID {
				return location, fmt.Errorf("%w: a part of its address may be secret, and is not stored", errors.ErrUnsupported)
			}
			return location, nil
		}
		// A record with a key has an address and a version that parse.
		address, version := tfaddr.MustParseModuleSource(old.Address).Package, goversion.Must(goversion.NewVersion(old.Version))
		sources, err := r.sources(tfaddr.Provider{Hostname: address.Host, Namespace: address.Namespace, Type: address.Name})
		if err != nil {
			return registry.Location{}, err
		}
		view := r.cache.viewWith(ctx, sources, cmp.Or(old.Via, ViaOrigin), address.Host, registry.ModulesService)
		if view == nil {
			return registry.Location{}, fmt.Errorf("%w: its registry is not among the sources", errors.ErrUnsupported)
		}
		return view.locate(ctx, address, version)
	}
	var err error
	if e.user, err = gitclone.ReadUser(ctx, gitclone.ForUser(os.Environ(), ""), ""); err != nil {
		return Module{}, err
	}
	m, _, err := r.cache.downloadModule(ctx, e, Module{})
	return m, err
}
