package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/bundle"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

// This file has the part that published versions play in ls, verify, export and import.

// viaPublished is the via of a published version in ls.
const viaPublished = "published"

// nameOfPublished has no host, since a server takes whichever it is asked by.
func nameOfPublished(entry published.Entry) packageName {
	if entry.Name.Kind == published.Module {
		return packageName{Module: entry.Name.Address, Version: string(entry.Version)}
	}
	return packageName{Provider: entry.Name.Address, Version: string(entry.Version)}
}

func countPublished(versions int) string { return quantity.Count(versions, "published version") }

// amountWithPublished is [amountOf], and the published versions if there are any.
func amountWithPublished(packages, modules, versions int) string {
	switch {
	case versions == 0:
		return amountOf(packages, modules)
	case packages+modules == 0:
		return countPublished(versions)
	}
	return amountOf(packages, modules) + ", and " + countPublished(versions)
}

// publishedState is empty for what is only cached.
func (l listing) publishedState() string {
	switch {
	case l.Withdrawn:
		return "published, withdrawn"
	case l.Via == viaPublished:
		return viaPublished
	}
	return ""
}

// listPublished gives one line for each version, whose platform names all that it has.
func listPublished(list *published.List) (lines []listing) {
	for _, summary := range slices.Backward(list.Versions) {
		var platforms []string
		for _, platform := range summary.Platforms {
			platforms = append(platforms, platform.String())
		}
		name := nameOfPublished(published.Entry{Name: list.Name, Version: summary.Version})
		name.Platform = strings.Join(platforms, ",")
		lines = append(lines, listing{packageName: name, Via: viaPublished, Size: summary.Size, LastUsed: summary.Published, Withdrawn: summary.Withdrawn})
	}
	return lines
}

// listPublishedOn lists what a server publishes. An earlier release publishes nothing.
func listPublishedOn(ctx context.Context, server serverapi.Client) (lines []listing, _ error) {
	catalog, err := serverapi.Read[map[string][]struct{ Address string }](ctx, server, route.PublishedAPI)
	if errors.Is(err, registry.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var lists []*published.List
	var reads errgroup.Group
	reads.SetLimit(8)
	for _, kind := range []published.Kind{published.Provider, published.Module} {
		for _, listed := range catalog[kind.Plural()] {
			list := &published.List{Name: published.Name{Kind: kind, Address: listed.Address}}
			lists = append(lists, list)
			reads.Go(func() error {
				read, err := serverapi.Read[published.List](ctx, server, route.PublishedAPI+"/"+list.Name.Path())
				list.Versions = read.Versions
				return err
			})
		}
	}
	err = reads.Wait()
	for _, list := range lists {
		lines = append(lines, listPublished(list)...)
	}
	return lines, err
}

// exportPublished writes a backup of the named namespaces and packages, or with no names of all.
func exportPublished(cmd *cobra.Command, g *globals, file string, names []string, allowIncomplete bool) error {
	if err := refuseServer(cmd, g, "export --published"); err != nil {
		return err
	}
	return withCache(cmd, g, func(ctx context.Context, c *cache.Cache) error {
		entries, err := selectPublished(ctx, c, names)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			return remedy.Add(fmt.Errorf("nothing is published in %s", published.New(c.Store).Place()), "give the server's --cache-dir or --storage")
		}
		if allowIncomplete {
			if entries, err = withoutDamaged(ctx, cmd, c, entries); err != nil {
				return err
			}
		}
		return export(ctx, cmd, c, bundle.Selection{Published: entries}, file, false)
	})
}

// withoutDamaged keeps a version that is lost for good from stopping every backup of the others.
func withoutDamaged(ctx context.Context, cmd *cobra.Command, c *cache.Cache, entries []published.Entry) ([]published.Entry, error) {
	audit, err := published.New(c.Store).Verify(ctx)
	for _, damage := range audit.Damage {
		if at := slices.Index(entries, damage.Entry); at >= 0 {
			cmd.PrintErrf("Skipped %s %s: %s.\n", damage.Name, damage.Version, usertext.Printable(damage.Problem))
			entries = slices.Delete(entries, at, at+1)
		}
	}
	return entries, err
}

// selectPublished returns the versions of the named namespaces and packages, or with no names all.
func selectPublished(ctx context.Context, c *cache.Cache, names []string) ([]published.Entry, error) {
	store := published.New(c.Store)
	entries, err := store.Entries(ctx)
	if err != nil || len(names) == 0 {
		return entries, err
	}
	isNamed := func(entry published.Entry, name string) bool {
		return strings.EqualFold(entry.Name.Address, name) || strings.EqualFold(entry.Name.Namespace(), name)
	}
	for _, name := range names {
		if !slices.ContainsFunc(entries, func(entry published.Entry) bool { return isNamed(entry, name) }) {
			return nil, remedy.Add(fmt.Errorf("nothing named %q is published in %s", name, store.Place()), `give a namespace or an address, as "tfcache ls published" shows them`)
		}
	}
	return slices.DeleteFunc(entries, func(entry published.Entry) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return isNamed(entry, name) })
	}), nil
}

// verifyPublished checks the folder's and the bucket's published versions.
func verifyPublished(ctx context.Context, cmd *cobra.Command, c *cache.Cache) (damage []published.Damage, _ error) {
	stores := []*published.Store{published.New(c.Store)}
	if stores[0].InBucket() {
		stores = append(stores, stores[0].Folder())
	}
	for _, store := range stores {
		audit, err := store.Verify(ctx)
		if err != nil {
			return nil, fmt.Errorf("what is published could not be checked: %w", err)
		}
		if audit.Versions > 0 {
			cmd.PrintErrf("Checked %s (%s) in %s.\n", countPublished(audit.Versions), quantity.Size(audit.Bytes), store.Place())
		}
		damage = append(damage, audit.Damage...)
	}
	return damage, nil
}

// errOnlyCopy is what a repair says of damage to what is published.
var errOnlyCopy = remedy.Add(errors.New("this is the only copy, so no repair touches it"), published.RestoreAdvice)
