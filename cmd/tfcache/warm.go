package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/orchestrator"
	"github.com/tfcache/tfcache/registry"
)

func newWarm(g *globals) *cobra.Command {
	var (
		shared    runnerFlags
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
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := shared.options(g)
			if err != nil {
				return err
			}
			if warm.Platforms, err = platforms.parse(); err != nil {
				return err
			}
			warm.Targets, warm.OnServer = args, g.server != nil
			warmed, err := orchestrator.Warm(cmd.Context(), options, warm)
			if asJSON {
				return errors.Join(err, printWarmedJSON(cmd.OutOrStdout(), warmed))
			}
			return errors.Join(err, printWarmed(cmd.OutOrStdout(), warmed))
		},
	}
	flags := cmd.Flags()
	shared.bindUnits(flags)
	shared.bindSources(flags)
	platforms.bind(flags)
	flags.BoolVar(&warm.NoWait, "no-wait", false, "with --server, print the job's URL and return at once")
	flags.BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func printWarmed(out io.Writer, warmed orchestrator.Warmed) error {
	if warmed.Job != nil {
		_, err := fmt.Fprintln(out, warmed.Job)
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, one := range warmed.Packages {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", one.Package.Provider, one.Package.Version, one.Package.Platform, quantity.Size(one.Size))
	}
	for _, one := range warmed.Modules {
		fmt.Fprintf(table, "%s\t%s\tmodule\t%s\n", one.Address, one.Version, quantity.Size(one.Size))
	}
	return table.Flush()
}

func printWarmedJSON(out io.Writer, warmed orchestrator.Warmed) error {
	type row struct {
		Provider string            `json:"provider"`
		Version  string            `json:"version"`
		Platform registry.Platform `json:"platform"`
		Digest   registry.Digest   `json:"digest,omitzero"`
		Size     int64             `json:"size"`
	}
	document := struct {
		Packages []row                       `json:"packages"`
		Modules  []orchestrator.WarmedModule `json:"modules,omitempty"`
		Job      string                      `json:"job,omitempty"`
	}{Packages: []row{}, Modules: warmed.Modules}
	for _, one := range warmed.Packages {
		document.Packages = append(document.Packages, row{one.Package.Provider.String(), one.Package.Version.String(), one.Package.Platform, one.Digest, one.Size})
	}
	if warmed.Job != nil {
		document.Job = warmed.Job.String()
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}
