package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/cmd/tfcache/internal/settings"
	"github.com/tfcache/tfcache/internal/remedy"
)

func newRoot(g *globals) *cobra.Command {
	root := &cobra.Command{
		Use:   "tfcache",
		Short: "Download each Terraform or OpenTofu provider once, and link it wherever it is needed",
		Long: `tfcache downloads each Terraform or OpenTofu provider once, verifies it, and
links it into every root module ("unit") that needs it.

Every flag is also the environment variable TFCACHE_<FLAG>, and a key in the HCL
file that --config names, or else in tfcache/config.hcl in your config folder.
A flag beats the environment, which beats the file.`,
		Version:       versionText(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			g.sources = settings.New(cmd.Flags(), os.Getenv, allFlags(cmd.Root()))
			g.sources.Default = settings.UserFile()
			if err := g.sources.Apply(cmd.Context(), cmd.Flags()); err != nil {
				return err
			}
			if err := g.complete(); err != nil {
				return err
			}
			return g.checkRules(cmd.Flags())
		},
	}
	g.bind(root.PersistentFlags())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// The library would quote the whole of a misplaced -var=password=….
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
			name, _, _ := strings.Cut(unknown.GetSpecifiedShortnames(), "=")
			err = fmt.Errorf("unknown flag: -%s", name)
		}
		return remedy.Add(err, fmt.Sprintf("see %q", cmd.CommandPath()+" --help"))
	})
	addGroup(root, "Run a client:", newRun(g), newEach(g), newExec(g), newShims(g), newGraph(g), newDetect(g), newLock(g), newUses(g))
	addGroup(root, "Share a cache:", newServe(g), newConfig(g), newWait(g))
	addGroup(root, "Publish your own:", newPublish(g), newWithdraw(g))
	addGroup(root, "Look after a cache:", newWarm(g), newLs(g), newPrune(g), newVerify(g), newExport(g), newImport(g), newDoctor(g))
	root.AddCommand(newVersion())
	return root
}

// addGroup adds commands that the help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// allFlags lists the flags of a command and all below it.
func allFlags(cmd *cobra.Command) (flags []*pflag.Flag) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flags = append(flags, flag) })
	for _, sub := range cmd.Commands() {
		flags = append(flags, allFlags(sub)...)
	}
	return flags
}
