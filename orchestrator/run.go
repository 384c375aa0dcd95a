package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/changes"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/history"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/runner"
	"github.com/tfcache/tfcache/orchestrator/internal/usereport"
)

// Run runs the client with args in every chosen unit, in dependency order,
// initialising first where that is needed.
//
// The exit code is 1 if any unit failed, else 2 if -detailed-exitcode found
// changes, else 0; for a lone unit it is the client's own. It is 3 if Replan
// saved a plan for review and nothing failed. An error is
// tfcache's own, and goes with exit code 1.
//
// While it runs, SIGINT and SIGTERM do not end the process: each client is
// interrupted once and waited for. Cancelling ctx does the same.
func Run(ctx context.Context, options Options, args []string) (exit int, err error) {
	if len(args) == 0 {
		return 1, errors.New(`give the client's arguments after "--", as in "tfcache run -- plan"`)
	}
	files, err := options.reportFiles()
	if err != nil {
		return 1, err
	}
	w, ctx, err := open(ctx, options)
	if err != nil {
		return 1, err
	}
	exit, err = w.run(ctx, args, files)
	return exitOrFailure(exit, err, w.Close())
}

func (w *workbench) run(ctx context.Context, args []string, files []reportFile) (exit int, err error) {
	parsed, err := client.ParseArgs(args, w.Env)
	if err != nil {
		return 1, err
	}
	// Help and the version need no unit, and "init -from-module" makes the first one.
	here := client.Call{Dir: w.Dir, Args: args, Env: w.Env, Stdin: w.Stdin, Stdout: w.Stdout, Stderr: w.Stderr}
	if parsed.Help || parsed.Command == "version" {
		if here.Client, err = w.clientFor(ctx, here); err != nil {
			return 1, err
		}
		return w.processes.Run(ctx, here.Client.Command(here))
	}
	e, err := w.loadEstate(ctx, w.picker, w.configs, parsed.Chdir, args...)
	if err != nil {
		return 1, err
	}
	if parsed.Command == "init" && len(e.Targets())+e.LeftOut()+len(e.Terragrunt) == 0 && parsed.Has("from-module") {
		if here.Client, err = w.clientFor(ctx, here); err != nil {
			return 1, err
		}
		return w.session.Init(ctx, here)
	}
	if err := refuseTerragrunt(e, args...); err != nil {
		return 1, err
	}
	past := history.Open(w.notes(w.cache), e.Root)
	targets, changed, err := w.chooseWithChanges(ctx, e)
	if err == nil && w.Run.Failed {
		targets, err = onlyUnfinished(targets, e, w.Run.OutDir, past)
	}
	if err != nil {
		return 1, err
	}
	w.printSelection(e, targets)
	clients, err := w.pickClients(ctx, targets, args, parsed.Chdir)
	if err != nil {
		return 1, err
	}
	w.giveHooksTheirClients(clients)

	defer w.startUseReports(ctx, e.Root, func() []usereport.Unit { return w.installedInUnits(targets) })()
	return w.runAndReport(ctx, w.runnerOptions(e, targets, clients, args, past), changed, files)
}

// runAndReport takes what ChangedSince found, which is nil without it.
func (w *workbench) runAndReport(ctx context.Context, options runner.Options, changed *changes.Changes, files []reportFile) (exit int, err error) {
	options.EarlierFile = w.earlierFile(ctx, changed)
	summary, err := runner.Run(ctx, options)
	if summary.Started.IsZero() {
		return 1, err
	}
	addRemoved(&summary, changed, options)
	if w.Run.Timings {
		w.console.Err.Print(summary.Timings())
	}
	for _, file := range files {
		err = errors.Join(err, file.write(summary))
	}
	w.reportToActions(summary)
	if lost := w.console.Lost(); lost != nil {
		err = errors.Join(err, fmt.Errorf("the run has ended, but some of its output was lost: %w", lost))
	}
	return summary.Exit, err
}

func (w *workbench) runnerOptions(e *estate.Estate, targets []*estate.Target, clients unitClients, args []string, past *history.History) runner.Options {
	commandLine := w.Run.CommandLine
	if commandLine == nil {
		commandLine = []string{"tfcache", "run"}
	}
	return runner.Options{
		Estate: e, Targets: targets, Narrowed: len(w.Filters)+len(w.Environments) > 0 || w.ChangedSince != "" || w.Run.Failed, Retrying: w.Run.Failed,
		Args: args, StartDir: w.Dir, Env: w.Env, CommandLine: commandLine,
		Parallelism: w.Parallelism, FailFast: w.Run.FailFast, IgnoreErrors: w.Run.IgnoreErrors,
		OutDir: w.Run.OutDir, JSONOutDir: w.Run.JSONOutDir, Replan: w.Run.Replan, NoDestroy: w.Run.NoDestroy, ByChanges: w.ChangedSince != "",
		Reports: w.reports(), ReportDiffs: w.Run.ReportDiffs,
		ClientOf: clients.of, Installer: installer{w.session}, Launch: w.launcher(), Execute: w.processes.Run, Interrupted: w.processes.Interrupted,
		State: w.notes(w.cache), History: past, Traffic: w.traffic, Downloading: w.downloading,
		Commit: sync.OnceValue(func() string { return changes.Head(context.Background(), e.Root, w.Env) }),
		Stdin:  w.Stdin, Console: w.console, Log: w.Log,
	}
}

// onlyUnfinished is --failed. The plans in outDir come first, since another machine may have made or applied them.
func onlyUnfinished(targets []*estate.Target, e *estate.Estate, outDir string, past *history.History) ([]*estate.Target, error) {
	names, remembered := past.Unfinished()
	if outDir != "" {
		if folder, err := plans.Open(outDir); err == nil && folder.CheckEstate(e.Root) == nil {
			if left := folder.Unfinished(); len(left) > 0 || !remembered {
				names, remembered = left, true
			}
		}
	}
	if !remembered {
		return nil, errors.New("--failed: no earlier run of this estate is remembered; a CI job must keep the folder that --out-dir names, the state folder, or a cache folder that --cache-dir names")
	}
	slices.Sort(names)
	return slices.DeleteFunc(targets, func(t *estate.Target) bool {
		_, unfinished := slices.BinarySearch(names, t.Name)
		return !unfinished
	}), nil
}

// printSelection says how many units were found, chosen and left out. It says nothing
// of one chosen unit, unless that is all there is and some folders were left out.
func (w *workbench) printSelection(e *estate.Estate, targets []*estate.Target) {
	chosen, found, left := len(estate.UnitsOf(targets)), len(estate.UnitsOf(e.Targets())), e.LeftOut()
	if chosen == 1 && (found > 1 || left == 0) {
		return
	}
	line := quantity.Count(found, "unit")
	if chosen == 0 {
		line = "Nothing to do: none of " + line + " is chosen"
	} else if chosen < found {
		line = fmt.Sprintf("%d of %s", chosen, line)
	}
	if left > 0 {
		line += fmt.Sprintf(`; %s with configuration left out (see "tfcache graph")`, quantity.Count(left, "folder"))
	}
	w.console.Err.Print(line)
}

// installer is a session whose Prepare does not return the providers, which the runner has no use for.
type installer struct{ *install.Session }

func (i installer) Prepare(ctx context.Context, call client.Call, initArgs []string) (exit int, err error) {
	_, exit, err = i.Session.Prepare(ctx, call, initArgs)
	return exit, err
}
