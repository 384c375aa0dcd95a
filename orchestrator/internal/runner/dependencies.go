package runner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/history"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// dependencies judges a job's plan by the units whose outputs it reads. Their
// jobs have ended by the time that it is asked.
type dependencies struct {
	order   *order
	jobs    map[string]*job // by target
	outDir  *outDir
	outputs history.Outputs
}

// of returns the targets that a job reads. A destroy reads none that can change under it.
func (d dependencies) of(j *job) (targets []*estate.Target) {
	if d.order.destroy {
		return nil
	}
	for _, edge := range j.target.After {
		if slices.Contains(d.order.before[j.target.Instance], edge.To.Instance) { // or else it closes a cycle
			targets = append(targets, edge.To)
		}
	}
	return targets
}

// whyStale says why a job's given plan is known to be out of date, as far as that
// can be told without reading a state, or is empty.
func (d dependencies) whyStale(j *job) string {
	made := j.given.Made
	if j.given.State == plans.Waiting || j.given.State == plans.Provisional {
		return fmt.Sprintf("it was %s (%s)", j.given.State, j.given.Reason)
	} else if made.IsZero() {
		return ""
	}
	for _, target := range d.of(j) {
		other := d.jobs[target.Name]
		switch {
		case other != nil && other.result.Outcome == report.HeldBack:
			return target.Name + " is held back"
		case j.given.Origin != nil && slices.Contains(j.given.Origin.Reads, target.Name):
			// The outputs that it used are compared instead.
		case other != nil && other.outputsChanged.After(made),
			d.outputs.Changed(target.Place(), target.Workspace).After(made),
			d.outDir.records[target.Name].ChangedOutputsAfter(made):
			return target.Name + " was changed after this plan was made"
		}
	}
	return ""
}

// allDone reports whether each of a job's dependencies is as its saved plan, if it has one, would leave it.
func (d dependencies) allDone(j *job) bool {
	return !slices.ContainsFunc(d.of(j), func(target *estate.Target) bool {
		if other := d.jobs[target.Name]; other != nil {
			return other.result.Outcome != report.Succeeded
		}
		record, planned := d.outDir.records[target.Name]
		return planned && record.State != plans.Applied && (record.State != plans.Ready || record.Changes.Any)
	})
}

// usesChangedOutput reports whether the changes of a dependency reach an output that
// a target uses. With no traced read of that dependency, any output counts.
func usesChangedOutput(target, dependency *estate.Target, changes transcript.Changes) bool {
	if !changes.Outputs {
		return false
	}
	traced := false
	for _, read := range target.Reads {
		if read.Upstream != dependency {
			continue
		}
		traced = true
		names, all := target.OutputsUsed(read.Address)
		if all || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(changes.OutputNames, name) }) {
			return true
		}
	}
	return !traced || len(changes.OutputNames) == 0
}

// unready names, for each way in which a dependency can be unfit to plan
// against, the first that is so.
type unready struct {
	stateless string // it has no state yet
	changing  string // its outputs will change
	outdating string // and among them is one that the job uses
	unsettled string // it is itself waiting or provisional
	failed    string
	unplanned string // it is not in this run
}

func (d dependencies) unready(j *job) (u unready) {
	for _, target := range d.of(j) {
		note := func(field *string, holds bool) {
			if holds && *field == "" {
				*field = target.Name
			}
		}
		if other := d.jobs[target.Name]; other != nil {
			note(&u.stateless, other.stateless)
			note(&u.changing, other.result.Changes != nil && other.result.Changes.Outputs)
			note(&u.outdating, other.result.Changes != nil && usesChangedOutput(j.target, target, *other.result.Changes))
			note(&u.unsettled, other.result.Provisional || other.result.Outcome == report.Waiting)
			note(&u.failed, other.result.Outcome == report.Failed)
		} else if record, kept := d.outDir.records[target.Name]; kept && record.State != plans.Applied {
			note(&u.stateless, record.Stateless)
			note(&u.changing, record.Changes.Outputs)
			note(&u.outdating, usesChangedOutput(j.target, target, record.Changes))
			note(&u.unsettled, record.State != plans.Ready)
		} else {
			note(&u.unplanned, true)
		}
	}
	return u
}

// markPlan makes a plan that succeeded waiting or provisional, if its inputs will not last.
func (u unready) markPlan(result *report.Result) {
	switch {
	case u.stateless != "":
		result.Outcome, result.Reason = report.Waiting, u.stateless+" has no state yet"
	case u.outdating != "":
		result.Provisional, result.Reason = true, "the outputs of "+u.outdating+" will change"
	case u.unsettled != "":
		result.Provisional, result.Reason = true, u.unsettled+" must be planned again first"
	case u.failed != "":
		result.Provisional, result.Reason = true, u.failed+" failed"
	}
}

// excuse makes a job whose plan failed a waiting one, if applying a dependency
// may cure every one of its errors. It reports whether it did.
func (u unready) excuse(j *job) bool {
	errs := transcript.Errors(j.out.diagnostics(true))
	if slices.ContainsFunc(errs, func(d transcript.Diagnostic) bool { return !d.MissingInput() }) {
		return false
	}
	noState := slices.ContainsFunc(errs, transcript.Diagnostic.MissingState)
	switch {
	case u.stateless != "":
		j.result.Reason = u.stateless + " has no state yet"
	case noState && cmp.Or(u.unsettled, u.unplanned) != "":
		j.result.Reason = cmp.Or(u.unsettled, u.unplanned) + " has no state yet"
	case !noState && cmp.Or(u.changing, u.unsettled) != "":
		j.result.Reason = cmp.Or(u.changing, u.unsettled) + " must be applied first"
	default:
		if noState && j.target.NeedsAfter() {
			j.out.notice("if another unit makes that state, name it with after in " + estate.FileName + ".")
		}
		return false
	}
	j.result.Outcome = report.Waiting
	return true
}
