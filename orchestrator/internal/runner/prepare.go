package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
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
	if !w.alone && !j.command.MigratesState() && !j.target.Unit.ComputesBackend() {
		_, call.Env = w.guardedWorkspace(j)
	}
	return j.phase("init", func() (int, error) { return w.Installer.Init(ctx, call, j.initFlags()...) })
}

// prepare initialises a unit if it needs that, and checks that the job's workspace exists.
func (w *worker) prepare(ctx context.Context, j *job) error {
	workspace, neutral := w.guardedWorkspace(j)
	if !j.unit.prepared {
		call := j.out.connectUnaskedInit(j.call())
		call.Env = neutral
		err := j.phase("init", func() (int, error) { return w.Installer.Prepare(ctx, call, j.initFlags()) })
		j.out.endUnaskedInit(err != nil)
		if err != nil {
			return err
		}
		j.unit.prepared = true
	}
	if workspace == "" || !j.command.opensState() {
		return nil
	}
	if j.unit.workspaces == nil {
		list, err := w.query(ctx, j, neutral, []string{"workspace", "list"})
		if err != nil {
			return err
		}
		j.unit.workspaces = slices.DeleteFunc(strings.Fields(transcript.Plain(string(list))), func(word string) bool { return word == "*" })
	}
	if !slices.Contains(j.unit.workspaces, workspace) {
		return refusal{
			fmt.Sprintf("workspace %q does not exist", workspace),
			"Check the spelling, or create it:\n  " + usertext.ShellLine("tfcache", "run", "--dir", j.target.Unit.Dir, "--filter", ".", "--", "workspace", "new", workspace),
		}
	}
	return nil
}
