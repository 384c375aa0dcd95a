package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/published"
)

func newWithdraw(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "withdraw provider|module ADDRESS VERSION",
		Short: "Take a published version off the server's lists, or put it back",
		Long: `Take a published version off the lists of the server of --server, so that no
range chooses it. Its files stay, and "tfcache run" and "exec" still install it
where it is locked or pinned. The token needs the scope publish:NAMESPACE.`,
		Example: `  tfcache withdraw provider corp/db 1.4.0 --reason "drops indexes" --server https://tf.example.com
  tfcache withdraw module corp/network/aws 2.0.0 --undo --server https://tf.example.com`,
		Args: threeArguments,
	}
	reason := cmd.Flags().String("reason", "", "the `text` that tells users why")
	undo := cmd.Flags().Bool("undo", false, "list the version again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind := published.Kind(args[0])
		if kind != published.Provider && kind != published.Module {
			return fmt.Errorf(`%q is neither "provider" nor "module"`, args[0])
		}
		target, err := g.parseTarget(kind, args[1], args[2])
		if err != nil {
			return err
		}
		server, err := g.publishClient(cmd.Context())
		if err != nil {
			return err
		}
		if _, err := server.SetWithdrawn(cmd.Context(), target.path(), !*undo, *reason); err != nil {
			return err
		}
		outcome := "Withdrew"
		if *undo {
			outcome = "Listed again:"
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s %s/%s %s\n", outcome, g.Server.Host, target.name.Address, target.version)
		return err
	}
	return cmd
}
