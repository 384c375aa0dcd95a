package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/internal/uses"
	"github.com/tfcache/tfcache/orchestrator"
)

func newUses(g *globals) *cobra.Command {
	var question, typed orchestrator.UsesQuestion
	cmd := &cobra.Command{
		Use:   "uses [flags] [address[@constraint]]",
		Short: "List the units that use a provider or a module",
		Long: `List the units in --dir that use a provider or a module, by their lock files and
installed modules. It makes no request, and changes nothing.

With --server, that server answers for all who have used it in the last 90 days.

With rules on the command line, it lists only the uses that those rules would stop.`,
		Example: `  tfcache uses 'hashicorp/aws@< 6'
  tfcache uses --server https://tfcache.example.com terraform-aws-modules/vpc/aws
  tfcache uses --server https://tfcache.example.com --deny-provider 'hashicorp/aws 6.1.0'`,
		Args: func(_ *cobra.Command, args []string) error {
			// Settings are not applied yet. Rules from the environment or a file are in force, and no proposal.
			typed = question
			if len(args) > 1 {
				return remedy.Add(errors.New("uses takes one address"), "put any constraint in the same argument, like 'hashicorp/aws@< 6'")
			}
			return nil
		},
	}
	asJSON, flags, proposed := jsonFlag(cmd), cmd.Flags(), &question.Proposed
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		typed.Match = strings.Join(args, "")
		answer, err := orchestrator.Uses(cmd.Context(), g.Options, typed)
		if err != nil {
			return err
		}
		if answer.Warning != "" {
			g.Log.Warn(usertext.Printable(answer.Warning))
		}
		if *asJSON {
			return printDocument(cmd.OutOrStdout(), answer)
		}
		if len(answer.Uses) == 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), "No use was found.")
			return nil
		}
		return printUses(cmd.OutOrStdout(), answer.Uses, g.Server != nil)
	}
	g.bindUnits(flags)
	flags.StringArrayVar(&proposed.AllowProviders, "allow-provider", nil, "list the providers that no such `rule` would allow")
	flags.StringArrayVar(&proposed.DenyProviders, "deny-provider", nil, "list the providers that this `rule` would stop")
	flags.StringArrayVar(&proposed.AllowModules, "allow-module", nil, "list the modules that no such `rule` would allow")
	flags.StringArrayVar(&proposed.DenyModules, "deny-module", nil, "list the modules that this `rule` would stop")
	return cmd
}

// bindReports adds the flag of a command that tells a server what its units use.
func (g *globals) bindReports(flags *pflag.FlagSet) {
	flags.BoolVar(&g.reportUses, "report-uses", true, `tell --server which versions each unit uses, for "tfcache uses"`)
}

func printUses(out io.Writer, all []uses.Use, ofServer bool) error {
	rows := [][]string{{"UNIT", "ADDRESS", "VERSION"}}
	if ofServer {
		rows = [][]string{{"CALLER", "REPOSITORY", "UNIT", "ADDRESS", "VERSION", "LAST SEEN"}}
	}
	for _, use := range all {
		row := []string{cmp.Or(use.Unit, "(plain client)"), use.Address(), versionOf(use)}
		if ofServer {
			seen := use.LastSeen.Local().Format(time.DateTime)
			if use.Superseded {
				seen += " (has moved on)"
			}
			row = slices.Concat([]string{use.Caller, use.Repository}, row, []string{seen})
		}
		for i, cell := range row {
			row[i] = cmp.Or(usertext.Printable(cell), "-")
		}
		rows = append(rows, row)
	}
	return printTable(out, rows)
}

func versionOf(use uses.Use) string {
	if _, fromRegistry := use.Namespace(); use.Version != "" || !fromRegistry {
		return use.Version
	}
	return "not chosen: " + cmp.Or(use.Constraint, "any")
}
