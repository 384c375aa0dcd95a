package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/plandiff"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// exitReview is what an apply gives when --replan has saved a plan for review.
const exitReview = 3

// awaitReview reports whether --replan has saved a plan for review, and nothing has failed.
func (l jobList) awaitReview() bool {
	return !l.anyEnded(report.Failed, report.Skipped, report.Interrupted) &&
		slices.ContainsFunc(l, func(j *job) bool { return j.result.Replanned && j.result.Outcome == report.HeldBack })
}

func (j *job) holdBack(reason string) { j.result.Outcome, j.result.Reason = report.HeldBack, reason }

// holdsBack holds back a job whose given plan is out of date and will not be made again.
// That needs no init.
func (w *worker) holdsBack(j *job) bool {
	reason := w.whyStale(j)
	if reason == "" || w.mayReplan(j) {
		return false
	}
	j.holdBack(reason)
	return true
}

func (w *worker) mayReplan(j *job) bool { return w.Replan && w.outDir.appliesPlans() && w.allDone(j) }

// replan plans a job that would be held back for reason again, and saves that plan in the
// place of the one that show gives. It applies it if the review of the old one covers it.
func (w *worker) replan(ctx context.Context, j *job, reason string, show func() (shownPlan, error)) error {
	var saved shownPlan
	var reviewed plandiff.Plan
	if j.given.SHA256 != "" { // a unit that was waiting may have no plan, and then no change is reviewed
		err := w.outDir.folder.CheckFile(j.target)
		if err == nil {
			saved, err = show()
		}
		if err == nil {
			reviewed, err = plandiff.Parse(saved.JSON)
		}
		if err != nil {
			return err
		}
	}
	variables, err := j.savedVariables(saved)
	if err != nil {
		return err
	}
	if missing := j.missingVariables(variables); len(missing) > 0 {
		j.holdBack(reason + ", and to plan it again takes the -var flags for " + someOf(missing))
		return nil
	}
	fresh, err := w.planAgain(ctx, j, variables)
	if err != nil {
		return err
	}
	planned, err := plandiff.Parse(fresh.JSON)
	if err != nil {
		return err
	}
	j.result.Replanned = true
	if differences := plandiff.Unreviewed(reviewed, planned); len(differences) > 0 {
		j.holdBack("its new plan needs a review: " + differences[0].String())
		if len(differences) > 1 {
			j.result.Reason += fmt.Sprintf(" (and %d more)", len(differences)-1)
		}
		return nil
	}
	changes := *j.result.Changes
	j.result.Changes, j.result.Reason = nil, "planned again"
	return w.applyFromFolder(ctx, j, changes, func() (shownPlan, error) { return fresh, nil })
}

// planAgain makes a job's plan as its saved one was made, with the hooks of a plan: a policy
// must see every plan that may be applied. The saved one stays in the folder unless all succeed.
func (w *worker) planAgain(ctx context.Context, applying *job, variables variableValues) (fresh shownPlan, _ error) {
	var earlier planOptions
	if origin := applying.given.Origin; origin != nil {
		earlier = planOptions{origin.Flags, origin.Variables}
	} else if w.order.destroy {
		earlier.flags = []string{"-destroy"}
	}
	err := w.withPlanFile(func(file string) error {
		// A copy, so that the credentials which a hook supplies for the plan do not reach the apply.
		j := new(*applying)
		j.command.Command, j.given.file = "plan", file
		// A policy that read the first plan as JSON must get this one too, though the apply may have no --json-out-dir.
		j.jsonDir = cmp.Or(j.jsonDir, plans.JSONDir(filepath.Join(filepath.Dir(file), "json")))
		made := time.Now()
		varFile, err := variables.writeBeside(file)
		if err == nil {
			err = w.programs.beforeHooks(ctx, j)
		}
		if err == nil {
			err = w.runPlan(ctx, j, j.planCall(file, append(j.repeatable(earlier.flags), varFile)...))
		}
		if err == nil {
			fresh, err = w.readPlan(ctx, j, file)
		}
		if err := cmp.Or(err, w.programs.afterHooks(ctx, j, err)); err != nil {
			return err
		}
		record, err := w.newRecord(j, made, fresh, earlier)
		if err != nil {
			return err
		}
		return w.outDir.folder.Replace(j.target, file, record)
	})
	return fresh, err
}

// repeatable leaves out of a saved plan's flags the var files that only the job which
// planned had. The plan's own values stand in for those, if there is a plan.
func (j *job) repeatable(flags []string) (kept []string) {
	for _, flag := range parseFlags(flags).Flags {
		info, err := os.Stat(estate.PathFrom(j.target.Unit.Dir, flag.Value))
		if flag.Name != "var-file" || j.given.SHA256 == "" || err == nil && info.Mode().IsRegular() {
			kept = append(kept, flag.String())
		}
	}
	return kept
}
