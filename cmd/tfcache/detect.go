package main

import (
	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/orchestrator"
)

func newDetect(g *globals) *cobra.Command {
	var options orchestrator.DetectOptions
	cmd := &cobra.Command{
		Use:   "detect",
		Short: "Print the tfcache.hcl that an estate needs",
		Long: `Look for environments, backend files, var files, workspaces and Terragrunt's
folders, and print a tfcache.hcl that describes them. Its comments give the
reasons, and say what is left to do by hand.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return orchestrator.Detect(cmd.Context(), g.Options, options)
		},
	}
	g.bindDir(cmd.Flags())
	cmd.Flags().BoolVar(&options.Write, "write", false, "save it in the estate's root, unless there is one")
	return cmd
}
