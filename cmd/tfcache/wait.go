package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/ready"
	"github.com/tfcache/tfcache/internal/remedy"
)

func newWait(g *globals) *cobra.Command {
	var file string
	timeout := quantity.Duration(time.Minute)
	cmd := &cobra.Command{
		Use:   "wait [URL | FILE]",
		Short: "Wait until a server is ready, or its ready file appears",
		Long: `Wait until the server at URL is ready, or until FILE exists. With no argument,
wait for --ready-file and --server, whichever are set. Exit 1 after --timeout.`,
		Example: `  tfcache wait https://localhost:8443
  tfcache wait --ready-file /shared/ready --timeout 2m`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			server := g.Server
			if len(args) == 1 && strings.Contains(args[0], "://") {
				file = ""
				if server, err = parseServer(args[0]); err != nil {
					return errors.New("the server's URL must be like https://tfcache.example.com, with no password or query")
				}
			} else if len(args) == 1 {
				server, file = nil, args[0]
			}
			if server == nil && file == "" {
				return remedy.Add(errors.New("nothing to wait for"), "give a server's URL or a file")
			}
			ctx := cmd.Context()
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Duration(timeout))
				defer cancel()
			}
			if file != "" {
				err = ready.File(ctx, file)
			}
			if server != nil && err == nil {
				err = ready.Server(ctx, server)
			}
			if err != nil {
				return remedy.Add(fmt.Errorf("not ready after %s: %w", timeout, err), "check the server's log, or raise --timeout")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&file, "ready-file", "", "the `file` that the server makes when it is ready")
	cmd.Flags().Var(&timeout, "timeout", "how long to wait; 0 waits for ever")
	return cmd
}
