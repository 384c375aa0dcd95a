package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/retry"
)

// step runs one call as a phase of a job. It runs the call again while it fails with
// an error that a retry rule covers, and is sure to have changed nothing.
func (l launcher) step(ctx context.Context, j *job, phase string, call client.Call, run func(context.Context, client.Call) (exit int, err error)) error {
	args, mayRetry := retryableArgs(j, phase, call)
	for made := 1; ; made++ {
		var stdout, stderr transcript.Reader
		watched := call
		if mayRetry {
			watched.Stderr = io.MultiWriter(&stderr, call.Stderr)
		}
		// Standard output tells how far an apply came, and with -json it has the errors.
		if mayRetry && (args.applies() || args.is("plan") && args.Bool("json")) {
			watched.Stdout = io.MultiWriter(&stdout, call.Stdout)
		}
		err := j.phase(phase, func() (int, error) { return run(ctx, watched) })
		// Any other exit code is a result, a crash or a signal.
		if exit, byClient := errors.AsType[exitError](err); !byClient || exit.code != 1 || ctx.Err() != nil || l.interrupted() {
			return err
		}
		attempt := retry.Attempt{Args: args.Args, Errors: slices.Concat(stderr.Errors(), transcript.Errors(stdout.Diagnostics())), OnlyPlanned: stdout.OnlyPlanned()}
		rule, covered := j.target.Supervision.Retries.Match(attempt.Errors, made)
		if !covered {
			return err
		}
		if !attempt.Repeatable() {
			j.out.progress(fmt.Sprintf("retry %q covers this error, but the %s may have changed something, so it is not repeated", rule.Name, phase))
			return err
		}
		pause := rule.Pause()
		j.out.progress(fmt.Sprintf("%s failed with an error that retry %q covers; attempt %d of %d starts in %s", phase, rule.Name, made+1, rule.Attempts, pause.Round(100*time.Millisecond)))
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
		j.result.Retries++
		if call.Notice != nil { // it is connected to the job's output, as a query is not
			j.out.restart()
		}
	}
}

// retryableArgs returns the command that a call runs, and whether its errors are to be watched.
func retryableArgs(j *job, phase string, call client.Call) (_ command, mayRetry bool) {
	args, err := client.ParseArgs(call.Args, call.Env)
	// A pipe would be empty the second time, and a person at a terminal keeps it unless a retry block asks otherwise.
	piped, _ := j.command.Pipes(j.dir)
	mayRetry = err == nil && len(piped) == 0 && (!j.out.atTerminal() || len(j.target.Supervision.Retries) > 0) && !j.command.is("console", "login")
	if phase == "init" && args.Command != "init" {
		args = client.Args{Command: "init"} // the call is the command that an unasked init prepares for
	}
	return command{args}, mayRetry
}
