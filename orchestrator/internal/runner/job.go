package runner

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

const (
	workspaceVariable = "TF_WORKSPACE"
	// exitChanges is what -detailed-exitcode gives for a plan with changes.
	exitChanges = 2
)

// job is the command in one unit and workspace. Only its own goroutine writes
// to it, and others read it once it has ended.
type job struct {
	target  *estate.Target
	command command // with the unit's own TF_CLI_ARGS
	// client is nil if the unit has none, and noClient then says why.
	client   *client.Client
	noClient error
	dir      string
	env      client.Env
	result   *report.Result
	out      *output

	unit      *unitState
	stateless bool      // its plan found no state
	given     savedPlan // the plan that it is to apply, if any
	// outputsChanged is set if it may have changed them. The history has that too,
	// unless it cannot be written.
	outputsChanged time.Time
	done           bool // guarded by run.mu
}

// unitState is shared by a unit's jobs, which take turns.
type unitState struct {
	prepared   bool
	workspaces []string
}

// exitError is a client's failure, which it has explained itself.
type exitError struct {
	command string
	code    int
}

func (e exitError) Error() string { return fmt.Sprintf("%s exited %d", e.command, e.code) }

// refusal is tfcache's own reason for stopping a unit.
type refusal struct{ reason, remedy string }

func (r refusal) Error() string { return r.reason + "\n" + r.remedy }

// CurrentWorkspace is the workspace that a client would use in dir.
func CurrentWorkspace(dir string, env client.Env) string {
	if name := env.Get(workspaceVariable); name != "" {
		return name
	}
	_, data, _ := client.Call{Dir: dir, Env: env}.Folders(client.Args{})
	selected, _ := os.ReadFile(filepath.Join(data, "environment"))
	return cmp.Or(strings.TrimSpace(string(selected)), "default")
}

func (r *run) makeJobs() error {
	targets, err := r.workspaceTargets()
	if err != nil {
		return err
	}
	r.alone, r.byName = len(targets) == 1, map[string]*job{}
	for i, target := range targets {
		j := &job{
			target: target, dir: target.Unit.Dir, env: slices.Concat(r.Env, target.Env), unit: &unitState{},
			result: &report.Result{Name: target.Name, Workspace: target.Workspace},
		}
		if j.client, j.noClient = r.ClientOf(target); j.noClient == nil {
			j.result.Client = j.client.String()
		}
		if i > 0 && targets[i-1].Unit == target.Unit {
			j.unit = r.jobs[i-1].unit
		}
		if r.command.Chdir != "" {
			j.dir = r.StartDir
		}
		if !r.command.usesWorkspace() {
			j.result.Name, j.result.Workspace = target.Unit.Name, ""
		}
		if target.Workspace != "" && (r.command.usesWorkspace() || r.command.is("init") && tfconfig.Hosted(target.Unit.Backend) && j.env.Get(workspaceVariable) == "") {
			j.env = j.env.With(workspaceVariable, target.Workspace)
		}
		if !r.alone {
			j.env = j.env.With("TF_INPUT", "0") // nobody could answer
		}
		if j.command.Args, err = client.ParseArgs(r.Args, j.env); err != nil {
			return fmt.Errorf("%s: %w", target.Name, err)
		}
		if file := j.command.planFile(); file != "" {
			j.given.file = estate.PathFrom(target.Unit.Dir, file)
		} else if r.saved != nil {
			j.given = savedPlan{Record: r.records[target.Name], file: r.saved.Path(target), known: true}
		}
		r.jobs, r.byName[target.Name] = append(r.jobs, j), j
	}
	return nil
}

// workspaceTargets leaves one target to a unit where the command does not use
// a workspace. The user's own TF_WORKSPACE picks among those that a unit lists.
func (r *run) workspaceTargets() ([]*estate.Target, error) {
	targets := slices.Clone(r.Targets)
	if !r.command.usesWorkspace() {
		return estate.FirstOfEachUnit(targets), nil
	}
	asked := r.Env.Get(workspaceVariable)
	if asked == "" {
		return targets, nil
	}
	targets = slices.DeleteFunc(targets, func(t *estate.Target) bool { return t.Workspace != "" && t.Workspace != asked })
	kept := estate.UnitsOf(targets)
	for i, unit := range estate.UnitsOf(r.Targets) {
		if i == len(kept) || kept[i] != unit {
			return nil, fmt.Errorf("%s=%s is not among the workspaces of %s; unset it, list it in %s, or leave the unit out with --filter", workspaceVariable, asked, unit.Name, estate.FileName)
		}
	}
	return targets, nil
}

type launcher func(context.Context, client.Call) (exit int, err error)

func (r *run) direct(ctx context.Context, call client.Call) (int, error) {
	return r.Processes.RunSheltered(ctx, call.Client.Command(call))
}

// phase times a step, and turns its exit code into an error.
func (j *job) phase(ctx context.Context, name string, launch launcher, call client.Call) error {
	started := time.Now()
	exit, err := launch(ctx, call)
	j.result.Phases = append(j.result.Phases, report.Phase{Name: name, Started: started, Ended: time.Now()})
	if err == nil && exit != 0 {
		return exitError{name, exit}
	}
	return err
}

// perform does a job's work. It sets the outcome only to waiting or held back.
func (r *run) perform(ctx context.Context, j *job) error {
	switch {
	case j.noClient != nil:
		return j.noClient
	case j.command.is("init"):
		return r.initialise(ctx, j)
	case j.given.file != "" && j.command.applies() && !r.mayApply(j):
		return nil
	case !j.command.is("fmt"):
		j.client = r.Installer.Proven(ctx, j.client) // its quirks say which commands take variables
	}
	if err := r.prepare(ctx, j); err != nil {
		return err
	}
	switch call := r.call(j); {
	case j.command.is("plan"):
		return r.plan(ctx, j)
	case j.command.applies():
		return r.apply(ctx, j)
	case j.command.rewritesOutputs():
		return r.change(ctx, j, call, nil)
	case j.command.downloads():
		return j.phase(ctx, j.command.Name(), r.Installer.Run, j.out.connect(call, false))
	case j.given.file != "": // show, with --out-dir
		call.Args = append(call.Args, j.given.file)
		fallthrough
	default:
		return j.phase(ctx, j.command.Name(), r.direct, j.out.connect(call, false))
	}
}

// ask runs a command that only reads, and returns its output, which goes in no log.
func (r *run) ask(ctx context.Context, j *job, env client.Env, words []string, operands ...string) ([]byte, error) {
	if asked, _ := client.ParseArgs(words, nil); j.client.TakesVariables(asked) {
		words = slices.Concat(words, j.variableFlags())
	}
	var stdout, stderr bytes.Buffer
	call := j.ownCall(append(words, operands...)...)
	call.Env, call.Stdout, call.Stderr = env.WithoutArgs(), &stdout, &stderr
	if err := j.phase(ctx, "inspect", r.direct, call); err != nil {
		// Not wrapped: nobody has yet shown the user what the client said.
		return nil, fmt.Errorf("%s %s: %s\n%s", j.client.Name(), words[0], err.Error(), strings.TrimSpace(transcript.Plain(stderr.String())))
	}
	return stdout.Bytes(), nil
}
