package main

import (
	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/orchestrator"
)

func newEach(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "each [flags] -- <command>",
		Short: "Run any command in every unit, in dependency order",
		Long: `Run a command in the folder of every unit under --dir, with the choice of units,
the order and the summary of "tfcache run". It initialises nothing.

The command gets the unit's env and hooks from tfcache.hcl, and TFCACHE_UNIT.
With several units, the exit code is 1 if it failed in any.`,
		Example: `  tfcache each -- tflint
  tfcache each --changed-since main --queue-ignore-errors -- trivy config .
  tfcache each -- sh -c 'terraform-docs markdown . > README.md'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			g.Run.CommandLine = commandLineBefore(args)
			return exitWith(orchestrator.Each(cmd.Context(), g.Options, args))
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // all from the command's name on is the command's
	g.bindUnits(flags)
	g.bindInstallClient(flags)
	g.bindOutcomes(flags)
	return cmd
}
