package runner

import (
	"context"
	"fmt"
	"os"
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
func (r *run) guardedWorkspace(j *job) (workspace string, neutral client.Env) {
	workspace = j.env.Get(workspaceVariable)
	asClient := r.alone && j.target.Workspace == "" && !r.NoDestroy && r.OutDir == ""
	switch {
	case workspace == "" || workspace == "default" || asClient:
		return "", j.env
	case tfconfig.Hosted(j.target.Unit.Backend):
		return workspace, j.env
	}
	return workspace, j.env.With(workspaceVariable, "default")
}

// initialise runs the user's own init. That keeps its workspace where it may
// decide which state is moved, or what the backend's settings are.
func (r *run) initialise(ctx context.Context, j *job) error {
	call := r.call(j)
	if !r.alone && !j.command.MigratesState() && !j.target.Unit.ComputesBackend() {
		_, call.Env = r.guardedWorkspace(j)
	}
	return j.phase(ctx, "init", func(ctx context.Context, call client.Call) (int, error) {
		return r.Installer.Init(ctx, call, r.initFlags(j)...)
	}, j.out.connect(call, true))
}

// prepare initialises a unit if it needs that, and checks the job's workspace.
func (r *run) prepare(ctx context.Context, j *job) error {
	workspace, neutral := r.guardedWorkspace(j)
	if !j.unit.prepared {
		call, aside := r.call(j), j.out.aside()
		call.Env, call.Stdout, call.Stderr = neutral, aside, aside
		err := j.phase(ctx, "init", func(ctx context.Context, call client.Call) (int, error) {
			return r.Installer.Prepare(ctx, call, r.initFlags(j))
		}, call)
		if j.out.endAside(err != nil); err != nil {
			return err
		}
		j.unit.prepared = true
	}
	if workspace == "" || !j.command.opensState() {
		return nil
	}
	if j.unit.workspaces == nil {
		list, err := r.ask(ctx, j, neutral, []string{"workspace", "list"})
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

// prefetch starts the downloads of the units that are sure to need an init.
func (r *run) prefetch(ctx context.Context) {
	var calls []client.Call
	for _, j := range r.jobs {
		if j.noClient != nil {
			continue
		}
		if j.command.is("init") {
			calls = append(calls, r.call(j))
		} else if j.command.usesWorkspace() || j.command.is("validate", "test") {
			call := j.ownCall("init")
			if _, data, err := call.Folders(client.Args{}); err == nil && !exists(data) {
				calls = append(calls, call)
			}
		}
	}
	r.Installer.Prefetch(ctx, calls)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
