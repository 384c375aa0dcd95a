package orchestrator

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/changes"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
	"github.com/tfcache/tfcache/orchestrator/internal/runner"
)

// keepChanged narrows targets by ChangedSince, and tells the user what is taken in doubt and what is removed.
func (o Options) keepChanged(ctx context.Context, e *estate.Estate, targets []*estate.Target) ([]*estate.Target, *changes.Changes, error) {
	options := changes.Options{Ref: o.ChangedSince, Env: o.Env, Choose: o.chooseEarlier}
	for _, output := range []string{o.Run.ReportFile, o.Run.TraceFile, o.Run.OutDir, o.Run.JSONOutDir} {
		if path, err := filepath.Abs(output); output != "" && err == nil {
			options.Outputs = append(options.Outputs, path)
		}
	}
	changed, err := changes.Since(ctx, e, options)
	if err != nil {
		return nil, nil, fmt.Errorf("--changed-since: %w", err)
	}
	say := func(text string) { fmt.Fprintln(o.Stderr, usertext.Printable(text)) }
	if changed.Warning != "" {
		say("Warning: " + changed.Warning)
	}
	for _, target := range targets {
		if why := changed.Untraced[target]; why != "" {
			say(target.Name + " is taken, as its inputs cannot be traced: " + why)
		}
	}
	for _, removed := range changed.Removed {
		say(removed.Name + " is removed, but its resources are not. To destroy them:")
		say("  " + removed.Destroy)
	}
	return slices.DeleteFunc(targets, func(t *estate.Target) bool { return !changed.Taken[t] }), changed, nil
}

// chooseEarlier applies Filters and Environments to the estate as it was. There, one
// that matches nothing is no mistake: it names something that is new.
func (o Options) chooseEarlier(earlier *estate.Estate) (chosen []*estate.Target) {
	includes := func(filter string) bool { return !strings.HasPrefix(strings.TrimSpace(filter), "!") }
	filters := slices.DeleteFunc(slices.Clone(o.Filters), func(filter string) bool {
		_, err := earlier.Filter([]string{filter})
		return err != nil
	})
	if slices.ContainsFunc(o.Filters, includes) && !slices.ContainsFunc(filters, includes) {
		return nil
	}
	targets, _ := earlier.Filter(filters) // each has just been tried
	if len(o.Environments) == 0 {
		return targets
	}
	for _, pattern := range o.Environments {
		found, _ := earlier.InEnvironments(targets, []string{pattern})
		chosen = append(chosen, found...)
	}
	return chosen
}

// addRemoved puts the removed units into a run's report. To -detailed-exitcode they are changes.
func addRemoved(summary *report.Run, changed *changes.Changes, run runner.Options) {
	if changed == nil {
		return
	}
	for _, removed := range changed.Removed {
		summary.Removed = append(summary.Removed, report.Removed(removed))
	}
	args, _ := client.ParseArgs(run.Args, run.Env) // the run has reported any error
	if len(summary.Removed) > 0 && summary.Exit == 0 && !run.Each && args.Bool("detailed-exitcode") {
		summary.Exit = 2
	}
}
