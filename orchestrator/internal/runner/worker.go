package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/orchestrator/internal/history"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// worker does the steps of any number of jobs at once. prepare.go, plan.go and
// apply.go each have those of one kind.
type worker struct {
	Options
	dependencies // and with them the run's order and outDir
	launcher
	programs   programs
	upstream   upstreamReader
	diffs      diffKeeper
	alone      bool
	approval   approval
	unrecorded sync.Once // warns that a change of outputs is not on record
}

func newWorker(o Options, jobs jobList, order *order, saved *outDir) *worker {
	deps := dependencies{order: order, jobs: map[string]*job{}, outDir: saved, outputs: history.OpenOutputs(o.State)}
	for _, j := range jobs {
		deps.jobs[j.target.Name] = j
	}
	clients := launcher{runClient: o.Launch, interrupted: o.Interrupted, scratch: o.State.Scratch}
	return &worker{
		Options: o, dependencies: deps, alone: jobs.alone(),
		launcher: clients, upstream: upstreamReader{clients}, diffs: diffKeeper{clients, o.ReportDiffs},
		programs: programs{root: o.Estate.Root, outDir: saved, stdin: o.Stdin, execute: o.Execute},
		approval: approval{stdin: o.Stdin, prompt: o.Console.Err, env: o.Env},
	}
}

// exitError is a client's failure, which it has explained itself.
type exitError struct {
	command string
	code    int
}

func (e exitError) Error() string { return fmt.Sprintf("%s exited %d", e.command, e.code) }

// refusal is tfcache's own reason for stopping a unit. Reports show the reason alone.
type refusal struct{ reason, details string }

func (r refusal) Error() string { return r.reason + "\n" + r.details }

// do runs a job and fills in its result. It reports whether the job's dependents may run.
func (w *worker) do(ctx context.Context, j *job) bool {
	result := j.result
	result.Outcome, result.Started = report.Succeeded, time.Now()
	err := j.withinTimeLimit(ctx, func(ctx context.Context) error {
		if err := w.programs.beforeHooks(ctx, j); err != nil {
			return err
		}
		if w.Each {
			return w.programs.each(ctx, j)
		}
		return w.perform(ctx, j)
	})
	// These get the time limit anew, so that they can clean up after a command that used it all.
	err = cmp.Or(err, j.withinTimeLimit(ctx, func(ctx context.Context) error { return w.programs.afterHooks(ctx, j, err) }))
	result.Ended = time.Now()

	switch {
	case err == nil:
		if result.Outcome == report.Succeeded && len(result.Phases) > 0 {
			w.History.SetDuration(j.command.Name(), j.target.Name, result.Took())
		}
	case ctx.Err() != nil || w.Interrupted():
		exit, _ := errors.AsType[exitError](err)
		result.Outcome, result.Exit = report.Interrupted, max(exit.code, 1)
	default:
		j.fail(err)
	}
	result.Diagnostics = j.out.diagnostics(result.Outcome == report.Failed)
	return err == nil
}

// fail records why a job failed, and says so unless its client has.
func (j *job) fail(err error) {
	const killed = 128 // an exit code above this is a signal's
	result := j.result
	result.Outcome, result.Exit, result.Provisional = report.Failed, 1, false
	exit, byClient := errors.AsType[exitError](err)
	if byClient {
		result.Exit, result.Reason = exit.code, exit.Error()
	} else {
		result.Reason = "tfcache could not run it"
		j.out.notice(redact.Text(err.Error()))
	}
	result.Failure = report.FailureIn(j.out.diagnostics(true))
	if refused, ok := errors.AsType[refusal](err); ok {
		result.Reason, result.Failure = refused.reason, report.Refused
	} else if hook, ok := errors.AsType[hookError](err); ok {
		result.Reason, result.Failure = hook.reason, report.HookFailure
	} else if timeout, ok := errors.AsType[timeoutError](err); ok {
		result.Reason, result.Failure = timeout.Error(), report.Timeout
	} else if exit.code > killed {
		result.Failure = report.Crash
	}
}

// perform takes a job's steps. It sets the outcome only to waiting or held back.
func (w *worker) perform(ctx context.Context, j *job) error {
	if j.noClient != nil {
		return j.noClient
	}
	if j.command.is("init") {
		return w.initialise(ctx, j)
	}
	if j.given.file != "" && j.command.applies() {
		if j.given.State == plans.Applied {
			j.result.AlreadyApplied, j.result.Reason = true, report.AlreadyApplied
			return nil
		}
		if w.holdsBack(j) {
			return nil
		}
	}
	if !j.command.is("fmt") {
		j.client = w.Installer.Proven(ctx, j.client) // its quirks say which commands take variables
	}
	if err := w.prepare(ctx, j); err != nil {
		return err
	}
	call := j.call()
	switch {
	case j.command.is("plan"):
		return w.plan(ctx, j)
	case j.command.applies():
		return w.apply(ctx, j)
	case j.command.rewritesOutputs():
		return w.changeState(ctx, j, call, nil)
	case j.command.downloads():
		return w.step(ctx, j, j.command.Name(), j.out.connect(call, false), w.Installer.Run)
	case j.given.file != "": // show, with --out-dir
		if err := j.hideSavedSecrets(w.showOnce(ctx, j, j.given.file)); err != nil {
			return err
		}
		call.Args = append(call.Args, j.given.file)
	}
	return w.launch(ctx, j, j.command.Name(), j.out.connect(call, false))
}

// phase times a step, and turns its exit code into an error.
func (j *job) phase(name string, step func() (exit int, err error)) error {
	started := time.Now()
	exit, err := step()
	j.result.Phases = append(j.result.Phases, report.Phase{Name: name, Started: started, Ended: time.Now()})
	if err == nil && exit != 0 {
		return exitError{name, exit}
	}
	return err
}
