package runner

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/hook"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

const (
	workspaceVariable = "TF_WORKSPACE"
	// exitChanges is what -detailed-exitcode gives for a plan with changes.
	exitChanges = 2
)

// job is the command in one target. Only its own goroutine writes
// to it, and others read it once it has ended.
type job struct {
	target  *estate.Target
	args    []string // as typed
	command command  // those, with the unit's own TF_CLI_ARGS
	// client is nil if the unit has none, and noClient then says why.
	client   *client.Client
	noClient error
	dir      string
	env      client.Env
	instance *instanceState
	lockFile *sharedLockFile // one for all the unit's jobs
	given    givenPlan
	// jsonDir is where its plan is written as JSON, or empty.
	jsonDir plans.JSONDir
	// secretVariables names the input variables that its hooks have supplied.
	secretVariables []string
	// lockFileHold ends its use of lockFile, or is nil.
	lockFileHold func()

	result    *report.Result
	out       *output
	stateless bool // its plan found no state
	// outputsChanged is set if it may have changed its outputs. The state folder
	// has that too, unless it cannot be written to.
	outputsChanged time.Time
}

// instanceState is shared by the jobs of an instance's workspaces, which take turns.
type instanceState struct {
	prepared   bool
	workspaces []string
}

// givenPlan is the plan file, if any, that a job is to apply or show. It is from
// --out-dir, or the user named it.
type givenPlan struct {
	plans.Record
	file string
	// known is set once Changes is filled in, and destroysAll if they leave no resource.
	known, destroysAll bool
	// edited is set if one of the unit's files has other contents than when the plan was made.
	edited bool
}

func (j *job) workspace() string { return CurrentWorkspace(j.target.Unit.Dir, j.env) }

// CurrentWorkspace is the workspace that a client would use in dir.
func CurrentWorkspace(dir string, env client.Env) string {
	if name := env.Get(workspaceVariable); name != "" {
		return name
	}
	_, data, _ := client.Call{Dir: dir, Env: env}.Folders(client.Args{})
	selected, _ := userfile.Read(filepath.Join(data, "environment"), userfile.Settings)
	return cmp.Or(strings.TrimSpace(string(selected)), "default")
}

// jobList is a run's jobs. Those of one unit are next to each other.
type jobList []*job

func newJobs(o Options, typed command, saved *outDir) (jobs jobList, _ error) {
	targets, err := workspaceTargets(o.Targets, typed, o.Env.Get(workspaceVariable))
	if err != nil {
		return nil, err
	}
	for i, target := range targets {
		j := &job{
			target: target, args: o.Args, dir: target.Unit.Dir, env: slices.Concat(o.Env, target.Env),
			instance: &instanceState{}, lockFile: &sharedLockFile{}, jsonDir: plans.JSONDir(o.JSONOutDir),
			result: &report.Result{Name: target.Name, Environment: target.Environment, Workspace: target.Workspace},
		}
		j.client, j.noClient = o.ClientOf(target)
		if j.noClient == nil {
			j.result.Client = j.client.String()
		}
		if i > 0 && targets[i-1].Unit == target.Unit {
			j.lockFile = jobs[i-1].lockFile
		}
		if i > 0 && targets[i-1].Instance == target.Instance {
			j.instance = jobs[i-1].instance
		}
		if typed.Chdir != "" {
			j.dir = o.StartDir
		}
		if typed.worksOnFolder() {
			j.result.Name, j.result.Environment, j.result.Workspace = target.Unit.Name, "", ""
		} else if !typed.usesWorkspace() {
			j.result.Name, j.result.Workspace = target.Instance.Name, ""
		}
		initNeedsWorkspace := typed.is("init") && tfconfig.Hosted(target.Unit.Backend) && j.env.Get(workspaceVariable) == ""
		if target.Workspace != "" && (typed.usesWorkspace() || initNeedsWorkspace) {
			j.env = j.env.With(workspaceVariable, target.Workspace)
		}
		if len(targets) > 1 {
			j.env = j.env.With("TF_INPUT", "0") // nobody could answer
		}
		if j.command, err = o.parseCommand(j.env); err != nil {
			return nil, fmt.Errorf("%s: %w", target.Name, err)
		}
		if err := checkOwnState(target, j.command); err != nil {
			return nil, err
		}
		if file := j.command.planFile(); file != "" {
			j.given.file = estate.PathFrom(target.Unit.Dir, file)
		} else if saved.folder != nil {
			j.given = givenPlan{Record: saved.records[target.Name], file: saved.folder.Path(target), known: true}
		}
		jobs = append(jobs, j)
	}
	return jobs, nil
}

// workspaceTargets leaves one target to an instance or a unit where the command
// needs no more. asked, the user's own TF_WORKSPACE, picks among those that a unit lists.
func workspaceTargets(all []*estate.Target, c command, asked string) ([]*estate.Target, error) {
	if c.worksOnFolder() {
		return estate.FirstOfEachUnit(all), nil
	} else if !c.usesWorkspace() {
		return estate.FirstOfEachInstance(all), nil
	}
	targets := slices.DeleteFunc(slices.Clone(all), func(t *estate.Target) bool { return asked != "" && t.Workspace != "" && t.Workspace != asked })
	kept := estate.UnitsOf(targets)
	for i, unit := range estate.UnitsOf(all) {
		if i == len(kept) || kept[i] != unit {
			return nil, remedy.Add(fmt.Errorf("%s=%s is not among the workspaces of %s", workspaceVariable, asked, unit.Name), fmt.Sprintf("unset it, list it in %s, or leave the unit out with --filter", estate.FileName))
		}
	}
	return targets, nil
}

// checkOwnState refuses to open the state of an environment that shares it with
// another, even if the other is not chosen: each would destroy the other's resources.
func checkOwnState(target *estate.Target, c command) error {
	twin := target.Twin()
	if twin == nil || !c.usesWorkspace() {
		return nil
	}
	advice := `name another state for each in backend_config and run "init -reconfigure", or write workspaces = [unit.environment]`
	if target.Unit.Backend == "" {
		advice = "write workspaces = [unit.environment], or add a backend block and give each its own backend_config"
	}
	return remedy.Add(fmt.Errorf("%s and %s would share one state, so each would destroy the other's resources", target.Name, twin.Name), advice)
}

// alone is true of a single job, which gets the terminal and decides the exit code.
func (l jobList) alone() bool { return len(l) == 1 }

func (l jobList) anyEnded(outcomes ...report.Outcome) bool {
	return slices.ContainsFunc(l, func(j *job) bool { return slices.Contains(outcomes, j.result.Outcome) })
}

// exitCode is 1 after any failure, else 3 for a new plan to review, else 2 for any changes, else 0. A lone unit's is the client's own.
func (l jobList) exitCode() int {
	switch failed := l.anyEnded(report.Failed, report.Skipped, report.Interrupted, report.HeldBack); {
	case l.awaitReview():
		return exitReview
	case failed && l.alone():
		return max(l[0].result.Exit, 1)
	case failed:
		return 1
	case slices.ContainsFunc(l, func(j *job) bool {
		return j.result.Exit == exitChanges || j.result.Outcome == report.Waiting && j.command.Bool("detailed-exitcode")
	}):
		return exitChanges
	}
	return 0
}

// certainInits returns the inits that are sure to run, so that their downloads can start at once.
func (l jobList) certainInits() (calls []client.Call) {
	for _, j := range l {
		switch {
		case j.noClient != nil:
		case len(j.hooks(hook.Before)) > 0: // its init may need what a hook makes or supplies
		case j.command.is("init"):
			calls = append(calls, j.call())
		case j.command.usesWorkspace() || j.command.is("validate", "test"):
			call := j.ownCall("init")
			_, data, _ := call.Folders(client.Args{}) // the job itself reports a folder that is gone
			if _, err := os.Stat(data); err != nil {
				calls = append(calls, call)
			}
		}
	}
	return calls
}
