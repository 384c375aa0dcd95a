package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/orchestrator"
)

func newRun(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- <client arguments>",
		Short: "Run tofu or terraform in every unit, in dependency order",
		Long: `Run tofu or terraform in every unit under --dir, in dependency order,
initialising first where that is needed. One unit alone behaves like the client.

With several, the exit code is 1 if any failed, else 2 if -detailed-exitcode
found changes, else 0. It is 3 if --replan saved a new plan for review.`,
		Example: `  tfcache run -- init
  tfcache run --changed-since main --out-dir plans -- plan
  tfcache run --out-dir plans -- apply`,
		RunE: func(cmd *cobra.Command, args []string) error {
			g.Run.CommandLine = commandLineBefore(args)
			return exitWith(orchestrator.Run(cmd.Context(), g.Options, args))
		},
	}
	flags, o := cmd.Flags(), &g.Run
	flags.SetInterspersed(false) // all from the client's command on is the client's
	g.bindUnits(flags)
	g.bindSources(flags)
	g.bindRules(flags)
	g.bindSigners(flags)
	g.bindForceDestroy(flags)
	g.bindInit(flags)
	g.bindPlan(flags)
	g.bindReports(flags)
	g.bindOutcomes(flags)
	flags.StringVar(&o.OutDir, "out-dir", "", "the `folder` in which plan saves its plans, and from which apply and show take them")
	flags.StringVar(&o.JSONOutDir, "json-out-dir", "", "the `folder` in which plan writes each plan as JSON, for policy and cost tools")
	flags.BoolVar(&o.Replan, "replan", false, "in an apply of saved plans, plan held-back units again, and apply those that change nothing unreviewed")
	flags.BoolVar(&o.NoDestroy, "no-destroy", false, "refuse any plan that deletes or replaces a resource")
	flags.BoolVar(&o.ReportDiffs, "report-diffs", false, "put each changed unit's diff in the Markdown report, with sensitive values masked")
	return cmd
}

// bindOutcomes adds the flags that say how failures are treated, and what is reported.
func (g *globals) bindOutcomes(flags *pflag.FlagSet) {
	o := &g.Run
	flags.BoolVar(&o.Failed, "failed", false, "take the units that failed, or were skipped, waiting or held back, in the last run")
	flags.BoolVar(&o.FailFast, "fail-fast", false, "start nothing new after a failure; running units finish")
	flags.BoolVar(&o.IgnoreErrors, "queue-ignore-errors", false, "run the dependents of a failed unit too, in the same order")
	flags.StringVar(&o.ReportFile, "report-file", "", "write each unit's result and change counts to a .json, .csv or .md `file`")
	flags.StringVar(&o.TraceFile, "trace-file", "", "write a Chrome trace of the run to a `file`")
	flags.BoolVar(&o.Timings, "timings", false, "list the slowest units and phases, and the critical path")
}

// commandLineBefore returns tfcache's own part of the command line, which args end.
func commandLineBefore(args []string) []string {
	own := os.Args[1 : len(os.Args)-len(args)]
	return slices.DeleteFunc(append([]string{"tfcache"}, own...), func(word string) bool { return word == "--" })
}
