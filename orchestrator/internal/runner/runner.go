// Package runner runs one client command on an estate's chosen units: it checks
// that doing so is safe, orders the work, and judges how each unit came out.
package runner

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/history"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// Installer gives units their providers and modules.
type Installer interface {
	Proven(context.Context, *client.Client) *client.Client
	Prefetch(context.Context, []client.Call)
	Init(ctx context.Context, call client.Call, initArgs ...string) (exit int, err error)
	Prepare(ctx context.Context, call client.Call, initArgs []string) (exit int, err error)
	Run(context.Context, client.Call) (exit int, err error)
}

// Options describe a run.
type Options struct {
	Estate  *estate.Estate
	Targets []*estate.Target
	// Narrowed is set if the user chose the targets, and Retrying if by --failed.
	Narrowed, Retrying bool
	// Args are the client's. With -chdir among them, it starts in StartDir.
	Args     []string
	StartDir string
	Env      client.Env
	// CommandLine is how the user called tfcache, up to the client's arguments.
	CommandLine []string

	Parallelism            int
	FailFast, IgnoreErrors bool
	OutDir                 string
	NoDestroy              bool
	// CountChanges asks for a lone unit's changes, at the price of its terminal.
	CountChanges bool

	// ClientOf returns a target's client. An error fails that target alone.
	ClientOf  func(*estate.Target) (*client.Client, error)
	Processes *process.Group
	Installer Installer
	History   *history.History
	Outputs   history.Outputs
	// Scratch makes a private folder, outside the cache, which its caller removes.
	Scratch func() (string, error)
	// Traffic is what the cache has done so far; Downloading describes what it is doing.
	Traffic     func() report.Traffic
	Downloading func() string

	Stdin   io.Reader
	Console *console.Console
	Log     *zap.Logger
}

type run struct {
	Options
	command command // as typed, with no unit's own TF_CLI_ARGS
	jobs    []*job
	byName  map[string]*job
	// alone is set for one job, which gets the terminal and decides the exit code.
	alone    bool
	destroy  bool
	approved bool         // the user has said yes to all units at once
	order    estate.Order // as it is run: reversed for a destroy
	needed   map[*estate.Unit]bool
	saved    *plans.Folder
	records  map[string]plans.Record // in saved, when the run began
	logs     string

	stopStatus func()
	unrecorded sync.Once // warns that a change of outputs is not on record

	mu     sync.Mutex
	active []*job
	ended  int
	shown  int // how many jobs' whole output is out
}

// Run returns an error if it refuses to start, or cannot keep what it made.
// A unit's failure is in the report, which is zero after a refusal.
func Run(ctx context.Context, options Options) (report.Run, error) {
	args, err := client.ParseArgs(options.Args, options.Env)
	if err != nil {
		return report.Run{}, err
	}
	r := &run{Options: options, command: command{args}}
	summary := report.Run{Command: args.Name(), Started: time.Now()}
	if err := r.setUp(ctx); err != nil {
		return report.Run{}, err
	}
	if len(r.jobs) == 0 {
		summary.Ended = summary.Started
		return summary, nil
	}
	if !r.alone {
		summary.Started = time.Now() // not the time that the user took to answer
		r.remember()                 // a killed run has failed too
		if logs, err := r.History.NewLogs(summary.Started); err == nil {
			r.logs = logs
		} else {
			r.Log.Warn("the units' logs are not kept", zap.Error(err))
		}
	}
	// A new client's proof comes before a job's init, and the downloads need not wait for it.
	if first := r.jobs[0].client; !r.alone || first != nil && !first.Known {
		r.prefetch(ctx)
	}

	r.stopStatus = r.Console.Animate(r.status)
	forget := context.AfterFunc(ctx, r.announceInterrupt)
	r.schedule(ctx)
	forget()
	r.stopStatus()

	r.remember()
	if r.savesPlans() {
		err = r.saved.Save()
	}
	for _, j := range r.jobs {
		summary.Results = append(summary.Results, j.result)
	}
	summary.Ended, summary.Exit, summary.Traffic, summary.Logs, summary.Retry = time.Now(), r.exitCode(), r.Traffic(), r.logs, r.retry()
	r.conclude(summary)
	return summary, err
}

// setUp does everything that can refuse the run, before any unit is touched.
func (r *run) setUp(ctx context.Context) error {
	if err := r.checkFlags(); err != nil {
		return err
	}
	if err := r.openPlans(); err != nil {
		return err
	}
	if len(r.Targets) == 0 {
		// A plan still empties --out-dir, or the next apply would take up an earlier run's plans.
		r.destroy = r.command.destroys()
		return r.beginPlans()
	}
	if err := r.makeJobs(); err != nil {
		return err
	}
	if err := r.checkJobs(); err != nil {
		return err
	}
	if err := r.arrange(ctx); err != nil {
		return err
	}
	if err := r.beginPlans(); err != nil {
		return err
	}
	r.warnOfTwins()
	return r.confirmAll(ctx)
}

// work runs a job, and reports whether its dependents may run.
func (r *run) work(ctx context.Context, j *job) bool {
	r.begin(j)
	result := j.result
	result.Outcome, result.Started = report.Succeeded, time.Now()
	err := r.perform(ctx, j)
	result.Ended = time.Now()

	exit, byClient := errors.AsType[exitError](err)
	switch {
	case err == nil:
		if result.Outcome == report.Succeeded && len(result.Phases) > 0 {
			r.History.SetDuration(r.command.Name(), j.target.Name, result.Took())
		}
	case ctx.Err() != nil || r.Processes.Interrupted():
		result.Outcome, result.Exit = report.Interrupted, max(exit.code, 1)
	case byClient:
		result.Outcome, result.Exit, result.Reason = report.Failed, exit.code, exit.Error()
	default:
		result.Outcome, result.Exit, result.Reason = report.Failed, 1, "tfcache could not run it"
		if refused, ok := errors.AsType[refusal](err); ok {
			result.Reason = refused.reason
		}
		j.out.complain("tfcache: " + redact.Text(err.Error()))
	}
	result.Diagnostics = j.out.diagnostics(result.Outcome == report.Failed)
	r.finish(j)
	return result.Outcome != report.Failed && result.Outcome != report.Interrupted
}

// remember saves the history. Without it a run is less well ordered, and
// --failed goes by an earlier one.
func (r *run) remember() {
	var unfinished []string
	for _, j := range r.jobs {
		if j.result.Outcome != report.Succeeded {
			unfinished = append(unfinished, j.target.Name)
		}
	}
	err := r.History.Save(unfinished)
	if err != nil && r.ended > 0 && !r.alone {
		r.Log.Warn("this run cannot be recorded, so --failed may not know of it; "+statedir.Remedy, zap.Error(err))
	} else if err != nil {
		r.Log.Debug("the run is not remembered", zap.Error(err))
	}
}

func (r *run) anyEnded(outcomes ...report.Outcome) bool {
	return slices.ContainsFunc(r.jobs, func(j *job) bool { return slices.Contains(outcomes, j.result.Outcome) })
}

// exitCode puts 1 over 2 over 0. A lone unit's is the client's own.
func (r *run) exitCode() int {
	if r.anyEnded(report.Failed, report.Skipped, report.Interrupted, report.HeldBack) {
		if r.alone {
			return max(r.jobs[0].result.Exit, 1)
		}
		return 1
	}
	if slices.ContainsFunc(r.jobs, func(j *job) bool {
		return j.result.Exit == exitChanges || j.result.Outcome == report.Waiting && j.command.Bool("detailed-exitcode")
	}) {
		return exitChanges
	}
	return 0
}
