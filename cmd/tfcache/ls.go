package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/registry"
)

// packageName is a package in JSON output.
type packageName struct {
	Provider string `json:"provider,omitempty"`
	Version  string `json:"version,omitempty"`
	Platform string `json:"platform,omitempty"`
}

func nameOf(pkg registry.Package) packageName {
	if pkg.Provider.IsZero() {
		return packageName{}
	}
	return packageName{pkg.Provider.String(), pkg.Version.String(), pkg.Platform.String()}
}

// listing is one line of ls.
type listing struct {
	packageName
	Via          string          `json:"via"`
	Digest       registry.Digest `json:"sha256"`
	Size         int64           `json:"size"`
	UnpackedSize int64           `json:"unpacked_size"`
	LastUsed     time.Time       `json:"last_used"`
	Units        []string        `json:"units"`
}

func newLs(g *globals) *cobra.Command {
	var bucket bucketFlags
	cmd := &cobra.Command{
		Use:   "ls [WORD...]",
		Short: "List what is cached",
		Long: `List the cached packages with their size, last use and the number of units on
this machine that link them. With words, list those whose address, version or
platform holds every one. A size is the archive's and the unpacked files'
together; --json gives them apart, and names the units.`,
		Example: "  tfcache ls aws linux",
	}
	bucket.bind(cmd.Flags())
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, words []string) error {
		return withCache(cmd, g, &bucket, func(ctx context.Context, c *cache.Cache) error {
			entries, err := c.Packages(ctx)
			var lines []listing
			for _, e := range entries {
				if holdsAll(e.Package.String(), words) {
					lines = append(lines, listing{nameOf(e.Package), e.Via, e.Digest, e.Size, e.TreeSize, e.LastUse.UTC(), append([]string{}, c.Units(e)...)})
				}
			}
			// With a bucket that fails, what the disk has is still worth seeing.
			if *asJSON {
				return errors.Join(err, printJSON(cmd.OutOrStdout(), lines))
			}
			return errors.Join(err, printListing(cmd, lines))
		})
	}
	return cmd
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
	for _, l := range lines {
		name := l.Provider
		if l.Via == cache.ViaImport {
			name += " (imported)"
		} else if l.Via != cache.ViaOrigin {
			name += " (mirror)"
		}
		rows = append(rows, []string{name, l.Version, l.Platform, quantity.Size(l.Size + l.UnpackedSize).String(), daysAgo(l.LastUsed), strconv.Itoa(len(l.Units))})
		total, trees[l.Digest] = total+l.Size+l.UnpackedSize-trees[l.Digest], l.UnpackedSize
	}
	err := printTable(cmd.OutOrStdout(), rows)
	cmd.PrintErrf("%s, %s\n", quantity.Count(len(lines), "package"), quantity.Size(total))
	return err
}

func daysAgo(then time.Time) string {
	if days := int(time.Since(then).Hours() / 24); days > 0 {
		return strconv.Itoa(days) + "d ago"
	}
	return "today"
}
