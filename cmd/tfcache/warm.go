package main

import (
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/orchestrator"
	"github.com/tfcache/tfcache/registry"
)

func newWarm(g *globals) *cobra.Command {
	var (
		platforms platformFlag
		warm      orchestrator.WarmOptions
		asJSON    bool
	)
	cmd := &cobra.Command{
		Use:   "warm [flags] [folder | lock file | address[@constraint]]...",
		Short: "Fill the cache ahead of need",
		Long: `Fetch what the units in --dir need, or what the given folders, lock files and
addresses name. It changes nothing in any unit.

With --server, that server fetches the providers into its own cache.`,
		Example: `  tfcache warm
  tfcache warm 'hashicorp/aws@~> 6.0' --platform linux_amd64,linux_arm64
  tfcache warm --server https://tfcache.example.com --no-wait app/.terraform.lock.hcl`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if warm.Platforms, err = platforms.parse(); err != nil {
				return err
			}
			warm.Targets, warm.OnServer = args, g.Server != nil
			warmed, err := orchestrator.Warm(cmd.Context(), g.Options, warm)
			g.warnOfLacks(warmed.Lacks)
			return errors.Join(err, printWarmed(cmd.OutOrStdout(), warmed, asJSON))
		},
	}
	flags := cmd.Flags()
	g.bindUnits(flags)
	g.bindSources(flags)
	g.bindRules(flags)
	platforms.bind(flags)
	flags.BoolVar(&warm.NoWait, "no-wait", false, "with --server, print the job's URL and return at once")
	flags.BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func (g *globals) warnOfLacks(lacks []string) {
	for _, lack := range lacks {
		g.Log.Warn("not fetched: " + lack)
	}
}

func printWarmed(out io.Writer, warmed orchestrator.Warmed, asJSON bool) error {
	type line struct {
		packageName
		Digest registry.Digest `json:"sha256,omitzero"`
		Size   int64           `json:"size"`
	}
	document := struct {
		Packages []line `json:"packages"`
		Modules  []line `json:"modules,omitempty"`
		Clients  []line `json:"clients,omitempty"`
		Job      string `json:"job,omitempty"`
	}{Packages: []line{}}
	for _, one := range warmed.Packages {
		document.Packages = append(document.Packages, line{nameOf(one.Package), one.Digest, one.Size})
	}
	for _, one := range warmed.Modules {
		document.Modules = append(document.Modules, line{packageName{Module: one.Address, Version: one.Version}, one.Digest, one.Size})
	}
	for _, one := range warmed.Clients {
		document.Clients = append(document.Clients, line{packageName{Client: one.Name, Version: one.Version, Platform: one.Platform.String()}, one.Digest, one.Size})
	}
	var rows [][]string
	for _, l := range slices.Concat(document.Packages, document.Modules, document.Clients) {
		rows = append(rows, append(l.cells(), quantity.Size(l.Size).String()))
	}
	if warmed.Job != nil {
		document.Job = warmed.Job.String()
		rows = [][]string{{document.Job}}
	}
	if !asJSON {
		return printTable(out, rows)
	}
	return printDocument(out, document)
}
