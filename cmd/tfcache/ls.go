package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

// listing is one line of ls.
type listing struct {
	packageName
	Via          string          `json:"via,omitempty"`
	Digest       registry.Digest `json:"sha256,omitzero"`
	Size         int64           `json:"size"`
	UnpackedSize int64           `json:"unpacked_size"`
	LastUsed     time.Time       `json:"last_used"`
	Units        []string        `json:"units"`
	Withdrawn    bool            `json:"withdrawn,omitempty"`
}

func newLs(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls [WORD...]",
		Short: "List what is cached or published",
		Long: `List the cached packages, modules and clients with their size, last use and the number
of units on this machine that link them. With words, list those whose address,
version or platform holds every one. A size is the archive's and the unpacked
files' together; --json gives them apart, and names the units.

Published versions are listed too, with the day of publishing as their last use.
The words "published" and "withdrawn" find them.

With --server on the command line, list what that server has instead.`,
		Example: "  tfcache ls aws linux\n  tfcache ls --server https://tfcache.example.com",
	}
	g.bucket().bind(cmd.Flags())
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, words []string) error {
		if meansServer(cmd, g) {
			return listServer(cmd, g, words, *asJSON)
		}
		return withCache(cmd, g, func(ctx context.Context, c *cache.Cache) error {
			entries, err := upkeep.Archives(ctx, c)
			var lines []listing
			for _, e := range entries {
				lines = append(lines, listing{
					packageName: nameOf(e.Package), Via: e.Via, Digest: e.Digest, Size: e.Size, UnpackedSize: e.TreeSize, LastUsed: e.LastUse.UTC(), Units: upkeep.Units(c, e),
				})
			}
			modules, modulesErr := upkeep.Modules(ctx, c)
			for _, m := range modules {
				lines = append(lines, listing{packageName: nameOfModule(m.Module), Via: m.Via, Digest: m.Digest, Size: m.Size, LastUsed: m.LastUse.UTC()})
			}
			own, ownErr := published.New(c.Store).Catalog(ctx)
			for _, list := range own {
				lines = append(lines, listPublished(list)...)
			}
			clients, clientsErr := upkeep.Clients(ctx, c)
			for _, one := range clients {
				lines = append(lines, listing{packageName: nameOfClient(one.Archive), Digest: one.Digest, Size: one.Size, UnpackedSize: one.TreeSize, LastUsed: one.LastUse.UTC()})
			}
			// With a bucket that fails, what the disk has is still worth seeing.
			return errors.Join(cmp.Or(err, modulesErr, ownErr, clientsErr), printMatching(cmd, lines, words, *asJSON))
		})
	}
	return cmd
}

func printMatching(cmd *cobra.Command, lines []listing, words []string, asJSON bool) error {
	lines = slices.DeleteFunc(lines, func(l listing) bool {
		return !holdsAll(strings.Join(append(l.cells(), l.Version, l.publishedState()), " "), words)
	})
	if !asJSON {
		return printListing(cmd, lines)
	}
	for i := range lines {
		lines[i].Units = append([]string{}, lines[i].Units...) // an empty list, not null
	}
	return printJSON(cmd.OutOrStdout(), lines)
}

func holdsAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(strings.ToLower(text), strings.ToLower(word)) })
}

func printListing(cmd *cobra.Command, lines []listing) error {
	if len(lines) == 0 {
		cmd.PrintErrln("No packages.")
		return nil
	}
	rows, total, trees := [][]string{{"PACKAGE", "VERSION", "PLATFORM", "SIZE", "LAST USE", "UNITS"}}, int64(0), map[registry.Digest]int64{}
	modules, own, clients, onServer := 0, 0, 0, typed(cmd.Flags(), "server")
	for _, l := range lines {
		name, units := l.cells(), strconv.Itoa(len(l.Units))
		if l.Via == viaPublished {
			own, units = own+1, "-"
		} else if l.Module != "" {
			modules, units = modules+1, "-" // each unit has a copy of its own
		}
		if onServer {
			units = "-"
		}
		switch {
		case l.Via == viaPublished:
			name[0] += " (" + l.publishedState() + ")"
		case l.Client != "":
			clients, units = clients+1, "-"
		case l.Via == layout.ViaImport:
			name[0] += " (imported)"
		case l.Via == layout.ViaRedirectedImport:
			name[0] += " (imported, redirected)"
		case registry.IsRedirect(l.Via):
			name[0] += " (redirected)"
		case l.Via != layout.ViaOrigin && l.Module == "":
			name[0] += " (mirror)"
		}
		name[0], name[1] = usertext.Printable(name[0]), usertext.Printable(name[1]) // they may be a server's words
		rows = append(rows, append(name, quantity.Size(l.Size+l.UnpackedSize).String(), daysAgo(l.LastUsed), units))
		total, trees[l.Digest] = total+l.Size+l.UnpackedSize-trees[l.Digest], l.UnpackedSize
	}
	err := printTable(cmd.OutOrStdout(), rows)
	cmd.PrintErrf("%s, %s\n", andClients(amountWithPublished(len(lines)-modules-own-clients, modules, own), clients), quantity.Size(total))
	return err
}

func daysAgo(then time.Time) string {
	if days := int(time.Since(then).Hours() / 24); days > 0 {
		return strconv.Itoa(days) + "d ago"
	}
	return "today"
}
