package orchestrator

import (
	"context"
	"errors"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/history"
)

// Each runs a program in the folder of every chosen unit, in dependency order.
// It needs no client, and initialises nothing. Of [RunOptions] it reads those
// about failures and reports. Its exit code and its signals are those of [Run].
func Each(ctx context.Context, options Options, program []string) (exit int, err error) {
	if len(program) == 0 {
		return 1, errors.New(`give a command after "--", as in "tfcache each -- tflint"`)
	}
	files, err := options.reportFiles()
	if err != nil {
		return 1, err
	}
	run := &options.Run
	options.derived.ClientOptional, run.OutDir, run.JSONOutDir, run.NoDestroy, run.Replan = true, "", "", false, false
	options.Rules = Rules{NoServerRules: true} // it installs nothing, and starts no provider
	if run.CommandLine == nil {
		run.CommandLine = []string{"tfcache", "each"}
	}
	w, ctx, err := open(ctx, options)
	if err != nil {
		return 1, err
	}
	exit, err = w.each(ctx, program, files)
	return exitOrFailure(exit, err, w.Close())
}

func (w *workbench) each(ctx context.Context, program []string, files []reportFile) (exit int, err error) {
	e, err := w.loadEstate(ctx, w.picker, w.configs, "")
	if err != nil {
		return 1, err
	}
	past := history.Open(w.notes(w.cache), e.Root)
	targets, changed, err := w.chooseWithChanges(ctx, e)
	if err == nil && w.Run.Failed {
		targets, err = onlyUnfinished(targets, e, "", past)
	}
	if err != nil {
		return 1, err
	}
	w.printSelection(e, targets)
	if w.InstallClient {
		if err := w.putClientsOnPath(ctx, targets); err != nil {
			return 1, err
		}
	}
	options := w.runnerOptions(e, targets, nil, program, past)
	options.Each = true
	options.ClientOf = func(*estate.Target) (*client.Client, error) { return nil, client.ErrNotInstalled }
	return w.runAndReport(ctx, options, changed, files)
}
