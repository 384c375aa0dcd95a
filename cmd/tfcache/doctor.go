package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator"
)

func newDoctor(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this machine's set-up, and say how to mend it",
		Long: `Check the client, the shims, the CLI config, the cache folder, disk space, the links in the
units under --dir, the bucket, and the server with its certificate. Each finding
has a remedy. Exit 1 if any is a problem; warnings alone give 0.`,
		Args: cobra.NoArgs,
	}
	g.bindDir(cmd.Flags())
	g.bucket().bind(cmd.Flags())
	g.bindInstallClient(cmd.Flags())
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		g.Env = client.Env(os.Environ()).With("PATH", g.usersPath)
		findings, err := orchestrator.Doctor(cmd.Context(), g.Options)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, f := range findings {
			rows = append(rows, []string{string(f.Level), f.Check, usertext.Printable(f.Detail)})
			if f.Remedy != "" {
				rows = append(rows, []string{"", "", "remedy: " + usertext.Printable(f.Remedy)})
			}
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), findings)
		} else {
			err = printTable(cmd.OutOrStdout(), rows)
		}
		if slices.ContainsFunc(findings, func(f orchestrator.Finding) bool { return f.Level == orchestrator.LevelProblem }) {
			return exitWith(1, err)
		}
		return err
	}
	return cmd
}
