package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/internal/usertext"
)

// guardedWorkspace returns the workspace that a job must not create, if any, and
// an environment without it. Given one that does not exist, most backends would
// create it, even in an init.
func (w *worker) guardedWorkspace(j *job) (workspace string, neutral client.Env) {
	workspace = j.env.Get(workspaceVariable)
	actsAsClient := w.alone && j.target.Workspace == "" && !w.NoDestroy && w.OutDir == ""
	switch {
	case workspace == "" || workspace == "default" || actsAsClient:
		return "", j.env
	case tfconfig.Hosted(j.target.Unit.Backend):
		return workspace, j.env
	}
	return workspace, j.env.With(workspaceVariable, "default")
}

// initialise runs the user's own init. It keeps the job's workspace where that
// may decide which state is moved, or what the backend's settings are.
func (w *worker) initialise(ctx context.Context, j *job) error {
	call := j.out.connect(j.call(), true)
	if !j.command.MigratesState() && !j.target.Unit.ComputesBackend() {
		if !w.alone {
			_, call.Env = w.guardedWorkspace(j)
		}
		call.Env = j.withoutSelection(call.Env)
	}
	defer j.lockFile.rewrite()()
	if err := j.lockFile.keepPins(j, w.Env); err != nil {
		return err
	}
	err := w.step(ctx, j, "init", call, func(ctx context.Context, call client.Call) (int, error) {
		return w.Installer.Init(ctx, call, j.initFlags()...)
	})
	if err != nil {
		return err
	}
	return j.selectWorkspace()
}

// prepare initialises a job's instance if it needs that, and checks the job's workspace.
// The caller must call [job.releaseLockFile] once it has run its clients.
func (w *worker) prepare(ctx context.Context, j *job) error {
	workspace, neutral := w.guardedWorkspace(j)
	if err := w.initIfNeeded(ctx, j, j.withoutSelection(neutral)); err != nil {
		return err
	}
	if err := j.selectWorkspace(); err != nil {
		return err
	}
	if workspace == "" || !j.command.opensState() || j.createsWorkspace() {
		return nil
	}
	if j.instance.workspaces == nil {
		list, err := w.query(ctx, j, neutral, []string{"workspace", "list"})
		if err != nil {
			return err
		}
		j.instance.workspaces = slices.DeleteFunc(strings.Fields(transcript.Plain(string(list))), func(word string) bool { return word == "*" })
	}
	if !slices.Contains(j.instance.workspaces, workspace) {
		create := []string{"tfcache", "run", "--dir", j.target.Unit.Dir, "--filter", "."}
		if j.target.Environment != "" {
			create = append(create, "--env", j.target.Environment)
		}
		return refusal{
			fmt.Sprintf("workspace %q does not exist", workspace),
			"Check the spelling, or create it:\n  " + usertext.ShellLine(append(create, "--", "workspace", "new", workspace)...),
		}
	}
	return nil
}

// createsWorkspace reports whether the client may be left to create the job's
// workspace, as it does when it first opens the state. That is so for one which
// tfcache.hcl lists, and a command that builds something in it. A hosted
// workspace has settings of its own, so it is never created in passing.
func (j *job) createsWorkspace() bool {
	return j.target.Workspace != "" && j.command.is("plan", "apply", "import") && !j.command.destroys() && !tfconfig.Hosted(j.target.Unit.Backend)
}

// lockFileIsReadOnly is how a client refuses an init that must add or drop a provider.
const lockFileIsReadOnly = "Provider dependency changes detected"

func (w *worker) initIfNeeded(ctx context.Context, j *job, env client.Env) (err error) {
	init := func(readOnly bool) (mustWrite bool) {
		call, flags := j.out.connectUnaskedInit(j.call()), j.initFlags()
		call.Env, call.SavedPlan = env, j.given.file
		var said bytes.Buffer
		if readOnly {
			call.Stderr, flags = io.MultiWriter(call.Stderr, &said), append(flags, "-lockfile=readonly")
		}
		err = w.step(ctx, j, "init", call, func(ctx context.Context, call client.Call) (int, error) {
			return w.Installer.Prepare(ctx, call, flags)
		})
		mustWrite = err != nil && strings.Contains(said.String(), lockFileIsReadOnly) || errors.Is(err, modulelock.ErrReadOnly)
		j.out.endUnaskedInit(err != nil && !mustWrite)
		return mustWrite
	}
	switch {
	case len(j.target.Unit.Instances) > 1:
		// Since this instance was last prepared, another may have changed the lock file.
		j.releaseLockFile()
		j.lockFileHold = j.lockFile.use(func(readOnly bool) (mustWrite bool) {
			if readOnly {
				_, lost := j.lockFile.lostPins(j.target.Instance.Targets, w.Env)
				return len(lost) > 0 || init(true)
			}
			err = j.lockFile.keepPins(j, w.Env)
			return err == nil && init(false)
		})
	case !j.instance.prepared:
		init(false)
		j.instance.prepared = err == nil
	}
	return err
}

// releaseLockFile lets the unit's other environments change the lock file again.
func (j *job) releaseLockFile() {
	if j.lockFileHold != nil {
		j.lockFileHold()
		j.lockFileHold = nil
	}
}
