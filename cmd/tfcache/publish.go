package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/published/dist"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/usertext"
)

func newPublish(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish",
		Short: "Publish a version of your own provider or module to a server",
		Long: `Publish a version to the server of --server, which is then its registry. The
token for that host, from the CLI config or TF_TOKEN_<host>, needs the scope
publish:NAMESPACE.

A version never changes: publishing the same files again succeeds, and others
are refused. "tfcache withdraw" takes one off the lists.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New(`say what to publish: "tfcache publish provider" or "tfcache publish module"`)
		},
	}
	cmd.AddCommand(newPublishProvider(g), newPublishModule(g))
	return cmd
}

func newPublishProvider(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "provider NAMESPACE/TYPE VERSION FOLDER --key FILE",
		Short: "Publish a provider's signed release",
		Long: `Publish a provider from the folder that goreleaser wrote: a zip file for each
platform, SHA256SUMS, its signature, and the manifest if there is one. All else
in the folder is passed over. The server verifies the signature and every
checksum before the version shows.`,
		Example: "  tfcache publish provider corp/db 1.4.0 dist/ --key key.asc --server https://tf.example.com",
		Args:    threeArguments,
	}
	key := cmd.Flags().String("key", "", "the `file` with the public key of whoever signed the release")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := g.parseTarget(published.Provider, args[0], args[1])
		if err != nil {
			return err
		}
		if *key == "" {
			return remedy.Add(errors.New("--key is missing"), `give a file with the signer's public key, as "gpg --armor --export KEY_ID" prints it`)
		}
		release, err := dist.ReadRelease(args[2], *key, target.name, target.version)
		if err != nil {
			return err
		}
		return g.publish(cmd, target, release, *asJSON)
	}
	return cmd
}

func newPublishModule(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "module NAMESPACE/NAME/SYSTEM VERSION FOLDER",
		Short: "Publish a module's folder",
		Long: `Publish a module from its folder, less .git, .terraform, state files, and what
.terraformignore and .gitignore name.`,
		Example: "  tfcache publish module corp/network/aws 2.0.0 ./network --server https://tf.example.com",
		Args:    threeArguments,
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "list the files that would be published, and send nothing")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := g.parseTarget(published.Module, args[0], args[1])
		if err != nil {
			return err
		}
		module, err := dist.ReadModule(args[2])
		if err != nil {
			return err
		}
		if len(module.LeftOut) > 0 {
			shown, more := module.LeftOut, ""
			if most := 10; len(shown) > most && !*dryRun {
				shown, more = shown[:most], fmt.Sprintf(" and %d more", len(shown)-most)
			}
			cmd.PrintErrf("Left out: %s%s\n", usertext.Printable(strings.Join(shown, ", ")), more)
		}
		switch {
		case !*dryRun:
			return g.publish(cmd, target, module, *asJSON)
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), module.Files)
		}
		var rows [][]string
		for _, file := range module.Files {
			rows = append(rows, []string{usertext.Printable(file)})
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}

func threeArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 3 {
		return nil
	}
	return remedy.Add(fmt.Errorf("this takes 3 arguments, and not %d", len(args)), "write it as "+cmd.UseLine())
}

// publishTarget is the version that a command publishes or withdraws.
type publishTarget struct {
	name    published.Name
	version published.Version
}

func (t publishTarget) path() string { return t.name.Path() + "/" + string(t.version) }

// parseTarget also takes an address that begins with the server's own host, as a configuration has it.
func (g *globals) parseTarget(kind published.Kind, address, version string) (target publishTarget, err error) {
	if g.Server != nil {
		address = strings.TrimPrefix(address, g.Server.Host+"/")
	}
	if target.name, err = published.ParseName(kind, address); err != nil {
		return target, err
	}
	target.version, err = published.ParseVersion(version)
	return target, err
}

// publishClient calls the server with the user's token for its host.
func (g *globals) publishClient(ctx context.Context) (serverapi.Client, error) {
	if g.Server == nil {
		return serverapi.Client{}, errors.New("give the server's address, like --server https://tf.example.com")
	}
	if g.Offline {
		return serverapi.Client{}, errors.New("this needs the server, and --offline forbids requests")
	}
	return g.serverClient(ctx)
}

func (g *globals) publish(cmd *cobra.Command, target publishTarget, upload serverapi.Upload, asJSON bool) error {
	ctx, stop := interruptible(cmd.Context())
	defer stop()
	server, err := g.publishClient(ctx)
	if err != nil {
		return err
	}
	result, err := server.Publish(ctx, target.path(), upload)
	if err != nil {
		return err
	}
	if result.Withdrawn {
		cmd.PrintErrln(`This version is withdrawn, and stays so until "tfcache withdraw --undo".`)
	}
	if result.Notice != "" {
		cmd.PrintErrln(usertext.Printable(result.Notice))
	}
	if asJSON {
		return printDocument(cmd.OutOrStdout(), result)
	}
	outcome, details := "Published", quantity.Size(result.Size).String()
	if !result.Created {
		outcome = "Already published, with the same bytes:"
	}
	if result.Signer != "" {
		details = fmt.Sprintf("%s, %s, signed by %s", quantity.Count(len(result.Platforms), "platform"), details, usertext.Printable(result.Signer))
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s %s/%s %s (%s)\n", outcome, g.Server.Host, target.name.Address, target.version, details)
	return err
}
