package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi"
)

// meansServer reports whether the user means the server's cache and not this machine's.
// A server from the environment or a file is there for run, and says nothing of that.
func meansServer(cmd *cobra.Command, g *globals) bool {
	return g.Server != nil && typed(cmd.Flags(), "server")
}

// refuseServer keeps a command that cannot work on a server's cache from working on
// this machine's in its place.
func refuseServer(cmd *cobra.Command, g *globals, command string) error {
	if !meansServer(cmd, g) {
		return nil
	}
	return remedy.Add(fmt.Errorf("%s works on a cache folder or a bucket, and cannot work on the server %s", command, g.Server.Host),
		"run it with the server's --cache-dir or --storage, or leave out --server to use this machine's cache")
}

// serverClient calls --server with the user's token for it.
func (g *globals) serverClient(ctx context.Context) (serverapi.Client, error) {
	config, err := g.cliConfig(ctx)
	if err != nil {
		return serverapi.Client{}, err
	}
	return serverapi.As(ctx, config, g.Server)
}
