package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/cmd/tfcache/internal/settings"
	"github.com/tfcache/tfcache/internal/shimfolder"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator"
)

func newShims(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shims",
		Short: "Install or remove lasting tofu and terraform commands that use the cache",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "install [FOLDER]",
		Short: "Make tofu and terraform commands that use the cache, and say how to put them on PATH",
		Long: `Make commands named tofu and terraform that do what the shims of exec do, and
then run the next client of that name on PATH. They take the settings of exec
from the environment and from your config file. No other file is replaced.

The default folder is ~/.local/share/tfcache/shims, or on Windows
%LocalAppData%\tfcache-shims.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return installShims(cmd, args, g.usersPath) },
	}, &cobra.Command{
		Use:   "remove [FOLDER]",
		Short: "Remove the shims from a folder, or else from the default one and all on PATH",
		Args:  cobra.MaximumNArgs(1),
		// It reads no settings, so that it works even if they are broken.
		PersistentPreRun: func(*cobra.Command, []string) {},
		RunE:             func(cmd *cobra.Command, args []string) error { return removeShims(cmd, args, g.usersPath) },
	})
	return cmd
}

func installShims(cmd *cobra.Command, args []string, path string) error {
	dir, err := shimfolder.Default()
	if len(args) > 0 {
		dir, err = filepath.Abs(args[0])
	}
	if err != nil {
		return err
	}
	starter, err := shimfolder.NewStarter()
	if err != nil {
		return err
	}
	if err := shimfolder.Install(dir, starter); err != nil {
		return err
	}
	advice := "They are first on your PATH."
	if shimfolder.Status(dir, path) != nil {
		advice = pathAdvice(runtime.GOOS, os.Getenv("SHELL"), dir)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Installed tofu and terraform in %s.\n%s\nThey take their settings from TFCACHE_ variables and from %s.\n",
		usertext.Printable(dir), advice, usertext.Printable(settings.UserFile()))
	return err
}

// pathAdvice says how to put a folder first on PATH in the user's shell.
func pathAdvice(system, shell, dir string) string {
	const add = "To put them first on PATH, add this to %s, after any version manager's lines:\n\n  %s\n"
	switch name := filepath.Base(shell); {
	case system == "windows":
		quoted := "'" + strings.ReplaceAll(dir, "'", "''") + ";'"
		return "To put them on PATH, run this in PowerShell, and open a new terminal:\n\n  [Environment]::SetEnvironmentVariable('Path', " +
			quoted + " + [Environment]::GetEnvironmentVariable('Path', 'User'), 'User')\n"
	case name == "fish":
		return fmt.Sprintf(add, "~/.config/fish/config.fish", usertext.ShellLine("fish_add_path", "--move", "--path", dir))
	case name == "zsh" || name == "bash":
		return fmt.Sprintf(add, "~/."+name+"rc", `export PATH=`+usertext.ShellLine(dir)+`:"$PATH"`)
	}
	return fmt.Sprintf(add, "~/.profile", `export PATH=`+usertext.ShellLine(dir)+`:"$PATH"`)
}

func removeShims(cmd *cobra.Command, dirs []string, path string) (failures error) {
	if len(dirs) == 0 {
		dirs = shimfolder.Installed(path)
	}
	if len(dirs) == 0 {
		cmd.PrintErrln("There are no shims on PATH or in the default folder. If you installed them elsewhere, name that folder.")
	}
	for _, dir := range dirs {
		left, err := shimfolder.Remove(dir)
		for _, program := range left {
			cmd.PrintErrf("Left %s, which is no longer tfcache's.\n", usertext.Printable(program))
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			cmd.PrintErrf("There are no shims in %s.\n", usertext.Printable(dir))
		case err != nil:
			failures = errors.Join(failures, err)
		default:
			cmd.PrintErrf("Removed the shims from %s. A shell that is open may need \"hash -r\".\n", usertext.Printable(dir))
		}
	}
	return failures
}

// settingsOfExec returns what "tfcache exec" would go by with no flags. An installed
// shim takes that, so every setting that exec has reaches it too.
func settingsOfExec(ctx context.Context) (orchestrator.Options, error) {
	g := &globals{}
	root := newRoot(g)
	exec, _, err := root.Find([]string{"exec"})
	if err == nil {
		err = exec.ParseFlags(nil) // this adds the flags that every command takes
	}
	if err == nil {
		exec.SetContext(ctx)
		err = root.PersistentPreRunE(exec, nil)
	}
	return g.Options, err
}
