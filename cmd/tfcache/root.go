package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/internal/settings"
)

func newRoot() *cobra.Command {
	g := &globals{}
	root := &cobra.Command{
		Use:   "tfcache",
		Short: "Download each Terraform or OpenTofu provider once, and link it wherever it is needed",
		Long: `tfcache downloads each Terraform or OpenTofu provider once, verifies it, and
links it into every root module ("unit") that needs it.

Every flag is also the environment variable TFCACHE_<FLAG>, and a key in the HCL
file that --config names. A flag beats the environment, which beats the file.`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			g.sources = settings.New(cmd.Flags(), os.Getenv, flagNames(cmd.Root()))
			if err := g.sources.Apply(cmd.Context(), cmd.Flags()); err != nil {
				return err
			}
			return g.complete()
		},
	}
	g.bind(root.PersistentFlags())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
	})
	root.AddCommand(newServe(g))
	root.AddCommand(newWait(g))
	root.AddCommand(newConfig(g))
	root.AddCommand(newLs(g), newPrune(g), newVerify(g), newExport(g), newImport(g), newDoctor(g))
	root.AddCommand(newVersion())
	root.AddCommand(newRun(g), newGraph(g))
	root.AddCommand(newExec(g), newLock(g), newWarm(g))
	return root
}

// flagNames lists the flags of a command and all below it.
func flagNames(cmd *cobra.Command) (names []string) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	for _, sub := range cmd.Commands() {
		names = append(names, flagNames(sub)...)
	}
	return names
}
