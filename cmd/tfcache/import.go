package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/bundle"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

func newImport(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE | FOLDER",
		Short: "Add a bundle, or a mirror's folder, to the cache",
		Long: `Verify a bundle from "tfcache export" and add it to the cache. If any of it is
damaged, nothing is added. A bundle carries its own signing keys, so that proves
it whole, not genuine: give --sha256 the digest that export printed.

Published versions in a bundle are published again, in the folder or the bucket.
That restores any that are lost or damaged.

A folder is read in the client's mirror layout, packed or unpacked, which is
also a plugin cache's. Its packages have no signatures.`,
		Example: "  tfcache import bundle.tar --sha256 DIGEST\n  tfcache import /usr/share/terraform/plugins",
		Args:    cobra.ExactArgs(1),
	}
	g.bucket().bind(cmd.Flags())
	digestText := cmd.Flags().String("sha256", "", "the `digest` that the bundle must have")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseServer(cmd, g, "import"); err != nil {
			return err
		}
		var want *registry.Digest
		// An empty value is an error: it is what a script's unset variable gives.
		if cmd.Flags().Changed("sha256") {
			text, _, _ := strings.Cut(strings.TrimSpace(*digestText), " ") // export's whole line will do
			digest, err := registry.ParseDigest(strings.TrimPrefix(text, "sha256:"))
			if err != nil {
				return fmt.Errorf("--sha256: %w", err)
			}
			want = &digest
		}
		return withCache(cmd, g, func(ctx context.Context, c *cache.Cache) error {
			imported, err := bundle.Import(ctx, c, args[0], want)
			if err != nil {
				return err
			}
			return reportImport(cmd, imported, want != nil, *asJSON)
		})
	}
	return cmd
}

func reportImport(cmd *cobra.Command, imported bundle.Imported, checked, asJSON bool) (err error) {
	var names []packageName
	var rows [][]string
	for _, pkg := range imported.Packages {
		names = append(names, nameOf(pkg))
	}
	for _, module := range imported.Modules {
		names = append(names, nameOfModule(module))
	}
	for _, entry := range imported.Published {
		names = append(names, nameOfPublished(entry))
	}
	for _, client := range imported.Clients {
		names = append(names, nameOfClient(client))
	}
	for _, name := range names {
		rows = append(rows, name.cells())
	}
	if asJSON {
		err = printJSON(cmd.OutOrStdout(), names)
	} else {
		err = printTable(cmd.OutOrStdout(), rows)
	}
	for _, path := range imported.Skipped {
		cmd.PrintErrf("Skipped %s, which is not in the mirror layout.\n", usertext.Printable(path))
	}
	cmd.PrintErrf("Imported %s.\n", andClients(amountWithPublished(len(imported.Packages), len(imported.Modules), len(imported.Published)), len(imported.Clients)))
	if imported.Unsigned > 0 {
		cmd.PrintErrf("%d came from a mirror, and so are not signed: only lock files vouch for them.\n", imported.Unsigned)
	}
	if !checked && imported.Digest != (registry.Digest{}) {
		cmd.PrintErrf("The bundle is whole. It is genuine if export printed this SHA-256:\n%s\n", imported.Digest)
	}
	return err
}
