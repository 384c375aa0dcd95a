package runner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/hook"
)

// checkFlags refuses flags that contradict each other.
func checkFlags(o Options, c command) error {
	switch {
	case o.FailFast && o.IgnoreErrors:
		return remedy.Add(errors.New("--fail-fast stops at a failure and --queue-ignore-errors carries on"), "give one of them")
	case o.NoDestroy && c.destroys():
		return errors.New("--no-destroy refuses a destroy")
	case o.NoDestroy && c.is("apply") && len(c.Positional) > 1:
		return errors.New("apply takes one plan file, after all its flags")
	case o.OutDir == "" && o.Replan && c.applies():
		return remedy.Add(errors.New("--replan needs saved plans to compare its own with"), `give --out-dir to "plan" and then to "apply"`)
	case o.OutDir == "":
	case c.is("plan") && c.Has("out"):
		return remedy.Add(errors.New("--out-dir names the plan files itself"), "drop -out")
	case c.is("destroy"):
		return remedy.Add(errors.New("destroy cannot use the plans in --out-dir"), `run "plan -destroy" and then "apply" with it`)
	case c.is("apply", "show") && len(c.Positional) > 0:
		return remedy.Add(errors.New("--out-dir names the plan files itself"), fmt.Sprintf("drop %q", c.Positional[0]))
	}
	return nil
}

// checkJobs refuses a run in which units would get in each other's way.
func checkJobs(jobs jobList, c command) error {
	if !jobs.alone() && c.needsOneUnit() {
		return fmt.Errorf("%s needs a single unit, and %d are chosen; pick one, as in %s", c.Name(), len(jobs), usertext.ShellLine("--filter", jobs[0].result.Name))
	}
	data, files := map[string]*estate.Instance{}, map[string]*job{}
	for _, j := range jobs {
		// A hook may make the files, so a job that has one looks for them after it.
		if err := j.checkInputs(); err != nil && len(j.hooks(hook.Before)) == 0 {
			return fmt.Errorf("%s: %w", j.target.Name, err)
		}
		root, dir, err := client.Call{Dir: j.dir, Env: j.env}.Folders(j.command.Args)
		if err != nil {
			return err
		}
		if piped, _ := j.command.Pipes(root); len(piped) > 0 && !jobs.alone() {
			return remedy.Add(fmt.Errorf("%s can be read only once, and every unit but the first would find it empty", piped[0]), "give a file, or run one unit")
		}
		if other := data[userpath.Physical(dir)]; other != nil && other != j.target.Instance {
			return remedy.Add(fmt.Errorf("%s and %s would share the data folder %s, and one could then plan to destroy the other's resources", other.Name, j.target.Instance.Name, userpath.Physical(dir)), "make TF_DATA_DIR a path inside each unit, or run one unit")
		}
		data[userpath.Physical(dir)] = j.target.Instance
		for _, given := range j.command.namedFiles() {
			file := userpath.Physical(estate.PathFrom(root, given))
			if other := files[file]; other != nil && other != j {
				return remedy.Add(fmt.Errorf("%s and %s would share the file %s", other.target.Name, j.target.Name, file), "give a path inside each unit, or use --out-dir for plans")
			}
			files[file] = j
		}
	}
	return checkSharedStates(jobs, c)
}

// checkInputs finds the files that tfcache.hcl names and this command cannot do without.
func (j *job) checkInputs() error {
	var needed []estate.Input
	if j.command.is("plan", "destroy", "refresh", "import", "console") || j.command.is("apply") && j.given.file == "" {
		needed = j.target.VarFiles
	}
	if j.command.usesWorkspace() && !j.command.is(hook.Each) || j.command.is("init") && !j.command.Off("backend") {
		needed = slices.Concat(needed, j.target.BackendConfig)
	}
	for _, input := range needed {
		if err := input.Check(); err != nil {
			return err
		}
	}
	return nil
}
