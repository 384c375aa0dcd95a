package runner

import (
	"slices"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// isWorkspace reports whether the job's environment is one workspace, with a data folder to itself.
func (j *job) isWorkspace() bool {
	return j.target.Environment != "" && j.target.Workspace != "" && len(j.target.Instance.Targets) == 1
}

// selectWorkspace selects that workspace in the data folder, so that the plain client, and a
// command like "workspace show", work on the environment's state and not on the default one.
func (j *job) selectWorkspace() error {
	if !j.isWorkspace() || j.command.Help || j.command.worksOnFolder() {
		return nil
	}
	workspace := j.target.Workspace
	if j.command.is("workspace", "env") && j.command.Sub == "delete" && slices.Contains(j.args, workspace) {
		workspace = "default" // the client does not delete the selected one
	}
	_, data, err := client.Call{Dir: j.target.Unit.Dir, Env: j.env}.Folders(client.Args{})
	if err != nil {
		return err
	}
	return datadir.Dir(data).SelectWorkspace(workspace)
}

// withoutSelection keeps an init from opening the selected workspace, which may not exist yet.
func (j *job) withoutSelection(env client.Env) client.Env {
	if !j.isWorkspace() || env.Get(workspaceVariable) != "" || tfconfig.Hosted(j.target.Unit.Backend) {
		return env
	}
	return env.With(workspaceVariable, "default")
}
