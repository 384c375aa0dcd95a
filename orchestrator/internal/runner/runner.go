// Package runner runs one client command on an estate's chosen units: it checks
// that doing so is safe, orders the work, and judges how each unit came out.
//
// A run makes a [job] for each target, and settles their [order]. A [worker] does
// each job, asks [dependencies] whether a plan is up to date, and keeps plans in
// the [outDir]. It starts clients through the [launcher] and hooks through [programs],
// checks a saved plan with the [upstreamReader], and leaves a report's diffs to the
// [diffKeeper]. The [screen] shows it all. Only [Options.Launch] starts a client.
package runner

import (
	"context"
	"io"
	"os/exec"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/history"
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
	// ByChanges is set if --changed-since chose them.
	ByChanges bool
	// Each makes Args a program of the user's and its arguments, to run in place of the client.
	Each bool
	// Args are the client's. With -chdir among them, it starts in StartDir.
	Args     []string
	StartDir string
	Env      client.Env
	// CommandLine is how the user called tfcache, up to the client's arguments.
	CommandLine []string

	Parallelism            int
	FailFast, IgnoreErrors bool
	OutDir                 string
	JSONOutDir             string
	NoDestroy, Replan      bool
	// Reports is set if the results go in a report. A lone unit's client then
	// writes to a pipe, and no longer sees the terminal.
	Reports bool
	// ReportDiffs fills in each result's Excerpt.
	ReportDiffs bool
	// EarlierFile, if set, reads a file as it was before the change under review. It is called before any job runs.
	EarlierFile func(path string) ([]byte, error)

	// Commit returns the one that is checked out, or "".
	Commit func() string

	// ClientOf returns a target's client. An error fails that target alone.
	ClientOf  func(*estate.Target) (*client.Client, error)
	Installer Installer
	// Launch runs a client to its end, for any command that installs nothing.
	Launch func(context.Context, client.Call) (exit int, err error)
	// Execute runs any other program to its end.
	Execute func(context.Context, *exec.Cmd) (exit int, err error)
	// Interrupted reports whether a signal has come, which the context may not yet show.
	Interrupted func() bool
	// State is the user's state folder, and History the estate's part of it.
	State   statedir.Notes
	History *history.History
	// Traffic is what the cache has done so far; Downloading describes what it is doing.
	Traffic     func() report.Traffic
	Downloading func() string

	Stdin   io.Reader
	Console *console.Console
	Log     *zap.Logger
}

// run holds the parts of one run.
type run struct {
	Options
	command command // as typed, with no unit's own TF_CLI_ARGS
	outDir  *outDir
	jobs    jobList
	order   *order
	screen  *screen
	worker  *worker
}

// Run returns an error if it refuses to start, or cannot keep what it made.
// A unit's failure is in the report, which is zero after a refusal.
func Run(ctx context.Context, options Options) (report.Run, error) {
	typed, err := options.parseCommand(options.Env)
	if err != nil {
		return report.Run{}, err
	}
	r := &run{Options: options, command: typed}
	summary := report.Run{Command: typed.Name(), Started: time.Now()}
	err = r.setUp(ctx)
	if r.screen != nil {
		defer r.screen.spool.Close()
	}
	if err != nil {
		return report.Run{}, err
	}
	if len(r.jobs) == 0 {
		summary.Ended = summary.Started
		return summary, nil
	}
	if !r.screen.raw {
		summary.Started = time.Now() // not the time that the user took to answer
		r.saveHistory(false)         // so that --failed takes up a run that is killed
		if logs, err := r.History.NewLogs(summary.Started); err == nil {
			r.screen.logs = logs
		} else {
			r.Log.Warn("the units' logs are not kept", zap.Error(err))
		}
	}
	// A new client's proof comes before a job's init, and the downloads need not wait for it.
	if first := r.jobs[0].client; !r.jobs.alone() || first != nil && !first.Known {
		r.Installer.Prefetch(ctx, r.jobs.certainInits())
	}

	locks := readEarlierLocks(r.jobs, r.EarlierFile)
	stop := r.screen.start(ctx)
	r.schedule(ctx)
	stop()

	r.saveHistory(!r.jobs.alone())
	if r.outDir.savesPlans() {
		err = r.outDir.folder.Save()
	}
	for _, j := range r.jobs {
		j.result.Providers = locks.moves(j.target.Unit)
		summary.Results = append(summary.Results, j.result)
	}
	summary.Ended, summary.Exit, summary.Traffic = time.Now(), r.jobs.exitCode(), r.Traffic()
	summary.Logs, summary.Retry = r.screen.logs, r.nextStep()
	r.screen.conclude(summary)
	return summary, err
}

// setUp does everything that can refuse the run, before any unit is touched.
func (r *run) setUp(ctx context.Context) (err error) {
	if err := checkFlags(r.Options, r.command); err != nil {
		return err
	}
	r.outDir = &outDir{path: r.OutDir, command: r.command}
	if r.Targets, err = r.outDir.open(r.Options); err != nil {
		return err
	}
	if len(r.Targets) == 0 {
		// A plan still empties --out-dir, or the next apply would take up an earlier run's plans.
		return r.outDir.begin(r.Options, nil, r.command.destroys())
	}
	if r.jobs, err = newJobs(r.Options, r.command, r.outDir); err != nil {
		return err
	}
	if err := checkJobs(r.jobs, r.command); err != nil {
		return err
	}
	if r.order, err = newOrder(r.Options, r.command); err != nil {
		return err
	}
	r.screen = newScreen(r.Options, r.command, r.jobs)
	r.worker = newWorker(r.Options, r.jobs, r.order, r.outDir)
	destroy, err := r.isDestroy(ctx)
	if err != nil {
		return err
	}
	if destroy {
		r.order.reverse()
	}
	if err := r.outDir.begin(r.Options, r.jobs, destroy); err != nil {
		return err
	}
	warnOfSharedStates(r.Options, r.command)
	if destroy {
		r.warnOfDependentsLeftStanding()
	}
	if r.outDir.appliesPlans() {
		r.warnOfOtherInputs()
	}
	if err := r.worker.approval.askForAll(ctx, r.command, r.jobs, destroy, r.Replan && r.outDir.appliesPlans()); err != nil {
		return err
	}
	return r.outDir.take(r.jobs)
}

// saveHistory records which jobs have not succeeded. Without it the next run is
// less well ordered, and --failed goes by an earlier one.
func (r *run) saveHistory(warnOnFailure bool) {
	var unfinished []string
	for _, j := range r.jobs {
		if j.result.Outcome != report.Succeeded {
			unfinished = append(unfinished, j.target.Name)
		}
	}
	err := r.History.Save(unfinished)
	if err != nil && warnOnFailure {
		r.Log.Warn("this run cannot be recorded, so --failed may not know of it; "+statedir.Remedy, zap.Error(err))
	} else if err != nil {
		r.Log.Debug("the run is not remembered", zap.Error(err))
	}
}

// nextStep tells the user how to take up what this run left undone.
func (r *run) nextStep() string {
	failed := r.jobs.anyEnded(report.Failed, report.Skipped, report.Interrupted)
	heldBack := r.jobs.anyEnded(report.HeldBack)
	retry := redact.ShellLine(r.CommandLine...)
	if !r.Retrying {
		retry += " --failed"
	}
	if advice := r.migrationAdvice(retry); advice != "" {
		return advice
	}
	switch {
	case r.jobs.awaitReview():
		return "Review the new plans, and then apply again. To see them:\n  " + retry + " -- show"
	case r.outDir.appliesPlans() && (failed || heldBack):
		retry += " -- plan"
		if r.order.destroy {
			retry += " -destroy"
		}
		return "Plan the rest again, with the same variables, and then apply:\n  " + retry
	case heldBack:
		return "Plan the units that were held back again."
	case failed && !r.screen.raw:
		return "Retry:\n  " + retry + " -- " + redact.ShellLine(r.Args...)
	case r.jobs.anyEnded(report.Waiting):
		return "Apply what the waiting units need, and then plan again."
	}
	return ""
}
