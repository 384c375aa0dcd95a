package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/orchestrator"
)

func newLock(g *globals) *cobra.Command {
	var (
		platforms platformFlag
		lock      orchestrator.LockOptions
	)
	cmd := &cobra.Command{
		Use:   "lock [flags]",
		Short: "Make every unit's lock file cover the given platforms",
		Long: `Give every unit the lock file that the client's "providers lock" would write,
downloading each package once for the whole estate. It needs no init.

With --modules, also write tfcache.lock.hcl, which holds each remote module to one
version, commit and content. A unit that has that file keeps it up to date without
the flag.`,
		Example: `  tfcache lock --platform linux_amd64 --platform darwin_arm64
  tfcache lock --platform linux_amd64,darwin_arm64 --upgrade
  tfcache lock --platform linux_amd64,darwin_arm64 --upgrade hashicorp/aws
  tfcache lock --platform linux_amd64,darwin_arm64 --check
  tfcache lock --modules
  tfcache lock --upgrade module.network`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			// "--upgrade a/b" names a provider, and "module.a" a module. No provider's name has the "_" of a platform's.
			args = slices.DeleteFunc(args, func(word string) bool {
				isName := lock.Upgrade && (strings.Contains(word, "/") || strings.HasPrefix(word, "module.") || !strings.Contains(word, "_"))
				if isName {
					upgradeFlag{&lock}.add(word)
				}
				return isName
			})
			if len(args) > 0 && len(platforms) == 0 {
				return remedy.Add(fmt.Errorf("lock takes no argument like %q", args[0]), "choose units with --dir or --filter, and platforms with --platform")
			}
			// "--platform a b" names two.
			if lock.Platforms, err = append(platforms, args...).parse(); err != nil {
				return err
			}
			return exitWith(orchestrator.Lock(cmd.Context(), g.Options, lock))
		},
	}
	flags := cmd.Flags()
	g.bindUnits(flags)
	g.bindSources(flags)
	g.bindRules(flags)
	g.bindSigners(flags)
	platforms.bind(flags)
	flags.VarPF(upgradeFlag{&lock}, "upgrade", "", "move each provider and locked module, or only those named after this flag, to the newest version that its constraints allow").NoOptDefVal = "true"
	flags.BoolVar(&lock.Modules, "modules", false, "also lock every remote module, in tfcache.lock.hcl")
	flags.BoolVar(&lock.Check, "check", false, "write nothing, and fail if a lock file would change")
	flags.BoolVar(&lock.JSON, "json", false, "print the result as JSON")
	return cmd
}

// upgradeFlag is a switch that also takes providers, as in --upgrade=hashicorp/aws.
type upgradeFlag struct{ lock *orchestrator.LockOptions }

func (f upgradeFlag) Set(text string) error {
	if on, err := strconv.ParseBool(text); err == nil {
		f.lock.Upgrade = on
	} else {
		f.add(text)
	}
	return nil
}

func (f upgradeFlag) add(providers string) {
	f.lock.Upgrade, f.lock.UpgradeOnly = true, append(f.lock.UpgradeOnly, strings.Split(providers, ",")...)
}

func (f upgradeFlag) String() string { return strconv.FormatBool(f.lock.Upgrade) }

func (upgradeFlag) Type() string { return "bool" }

// IsBoolFlag keeps the help from showing a default.
func (upgradeFlag) IsBoolFlag() bool { return true }
