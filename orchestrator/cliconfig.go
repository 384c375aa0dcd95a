package orchestrator

import (
	"context"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// CLIConfig reads the user's CLI config as the client in options would. On a
// machine with no client, and none named, it follows OpenTofu's rules, which
// take in Terraform's files too.
func CLIConfig(ctx context.Context, options Options) (*cliconfig.Config, error) {
	found, err := client.Find(ctx, options.ClientPath, atomicfile.Folder{})
	if err != nil && options.ClientPath != "" {
		return nil, err
	}
	return cliconfig.Load(cliconfig.Options{Terraform: err == nil && !found.OpenTofu, Env: options.Env, WorkDir: options.Dir})
}
