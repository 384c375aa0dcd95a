package runner

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// keepPrintedDiff keeps for --report-diffs the plan that the job's client has just printed. file
// is that plan, if it was saved, and sensitive are the values that it marks.
func (w *worker) keepPrintedDiff(ctx context.Context, j *job, file string, sensitive []string) {
	switch {
	case !w.ReportDiffs:
	case !j.command.Bool("json") && !j.command.Bool("show-sensitive"):
		j.keepExcerpt(j.out.stdout.all(), sensitive)
	case file != "":
		w.keepShownDiff(ctx, j, file, sensitive)
	}
}

// keepSavedDiff keeps for --report-diffs a plan that is about to be applied, which the client will not print.
func (w *worker) keepSavedDiff(ctx context.Context, j *job, show func() (shownPlan, error)) {
	if !w.ReportDiffs {
		return
	}
	if plan, err := show(); err != nil {
		j.leaveDiffOut(err)
	} else if plan.Changes.Any {
		w.keepShownDiff(ctx, j, plan.file, plan.Sensitive)
	}
}

// keepingAppliedDiff runs an apply that has no plan file, and keeps for --report-diffs the plan
// that it prints. The states before and after it tell which values are sensitive.
func (w *worker) keepingAppliedDiff(ctx context.Context, j *job, apply func() error) error {
	if !w.ReportDiffs {
		return apply()
	}
	before, beforeErr := w.sensitiveInState(ctx, j)
	if err := apply(); err != nil || j.result.Changes == nil || !j.result.Changes.Any {
		return err
	}
	after, afterErr := w.sensitiveInState(ctx, j)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		j.leaveDiffOut(err)
	} else {
		w.keepPrintedDiff(ctx, j, "", slices.Concat(before, after))
	}
	return nil
}

func (w *worker) sensitiveInState(ctx context.Context, j *job) ([]string, error) {
	raw, err := w.query(ctx, j, j.env, []string{"show", "-json"})
	if err != nil {
		return nil, err
	}
	return transcript.SensitiveInState(raw)
}

func (j *job) leaveDiffOut(why error) {
	j.out.progress("its diff is left out of the report: " + redact.Text(why.Error()))
}

func (w *worker) keepShownDiff(ctx context.Context, j *job, file string, sensitive []string) {
	text, err := w.query(ctx, j, j.env, []string{"show", "-no-color"}, file)
	if err != nil {
		j.leaveDiffOut(err)
		return
	}
	j.keepExcerpt(bytes.NewReader(text), sensitive)
}

func (j *job) keepExcerpt(plan io.Reader, sensitive []string) {
	j.result.Excerpt = transcript.Excerpt(plan, j.out.secrets.With(sensitive...), report.CommentSize)
}
