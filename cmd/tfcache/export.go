package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/cmd/tfcache/internal/settings"
	"github.com/tfcache/tfcache/internal/bundle"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/orchestrator"
)

func newExport(g *globals) *cobra.Command {
	var (
		platforms       platformFlag
		format          string
		all             bool
		backup          bool
		allowIncomplete bool
	)
	cmd := &cobra.Command{
		Use:   "export FILE [folder | lock file | address[@constraint]]...",
		Short: "Write what an estate needs to one bundle, for a machine with no network",
		Long: `Write a bundle with the providers, their evidence and the modules that the units
in --dir need, or that the given folders, lock files and addresses name. What the
cache lacks is fetched first. It prints the bundle's SHA-256, for
"tfcache import --sha256".

If they need something that a bundle cannot hold, it says what, and fails.
With --install-client, it has the units' clients too.

With --format mirror, FILE is a folder, which gets the providers in the layout
of the client's "providers mirror".

With --published, write a backup of what is published in the cache folder, or in
the bucket of --storage: all of it, or the given namespaces and addresses.`,
		Example: `  tfcache export bundle.tar --platform linux_amd64,linux_arm64
  tfcache export bundle.tar --all
  tfcache export backup.tar --published --storage s3://bucket/tfcache
  tfcache export --format mirror /srv/mirror 'hashicorp/aws@~> 6.0'`,
		Args: cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	g.bindUnits(flags)
	g.bindSources(flags)
	_ = flags.MarkHidden("max-size") // accepted, as a job may set it for all its steps, but ignored
	platforms.bind(flags)
	flags.Var(settings.Choice(&format, "bundle", "mirror"), "format", "what to write")
	flags.BoolVar(&all, "all", false, "take all that is cached or published, for every platform unless --platform is given, and fetch nothing")
	flags.BoolVar(&backup, "published", false, "take what is published, and nothing that is only cached")
	flags.BoolVar(&allowIncomplete, "allow-incomplete", false, "write the rest, even if something that is needed cannot go in")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if backup && (format == "mirror" || typed(flags, "all") || typed(flags, "platform")) {
			return remedy.Add(errors.New("--published writes whole versions to a bundle"), "leave out --all, --platform and --format")
		} else if backup {
			return exportPublished(cmd, g, args[0], args[1:], allowIncomplete)
		}
		g.MaxSize = 0 // what is fetched must stay until it is written
		warm := orchestrator.WarmOptions{Targets: args[1:], ArchivesOnly: true}
		if warm.Platforms, err = platforms.parse(); err != nil {
			return err
		}
		if err := refuseServer(cmd, g, "export --all"); err != nil && all {
			return err
		}
		var warmed orchestrator.Warmed
		if all && len(warm.Targets)+len(g.Filters)+len(g.Environments)+len(g.ChangedSince) > 0 {
			return remedy.Add(errors.New("--all takes the whole cache"), "leave it out to choose what to export")
		} else if !all {
			if warmed, err = orchestrator.Warm(cmd.Context(), g.Options, warm); err != nil {
				return fmt.Errorf("nothing was exported: %w", err)
			}
		}
		return withCache(cmd, g, func(ctx context.Context, c *cache.Cache) (err error) {
			var chosen bundle.Selection
			if all {
				if chosen, err = bundle.SelectAll(ctx, c, warm.Platforms); err == nil {
					chosen.Published, err = selectPublished(ctx, c, nil)
				}
				if err == nil && allowIncomplete && format != "mirror" {
					chosen.Published, err = withoutDamaged(ctx, cmd, c, chosen.Published)
				}
			} else {
				chosen, err = selectWarmed(ctx, c, warmed)
			}
			if err != nil {
				return err
			}
			lacks := warmed.Lacks
			for _, pkg := range chosen.Skipped {
				lacks = append(lacks, fmt.Sprintf(`%s, of which only the unpacked files are cached; "tfcache warm" fetches its archive`, pkg))
			}
			if len(lacks) > 0 && !allowIncomplete {
				return fmt.Errorf("nothing was exported, as it would lack:\n  %s\nIf the other side can get that by itself, add --allow-incomplete", strings.Join(lacks, "\n  "))
			}
			g.warnOfLacks(lacks)
			if all && format == "mirror" {
				chosen.Packages = withoutRedirected(cmd, chosen.Packages)
			}
			return export(ctx, cmd, c, chosen, args[0], format == "mirror")
		})
	}
	return cmd
}

// withoutRedirected leaves out the packages that came through a host block, since
// a mirror's folder would offer them to everyone as the public registry's.
func withoutRedirected(cmd *cobra.Command, entries []upkeep.Archive) (kept []upkeep.Archive) {
	for _, entry := range entries {
		if entry.Redirected() {
			cmd.PrintErrf("Skipped %s: it came through a host block. Name it in place of --all to export it.\n", entry.Package)
		} else {
			kept = append(kept, entry)
		}
	}
	return kept
}

func selectWarmed(ctx context.Context, c *cache.Cache, warmed orchestrator.Warmed) (bundle.Selection, error) {
	var builds []bundle.Build
	for _, one := range warmed.Packages {
		builds = append(builds, bundle.Build{Package: one.Package, Digest: one.Digest})
	}
	var modules []bundle.ModuleBuild
	for _, one := range warmed.Modules {
		modules = append(modules, bundle.ModuleBuild{Address: one.Address, Version: one.Version, Digest: one.Digest})
	}
	chosen, err := bundle.Select(ctx, c, builds)
	if err == nil {
		chosen.Modules, err = bundle.SelectModules(ctx, c, modules)
	}
	if err == nil {
		chosen.Clients, err = archivesOf(warmed.Clients)
	}
	return chosen, err
}

func export(ctx context.Context, cmd *cobra.Command, c *cache.Cache, chosen bundle.Selection, target string, asMirror bool) error {
	if asMirror && len(chosen.Modules) > 0 {
		cmd.PrintErrf("Skipped %s: a mirror's layout has no place for modules.\n", quantity.Count(len(chosen.Modules), "module"))
		chosen.Modules = nil
	}
	if asMirror && len(chosen.Published) > 0 {
		cmd.PrintErrf("Skipped %s: a mirror's layout needs a host name, and they have none.\n", countPublished(len(chosen.Published)))
		chosen.Published = nil
	}
	if asMirror && len(chosen.Clients) > 0 {
		cmd.PrintErrf("Skipped %s: a mirror's layout has no place for clients.\n", quantity.Count(len(chosen.Clients), "client"))
		chosen.Clients = nil
	}
	if len(chosen.Packages)+len(chosen.Modules)+len(chosen.Published)+len(chosen.Clients) == 0 {
		return remedy.Add(errors.New("there is nothing to export"), "check --dir and --platform, or name a provider like hashicorp/aws")
	}
	if asMirror {
		if err := bundle.ExportMirror(ctx, c, chosen, target); err != nil {
			return err
		}
	} else {
		digest, err := bundle.Export(ctx, c, chosen, target)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%s  %s\n", digest, target); err != nil {
			return err
		}
	}
	cmd.PrintErrf("Exported %s.\n", andClients(amountWithPublished(len(chosen.Packages), len(chosen.Modules), len(chosen.Published)), len(chosen.Clients)))
	return nil
}
