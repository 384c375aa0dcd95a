package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/cmd/tfcache/internal/settings"
	"github.com/tfcache/tfcache/orchestrator"
)

func newExec(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- <command>",
		Short: "Run any program, such as Terragrunt or make, so that each init beneath it uses the cache",
		Long: `Run any program with shims named tofu and terraform first on its PATH, so that
each init beneath it uses the cache. The streams and the exit code are the
program's own. With --tf-path, that client is also the one that Terragrunt runs.`,
		Example: `  tfcache exec -- terragrunt run --all -- plan
  tfcache exec -- make -j8 init
  tfcache exec -- tofu init`,
		RunE: func(cmd *cobra.Command, args []string) error {
			// The shims log as this process does.
			g.Env = append(os.Environ(), settings.EnvName("log-level")+"="+g.logLevel, settings.EnvName("log-format")+"="+g.logFormat)
			return exitWith(orchestrator.Exec(cmd.Context(), g.Options, args))
		},
	}
	cmd.Flags().SetInterspersed(false) // all from the program's name on is the program's
	g.bindSources(cmd.Flags())
	g.bindRules(cmd.Flags())
	g.bindSigners(cmd.Flags())
	g.bindForceDestroy(cmd.Flags())
	g.bindInit(cmd.Flags())
	g.bindPlan(cmd.Flags())
	g.bindReports(cmd.Flags())
	return cmd
}

// runAsShim does a client's work if this program was started as one.
func runAsShim(ctx context.Context) (isShim bool, err error) {
	// An unknown level still gives a logger. Only a command reports it as an error.
	log, _ := newLogger(os.Getenv(settings.EnvName("log-level")), cmp.Or(os.Getenv(settings.EnvName("log-format")), "text"))
	isShim, exit, err := orchestrator.ShimWithSettings(ctx, log, settingsOfExec)
	return isShim, exitWith(exit, err)
}
