package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/orchestrator"
	"github.com/tfcache/tfcache/registry"
)

const modulesWarning = `warning: under these host blocks the client sends the public registry's token, if it has one, to the server, and never the server's own.
If the server needs a token, give it as TF_TOKEN_registry_opentofu_org or TF_TOKEN_registry_terraform_io; commands that go to the registry itself then send it there too.`

func newConfig(g *globals) *cobra.Command {
	var (
		server cliconfig.Server
		hosts  []string
		write  bool
	)
	cmd := &cobra.Command{
		Use:   "config --server URL",
		Short: "Print or write the CLI config that points a plain client at a server",
		Long: `Print the CLI config that makes tofu or terraform get its providers from a
tfcache server.

--write merges it into the file that the client reads, keeping a backup and all
else in the file. The server gets only what the client would have fetched
directly, so your own mirrors and exclusions still hold. Running it again
replaces what it wrote before. It then tries the server, and names any step
that is left: trusting its certificate, or getting a token.`,
		Example: "  tfcache config --server https://tfcache.example.com --write",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			server.URL = g.Server
			if server.URL == nil {
				return errors.New("give the server's address, like --server https://tfcache.example.com")
			}
			for _, name := range hosts {
				host, err := hostname.Parse(name)
				if err != nil {
					return fmt.Errorf("--allow-host %q is not a hostname: %w", name, err)
				}
				server.Hosts = append(server.Hosts, host)
			}
			text, err := server.Text()
			if err != nil {
				return err
			}
			if server.Modules {
				cmd.PrintErrln(modulesWarning)
			}
			if write {
				return writeConfig(cmd, g, server)
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
	cmd.Flags().BoolVar(&write, "write", false, "merge it into your own CLI config, keeping a backup")
	cmd.Flags().BoolVar(&server.Modules, "modules", false, "also get the public registries' modules from the server, which then receives their tokens")
	cmd.Flags().StringSliceVar(&hosts, "allow-host", []string{registry.OpenTofuHost.String(), registry.TerraformHost.String()}, "a registry `host` that the server answers for")
	return cmd
}

func (g *globals) cliConfig(ctx context.Context) (*cliconfig.Config, error) {
	return orchestrator.CLIConfig(ctx, orchestrator.Options{ClientPath: g.ClientPath})
}

func writeConfig(cmd *cobra.Command, g *globals, server cliconfig.Server) error {
	config, err := g.cliConfig(cmd.Context())
	if err != nil {
		return err
	}
	for _, warning := range config.Warnings() {
		cmd.PrintErrln("warning:", warning)
	}
	written, err := config.Write(server)
	if err != nil {
		return err
	}
	outcome := written.Path + " already uses the server"
	if written.Changed {
		outcome = "Wrote " + written.Path
		for _, note := range written.Notes {
			cmd.PrintErrln("note:", note)
		}
	}
	if written.Backup != "" {
		outcome += "; the file as it was is in " + written.Backup
	}
	if _, err = fmt.Fprintln(cmd.OutOrStdout(), outcome); err != nil || g.Offline {
		return err
	}
	api, err := serverapi.As(cmd.Context(), config, server.URL)
	if err != nil {
		cmd.PrintErrln("warning:", err)
	}
	for _, step := range remainingSteps(cmd.Context(), api, filepath.Dir(written.Path)) {
		cmd.PrintErrln("next:", step)
	}
	return nil
}
