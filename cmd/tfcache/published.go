package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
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

// listPublished gives a line for each version that holds all the words. Its platform names them all.
func listPublished(ctx context.Context, c *cache.Cache, words []string) (lines []listing, _ error) {
	lists, err := published.New(c.Store).Catalog(ctx)
	for _, list := range lists {
		for _, summary := range slices.Backward(list.Versions) {
			var platforms []string
			for _, platform := range summary.Platforms {
				platforms = append(platforms, platform.String())
			}
			line := listing{
				packageName: nameOfPublished(published.Entry{Name: list.Name, Version: summary.Version}),
				Via:         viaPublished, Size: summary.Size, LastUsed: summary.Published, Units: []string{}, Withdrawn: summary.Withdrawn,
			}
			line.Platform = strings.Join(platforms, ",")
			if holdsAll(strings.Join(append(line.cells(), viaPublished), " "), words) {
				lines = append(lines, line)
			}
		}
	}
	return lines, err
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

// verifyPublished returns the damage in the form of the cache's.
func verifyPublished(ctx context.Context, cmd *cobra.Command, c *cache.Cache) (damage []upkeep.Damage, _ error) {
	stores := []*published.Store{published.New(c.Store)}
	if stores[0].InBucket() {
		stores = append(stores, published.InFolder(c.Store))
	}
	for _, store := range stores {
		audit, err := store.Verify(ctx)
		if err != nil {
			return nil, fmt.Errorf("what is published could not be checked: %w", err)
		}
		if audit.Versions > 0 {
			cmd.PrintErrf("Checked %s (%s) in %s.\n", quantity.Count(audit.Versions, "published version"), quantity.Size(audit.Bytes), store.Place())
		}
		for _, d := range audit.Damage {
			damage = append(damage, upkeep.Damage{Place: d.Place, Problem: fmt.Sprintf("published %s %s: %s", d.Name, d.Version, d.Problem)})
		}
	}
	return damage, nil
}

// errOnlyCopy is what a repair says of damage to what is published.
var errOnlyCopy = remedy.Add(errors.New("this is the only copy, so it was left as it is"), published.RestoreAdvice)
