package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/hook"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// hookError is a hook's failure. Reports show the reason alone.
type hookError struct {
	reason string
	cause  error // nil if the hook has explained itself
}

func (e hookError) Error() string {
	if e.cause == nil {
		return e.reason
	}
	return e.reason + ": " + e.cause.Error()
}

// hooks returns those of one kind that the job's command has. A plan that is already applied has none.
func (j *job) hooks(kind string) hook.List {
	if j.command.applies() && j.given.State == plans.Applied {
		return nil
	}
	return j.target.Supervision.Hooks.For(kind, j.command.Args)
}

// beforeHooks runs a job's first hooks, and then checks for the files that they may have had to make.
func (p programs) beforeHooks(ctx context.Context, j *job) error {
	hooks := j.hooks(hook.Before)
	for _, h := range hooks {
		if err := p.runHook(ctx, j, h, nil); err != nil {
			return err
		}
	}
	if len(hooks) == 0 {
		return nil
	}
	return j.checkInputs()
}

// signIn runs only the hooks that supply credentials, for a client that is needed before the job's turn.
func (p programs) signIn(ctx context.Context, j *job) error {
	for _, h := range j.hooks(hook.Before) {
		if !h.SetsEnv {
			continue
		}
		if err := p.runHook(ctx, j, h, nil); err != nil {
			return err
		}
	}
	return nil
}

// afterHooks runs a job's last hooks, given how its command ended, and returns the first failure of any of them.
func (p programs) afterHooks(ctx context.Context, j *job, failure error) (first error) {
	for _, h := range j.hooks(hook.After) {
		outcome := j.result.Outcome
		if failure != nil || first != nil {
			outcome = report.Failed
		}
		if outcome != report.Succeeded && !h.RunOnError {
			continue
		}
		err := p.runHook(ctx, j, h, client.Env{"TFCACHE_RESULT=" + string(outcome)})
		if err != nil && (failure != nil || first != nil) {
			j.out.progress(err.Error()) // the unit is reported with its first failure
		}
		first = cmp.Or(first, err)
	}
	if first != nil && p.outDir.savesPlans() {
		p.outDir.folder.Discard(j.target) // a plan that a policy has refused must not be applied
	}
	return first
}

// runHook shows all that a hook prints on standard error, since standard output is the client's.
func (p programs) runHook(ctx context.Context, j *job, h hook.Hook, more client.Env) error {
	call := client.Call{Dir: j.target.Unit.Dir, Args: h.Execute, Env: slices.Concat(p.programEnv(j), more), Stdout: j.out.hooks, Stderr: j.out.hooks}
	if j.out.atTerminal() && console.IsTerminal(p.stdin) {
		call.Stdin = p.stdin // it may ask for a one-time code
	}
	run := p.runPlainHook
	if h.SetsEnv {
		run = p.runCredentialsHook
	}
	err := j.phase(h.String(), func() (int, error) { return run(ctx, j, call) })
	j.out.flush()
	if exit, exited := errors.AsType[exitError](err); exited {
		return hookError{reason: exit.Error()}
	} else if err != nil {
		return hookError{h.String() + " failed", err}
	}
	return nil
}

func (p programs) runPlainHook(ctx context.Context, _ *job, call client.Call) (exit int, err error) {
	return p.runProgram(ctx, p.root, call)
}

// runCredentialsHook adds what a hook prints to the environment of all the job's later programs.
func (p programs) runCredentialsHook(ctx context.Context, j *job, call client.Call) (exit int, err error) {
	var printed boundedBuffer
	call.Stdout = &printed
	// Its messages may hold the secrets too, so they wait until those are known, unless a person must answer them.
	messages := j.out.screen.spool.NewText()
	if call.Stdin == nil {
		call.Stderr = messages
	}
	exit, err = p.runProgram(ctx, p.root, call)
	credentials, unreadable := hook.ReadCredentials(printed.text.Bytes())
	j.out.secrets.Add(credentials.Secrets()...)
	_, _ = io.Copy(j.out.hooks, messages.Section(0, messages.Len()))
	switch {
	case exit != 0 || err != nil:
		return exit, err
	case printed.overflowed:
		return 1, fmt.Errorf("it printed more than the %d bytes that credentials may take", credentialsSize)
	case unreadable != nil:
		return 1, unreadable
	}
	j.env = slices.Concat(j.env, credentials.Env())
	j.secretVariables = slices.Concat(j.secretVariables, credentials.SecretVariables())
	return 0, nil
}

// credentialsSize is more than most systems let one program's environment hold.
const credentialsSize = 1 << 20

// boundedBuffer drops what goes past credentialsSize.
type boundedBuffer struct {
	text       bytes.Buffer
	overflowed bool
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.overflowed = b.overflowed || b.text.Len()+len(data) > credentialsSize; !b.overflowed {
		b.text.Write(data)
	}
	return len(data), nil
}
