package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/upstream"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

func newVerify(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Hash everything in the cache again, and name what is damaged",
		Long: `Hash every archive and unpacked file again, and check every signature, in the
cache folder and in the bucket of --storage. Exit 1 if anything is damaged.

--repair takes a sound copy from the folder or the bucket, or else fetches one
with your CLI config's mirrors and credentials. What no source has any more is
removed. Exit 0 if all was repaired.

What is published is checked too. It is the only copy, so --repair leaves it
alone; import a backup, or publish the same files again.`,
		Args: cobra.NoArgs,
	}
	g.bucket().bind(cmd.Flags())
	repair := cmd.Flags().Bool("repair", false, "fetch or rebuild what is damaged")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// A repair fetches from the server.
		if err := refuseServer(cmd, g, "verify"); err != nil && !*repair {
			return err
		}
		return withCache(cmd, g, func(ctx context.Context, c *cache.Cache) error {
			audit, err := upkeep.Verify(ctx, c)
			if err != nil {
				return fmt.Errorf("the cache could not be checked: %w", err)
			}
			own, err := verifyPublished(ctx, cmd, c)
			if err != nil {
				return err
			}
			var failures []error
			if *repair {
				config := func() (*cliconfig.Config, error) { return g.cliConfig(ctx) }
				options := upstream.Options{Client: registry.Options{UserAgent: g.UserAgent, Log: g.Log}, Server: g.Server}
				failures = upkeep.Repair(ctx, c, audit.Damage, upstream.ForRepair(config, options))
			}
			return reportAudit(cmd, audit, failures, own, *asJSON)
		})
	}
	return cmd
}

// reportAudit takes the result of each repair, or nil if none was tried. own is the
// damage to what is published.
func reportAudit(cmd *cobra.Command, audit upkeep.Audit, failures []error, own []published.Damage, asJSON bool) (err error) {
	type line struct {
		packageName
		Place    string `json:"place"`
		Problem  string `json:"problem"`
		Repaired bool   `json:"repaired"`
		Error    string `json:"error,omitempty"`
	}
	var lines []line
	var text strings.Builder
	for i, damage := range audit.Damage {
		l := line{packageName: nameOf(damage.Package), Place: damage.Place, Problem: damage.Problem}
		if l.Provider != "" {
			text.WriteString(damage.Package.String() + ": ")
		}
		if client := damage.Client.Archive; client.Product != "" {
			l.packageName = nameOfClient(client)
			text.WriteString(client.String() + ": ")
		}
		if len(damage.Modules) > 0 {
			l.packageName = nameOfModule(damage.Modules[0])
			text.WriteString("module " + damage.Modules[0].String() + ": ")
		}
		fmt.Fprintf(&text, "%s\n  at %s\n", usertext.Printable(l.Problem), l.Place)
		if failures != nil && failures[i] != nil {
			l.Error = failures[i].Error()
			fmt.Fprintf(&text, "  cannot repair: %s\n", l.Error)
		} else if failures != nil {
			l.Repaired = true
			text.WriteString("  repaired\n")
		}
		lines = append(lines, l)
	}
	for _, damage := range own {
		lines = append(lines, line{packageName: nameOfPublished(damage.Entry), Place: damage.Place, Problem: damage.Problem, Error: errOnlyCopy.Error()})
		fmt.Fprintf(&text, "published %s %s: %s\n  at %s\n", damage.Name, damage.Version, usertext.Printable(damage.Problem), damage.Place)
	}
	if asJSON {
		err = printJSON(cmd.OutOrStdout(), lines)
	} else {
		_, err = fmt.Fprint(cmd.OutOrStdout(), text.String())
	}

	left := len(slices.DeleteFunc(lines, func(l line) bool { return l.Repaired })) - len(own)
	cmd.PrintErrf("Checked %s (%s): ", andClients(amountOf(audit.Packages, audit.Modules), audit.Clients), quantity.Size(audit.Bytes))
	switch {
	case len(audit.Damage) == 0 && len(own) > 0:
		cmd.PrintErrln("the cache is sound.")
	case len(audit.Damage) == 0:
		cmd.PrintErrln("nothing is damaged.")
	case failures == nil:
		cmd.PrintErrf("%s; run \"tfcache verify --repair\".\n", quantity.Count(left, "fault"))
	default:
		cmd.PrintErrf("%d of %s repaired.\n", len(audit.Damage)-left, quantity.Count(len(audit.Damage), "fault"))
	}
	if len(own) > 0 {
		cmd.PrintErrf("What is published has %s: %s.\n", quantity.Count(len(own), "fault"), errOnlyCopy)
	}
	return exitWith(min(left+len(own), 1), err)
}
