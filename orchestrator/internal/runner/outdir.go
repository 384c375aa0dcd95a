package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
)

// outDir is a run's use of --out-dir, where plan saves plans for apply and show.
type outDir struct {
	path    string // empty without the flag
	command command
	// folder is nil until it is opened or begun, and records are what it then held.
	folder  *plans.Folder
	records map[string]plans.Record
}

func (d *outDir) savesPlans() bool { return d.path != "" && d.command.is("plan") }

func (d *outDir) appliesPlans() bool { return d.path != "" && d.command.is("apply") }

// open returns the targets to run. For an apply or a show, it reads the folder
// and keeps those that have a plan there.
func (d *outDir) open(o Options) (targets []*estate.Target, err error) {
	if d.path == "" || !d.command.is("apply", "show") {
		return o.Targets, nil
	}
	if d.folder, err = plans.Open(d.path); err != nil {
		return nil, err
	}
	if err := d.folder.CheckEstate(o.Estate.Root); err != nil {
		return nil, err
	}
	d.records = d.folder.Records()
	reads := map[string][]string{}
	for name, record := range d.records {
		if record.Origin != nil {
			reads[name] = record.Origin.Reads
		}
	}
	o.Estate.RestoreReads(reads)
	switch {
	case len(d.records) == 0:
		o.Console.Err.Print("Nothing to do: the plan in " + d.path + " chose no unit")
		return nil, nil
	case d.appliesPlans() && o.Narrowed:
		return o.Targets, nil // a unit that was asked for and has no plan is an error
	case d.appliesPlans() && o.Estate.Scope == ".":
		gone := maps.Clone(d.records)
		for _, target := range o.Targets {
			delete(gone, target.Name)
		}
		if len(gone) > 0 {
			return nil, remedy.Add(fmt.Errorf("%s has plans for what is not a unit here: %s", d.path, strings.Join(slices.Sorted(maps.Keys(gone)), ", ")), "check --dir, or plan again")
		}
	}
	targets = slices.DeleteFunc(slices.Clone(o.Targets), func(t *estate.Target) bool {
		record, planned := d.records[t.Name]
		return !planned || d.command.is("show") && record.SHA256 == ""
	})
	if len(targets) == 0 {
		return nil, remedy.Add(fmt.Errorf("%s has no plan for any of these units", d.path), "check --dir, or plan again")
	}
	return targets, nil
}

// begin readies this folder and --json-out-dir for the jobs' plans, if the run saves any.
func (d *outDir) begin(o Options, jobs jobList, destroy bool) (err error) {
	switch asJSON := plans.JSONDir(o.JSONOutDir); {
	case asJSON == "":
	case d.command.is("plan"):
		err = asJSON.Begin(jobs.targets())
	case d.appliesPlans() && o.Replan:
		err = asJSON.Begin(nil) // most units keep the plan that they have
	}
	if err != nil || !d.savesPlans() {
		return err
	}
	if d.folder, err = plans.Begin(d.path, o.Estate.Root, jobs.targets(), destroy, o.Retrying); err == nil {
		d.records = d.folder.Records()
	}
	return err
}

// take notes that the jobs' plans are about to be applied, if they are, so that --failed in a later job knows of them.
func (d *outDir) take(jobs jobList) error {
	if !d.appliesPlans() {
		return nil
	}
	return d.folder.Take(jobs.targets())
}

func (l jobList) targets() (targets []*estate.Target) {
	for _, j := range l {
		targets = append(targets, j.target)
	}
	return targets
}

// checkPlans finds what is wrong with any of the jobs' plans, before one is applied.
func (d *outDir) checkPlans(jobs jobList, noDestroy bool) error {
	if d.folder.Destroy() && noDestroy {
		return fmt.Errorf("--no-destroy refuses the plans in %s, which are those of a destroy", d.path)
	}
	if d.command.destroys() && !d.folder.Destroy() {
		return remedy.Add(fmt.Errorf("the plans in %s are not those of a destroy", d.path), `make them with "plan -destroy"`)
	}
	var problems []string
	for _, j := range jobs {
		err := d.folder.Check(j.target)
		switch {
		case err != nil || j.given.State == plans.Applied:
		case j.given.Workspace != j.workspace():
			err = fmt.Errorf("its plan is for workspace %q, not %q", j.given.Workspace, j.workspace())
		case noDestroy && j.given.State == plans.Ready:
			err = refuseDestruction(j.given.Changes)
		}
		if err != nil {
			problems = append(problems, j.target.Name+": "+strings.ReplaceAll(err.Error(), "\n", "\n    "))
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("nothing was applied, since not every plan in %s can be:\n  %s\nPlan again, or leave those units out with --filter", d.path, strings.Join(problems, "\n  "))
	}
	if !slices.ContainsFunc(jobs, func(j *job) bool { return j.given.State != plans.Applied }) {
		return remedy.Add(fmt.Errorf("the plans in %s have already been applied", d.path), "plan again")
	}
	return nil
}
