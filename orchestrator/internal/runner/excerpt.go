package runner

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/remotestate"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// diffKeeper fills in a result's Excerpt, with its secrets masked.
type diffKeeper struct {
	launcher
	wanted bool // --report-diffs is given
}

// keepPrinted keeps for --report-diffs the plan that the job's client has just printed and saved.
func (d diffKeeper) keepPrinted(ctx context.Context, j *job, plan shownPlan) {
	if d.wanted {
		j.noteMissingDiff(d.keep(ctx, j, plan, j.printsPublishableDiff()))
	}
}

// keepSaved keeps for --report-diffs a plan that is about to be applied, which the client will not print.
func (d diffKeeper) keepSaved(ctx context.Context, j *job, show func() (shownPlan, error)) {
	if !d.wanted {
		return
	}
	plan, err := show()
	if err == nil && plan.Changes.Any {
		err = d.keep(ctx, j, plan, false)
	}
	j.noteMissingDiff(err)
}

// keepDuring runs an apply that has no plan file, and keeps for --report-diffs the plan
// that it prints. The states before and after it tell which values are secret.
func (d diffKeeper) keepDuring(ctx context.Context, j *job, apply func() error) error {
	if !d.wanted || !j.printsPublishableDiff() {
		return apply()
	}
	before, beforeErr := d.secretsInState(ctx, j)
	if err := apply(); err != nil || j.result.Changes == nil || !j.result.Changes.Any {
		return err
	}
	after, afterErr := d.secretsInState(ctx, j)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		j.noteMissingDiff(err)
	} else {
		j.keepExcerpt(j.out.stdout.all(), slices.Concat(before, after))
	}
	return nil
}

// keep takes a plan's text from the job's output if it was printed there, and otherwise from its file.
func (d diffKeeper) keep(ctx context.Context, j *job, plan shownPlan, printed bool) error {
	secrets, err := secretsRead(j.target, plan.JSON)
	if err != nil {
		return err
	}
	// The diff also shows the values that go. Only the state knows which of those came from a read.
	if plan.Changes.Change+plan.Changes.Destroy+plan.Changes.Forget > 0 || plan.Changes.Outputs {
		earlier, err := d.secretsInState(ctx, j)
		if err != nil {
			return err
		}
		secrets = append(secrets, earlier...)
	}
	var text io.Reader = j.out.stdout.all()
	if !printed {
		shown, err := d.query(ctx, j, j.env, []string{"show", "-no-color"}, plan.file)
		if err != nil {
			return err
		}
		text = bytes.NewReader(shown)
	}
	j.keepExcerpt(text, append(secrets, plan.Sensitive...))
	return nil
}

func (d diffKeeper) secretsInState(ctx context.Context, j *job) ([]string, error) {
	raw, err := d.query(ctx, j, j.env, []string{"show", "-json"})
	if err != nil {
		return nil, err
	}
	marked, err := transcript.SensitiveInState(raw)
	if err != nil {
		return nil, err
	}
	read, err := secretsRead(j.target, raw)
	return append(marked, read...), err
}

// secretsRead returns the values that a plan or a state has read from other states and that may be
// sensitive there, since terraform_remote_state drops that mark. The unit that keeps a state says which
// outputs are. Of an output that no unit is known to declare, any that the target uses may be.
func secretsRead(target *estate.Target, shown []byte) (secrets []string, _ error) {
	reads, err := remotestate.ReadsIn(shown)
	for _, read := range reads {
		block := read.Block()
		used, usesAll := target.OutputsUsed(block)
		secrets = append(secrets, read.Values(func(output string) bool {
			sensitive, known := declaredSensitive(target, block, output)
			return sensitive || !known && (usesAll || slices.Contains(used, output))
		})...)
	}
	return secrets, err
}

// declaredSensitive reports whether a unit that a block reads marks an output. known is set if all of them declare it.
func declaredSensitive(target *estate.Target, block, output string) (sensitive, known bool) {
	instances, declarations := 0, 0
	for _, read := range target.Reads {
		if read.Address != block {
			continue
		}
		instances++
		if read.Upstream == nil {
			continue
		}
		if declaration, declared := read.Upstream.Unit.Module().Declarations().Outputs[output]; declared {
			sensitive, declarations = sensitive || declaration.Sensitive(), declarations+1
		}
	}
	return sensitive, instances > 0 && declarations == instances
}

// printsPublishableDiff is false if the client's output is not a diff, or shows the sensitive values.
func (j *job) printsPublishableDiff() bool {
	return !j.command.Bool("json") && !j.command.Bool("show-sensitive")
}

// noteMissingDiff says why a diff is left out of the report, unless err is nil.
func (j *job) noteMissingDiff(err error) {
	if err != nil {
		j.out.progress("its diff is left out of the report: " + redact.Text(err.Error()))
	}
}

func (j *job) keepExcerpt(plan io.Reader, secrets []string) {
	j.result.Excerpt = transcript.Excerpt(plan, j.out.secrets.With(secrets...), report.CommentSize)
}
