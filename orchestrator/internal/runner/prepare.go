package runner

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/client"
	"github.com/tfcache/tfcache/orchestrator/internal/tfconfig"
	"github.com/tfcache/tfcache/orchestrator/internal/transcript"
)

// prepare initialises a unit if it needs that, and checks the job's workspace.
// Given one that does not exist, most backends would create it, even in an init.
func (r *run) prepare(ctx context.Context, j *job) error {
	workspace := j.env.Get(workspaceVariable)
	asClient := r.alone && j.target.Workspace == "" && !r.NoDestroy && r.OutDir == ""
	guarded := j.command.usesWorkspace() && workspace != "" && workspace != "default" && !asClient
	neutral := j.env
	if guarded && !tfconfig.Hosted(j.target.Unit.Backend) {
		neutral = j.env.With(workspaceVariable, "default")
	}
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
	if !guarded {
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
