package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

func newPrune(g *globals) *cobra.Command {
	var (
		options upkeep.PruneOptions
		age     quantity.Duration
	)
	cmd := &cobra.Command{
		Use:   "prune [ADDRESS[@VERSION]...]",
		Short: "Remove the least recently used packages, or those that are named",
		Long: `Remove what has not been used for --older-than, then the least recently used
until the rest fits in --max-size. What a unit still links or a run is using
stays, unless --force is given. It is safe beside running units and servers.

With addresses, remove those providers and modules instead: one version, or all.
An address with no host is on both public registries. For a git module, VERSION
is a ref or a commit. Units keep the unpacked files that they link, unless
--force is given. The clients' addresses are terraform and opentofu.
Exit 1 if an address matches nothing. What is published is never removed;
see "tfcache withdraw".

With --storage, packages leave the bucket as well as the cache folder, and
--max-size on the command line measures the bucket. From the environment or a
file it is the folder's bound, and is not applied to a bucket.`,
		Example: `  tfcache prune --max-size 10GB --older-than 30d --dry-run
  tfcache prune hashicorp/null@3.2.4 terraform-aws-modules/vpc/aws`,
	}
	flags := cmd.Flags()
	g.bucket().bind(flags)
	maxSizeFlag(flags, &g.MaxSize)
	flags.Var(&age, "older-than", "remove what has not been used for this long, like 30d")
	flags.BoolVar(&options.DryRun, "dry-run", false, "say what would be removed, and remove nothing")
	flags.BoolVar(&options.Force, "force", false, "also remove what units link and runs are using")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, addresses []string) error {
		if err := refuseServer(cmd, g, "prune"); err != nil {
			return err
		}
		if len(addresses) > 0 {
			if typed(flags, "max-size") || typed(flags, "older-than") {
				return remedy.Add(errors.New("an address is removed whatever its size or age"), "leave out --max-size and --older-than, or the address")
			}
			return pruneNamed(cmd, g, addresses, options, *asJSON)
		}
		// A shared setting of 0 means "no bound" to the other commands.
		if typed(flags, "max-size") || g.MaxSize > 0 && g.Storage.URL == "" {
			options.MaxSize = &g.MaxSize
		}
		if flags.Changed("older-than") {
			options.UnusedSince = time.Now().Add(-time.Duration(age))
		} else if options.MaxSize == nil {
			return errors.New("say what to remove with an address, --max-size or --older-than; --max-size 0 takes all that no unit links")
		}
		return withCache(cmd, g, func(ctx context.Context, c *cache.Cache) error {
			pruned, err := upkeep.Prune(ctx, c, options)
			err = errors.Join(err, printRemoved(cmd, pruned.Removed, *asJSON))
			if err == nil {
				cmd.PrintErr(pruneSummary(pruned, options, "Kept"))
			}
			return err
		})
	}
	return cmd
}

func pruneNamed(cmd *cobra.Command, g *globals, addresses []string, options upkeep.PruneOptions, asJSON bool) error {
	var names []upkeep.Name
	for _, address := range addresses {
		name, err := upkeep.ParseName(address)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	return withCache(cmd, g, func(ctx context.Context, c *cache.Cache) error {
		pruned, err := upkeep.Remove(ctx, c, names, options)
		err = errors.Join(err, printRemoved(cmd, pruned.Removed, asJSON))
		if err == nil || len(pruned.Removed) > 0 {
			cmd.PrintErr(pruneSummary(pruned, options, "Kept the unpacked files of"))
		}
		return err
	})
}

// typed reports whether a flag was on the command line itself.
func typed(flags *pflag.FlagSet, name string) (found bool) {
	flags.Visit(func(flag *pflag.Flag) { found = found || flag.Name == name })
	return found
}

func printRemoved(cmd *cobra.Command, removed []upkeep.PrunedArchive, asJSON bool) error {
	type line struct {
		Packages []packageName   `json:"packages"`
		Module   bool            `json:"module,omitempty"`
		Digest   registry.Digest `json:"sha256"`
		Size     int64           `json:"size"`
		LastUsed time.Time       `json:"last_used"`
	}
	var lines []line
	var rows [][]string
	for _, archive := range removed {
		l, names := line{[]packageName{}, archive.Module, archive.Digest, archive.Size, archive.LastUse.UTC()}, []string{}
		for _, pkg := range archive.Packages {
			l.Packages, names = append(l.Packages, nameOf(pkg)), append(names, pkg.String())
		}
		for _, module := range archive.Modules {
			l.Packages, names = append(l.Packages, nameOfModule(module)), append(names, "module "+module.String())
		}
		for _, client := range archive.Clients {
			l.Packages, names = append(l.Packages, nameOfClient(client)), append(names, client.String())
		}
		switch {
		case len(names) > 0:
		case archive.Module:
			names = append(names, fmt.Sprintf("module archive %.12s", archive.Digest))
		case archive.PublishedCopy:
			names = append(names, fmt.Sprintf("local copy of published archive %.12s", archive.Digest))
		default:
			names = append(names, fmt.Sprintf("unpacked files %.12s", archive.Digest))
		}
		lines, rows = append(lines, l), append(rows, []string{strings.Join(names, ", "), quantity.Size(archive.Size).String(), daysAgo(archive.LastUse)})
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), lines)
	}
	return printTable(cmd.OutOrStdout(), rows)
}

// pruneSummary puts lead before what was spared.
func pruneSummary(pruned upkeep.Pruned, options upkeep.PruneOptions, lead string) string {
	amount := func(archives []upkeep.PrunedArchive) string {
		var size int64
		var modules, clients int
		for _, archive := range archives {
			size += archive.Size
			if archive.Module {
				modules++
			} else if len(archive.Clients) > 0 {
				clients++
			}
		}
		return fmt.Sprintf("%s (%s)", andClients(amountOf(len(archives)-modules-clients, modules), clients), quantity.Size(size))
	}
	verb := "Removed"
	if options.DryRun {
		verb = "Would remove"
	}
	text := fmt.Sprintf("%s %s, leaving %s.\n", verb, amount(pruned.Removed), quantity.Size(pruned.Left))
	var spared []string
	if len(pruned.Linked) > 0 {
		spared = append(spared, amount(pruned.Linked)+" linked by units")
	}
	if len(pruned.InUse) > 0 {
		spared = append(spared, amount(pruned.InUse)+" in use")
	}
	if len(spared) == 0 {
		return text
	}
	if options.MaxSize != nil && pruned.Left > *options.MaxSize {
		lead = fmt.Sprintf("That is over --max-size %s, because of", quantity.Size(*options.MaxSize))
	}
	return text + fmt.Sprintf("%s %s; --force removes those too.\n", lead, strings.Join(spared, " and "))
}
