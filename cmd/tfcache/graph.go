package main

import (
	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/cmd/tfcache/internal/settings"
	"github.com/tfcache/tfcache/orchestrator"
)

func newGraph(g *globals) *cobra.Command {
	var format orchestrator.GraphFormat
	var asJSON, typedFormat bool
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Show the units, their order, and the reasons for both",
		Long: `Show why each folder is or is not a unit, where each dependency comes from, and
which reads of remote state could not be traced to a unit. A cycle is printed
after the graph, and gives exit code 1. "--format matrix" lists the chosen units
and environments as a job matrix for GitHub Actions.`,
		Args: func(cmd *cobra.Command, args []string) error {
			// Settings are not applied yet. A typed --format beats a TFCACHE_JSON that is meant for ls.
			typedFormat = cmd.Flags().Changed("format") && !cmd.Flags().Changed("json")
			return cobra.NoArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON && !typedFormat {
				format = orchestrator.GraphJSON
			}
			return orchestrator.Graph(cmd.Context(), g.Options, format)
		},
	}
	g.bindUnits(cmd.Flags())
	cmd.Flags().Var(settings.Choice(&format, orchestrator.GraphText, orchestrator.GraphJSON, orchestrator.GraphDOT, orchestrator.GraphMermaid, orchestrator.GraphMatrix), "format", "the form of the graph")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
